"""The options of ``read``."""

import codecs
from collections.abc import Iterable
from typing import Any, final

import attrs
from attrs.converters import optional

from text2array_jax._src.core.checks import check_int, check_optional_int
from text2array_jax._src.core.messages import must
from text2array_jax._src.core.pickling import stored

MAX_RECORD_BYTES = 2**28
#: The options that every format has a use for.
COMMON_OPTIONS = ("format", "columns", "max_record_bytes", "folder_field")


def _as_names(value: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _as_codec(value: str) -> str:
    try:
        "".encode(value)
    except (LookupError, TypeError):
        rule = "name a text encoding, such as 'utf-8' or 'cp1252'"
        raise ValueError(must("encoding", rule, value)) from None
    return codecs.lookup(value).name


@final
@stored("read options")
@attrs.frozen(kw_only=True, repr=False)
class ReadOptions:
    """The arguments of ``read``. None stands for "detect it"."""

    format: str | None = None
    columns: tuple[str, ...] | None = attrs.field(default=None, converter=optional(_as_names))
    names: tuple[str, ...] | None = attrs.field(default=None, converter=optional(_as_names))
    delimiter: str | None = None
    quoting: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = attrs.field(default=None, converter=optional(_as_codec))
    max_record_bytes: int = MAX_RECORD_BYTES
    records: str | None = None
    folder_field: str | None = None
    lists: tuple[str, ...] | None = attrs.field(default=None, converter=optional(_as_names))
    sheet: str | int | None = None
    comments: bool = False
    documents: bool = False

    def __attrs_post_init__(self) -> None:
        for option in ("columns", "names", "lists"):
            if (names := getattr(self, option)) is None:
                continue
            if not all(isinstance(name, str) for name in names):
                raise TypeError(must(option, "be a list of strings", list(names)))
            if len(set(names)) < len(names) or not (names or option == "lists"):
                raise ValueError(must(option, "be one or more distinct names", list(names)))
        mark, rule = self.delimiter, "be one character, not a quote or a line end"
        if mark is not None and (not isinstance(mark, str) or len(mark) != 1 or mark in '"\r\n'):
            raise ValueError(must("delimiter", rule, mark))
        if self.quoting not in (None, True, False):
            raise TypeError(must("quoting", "be True, False or None", self.quoting))
        if self.records is not None and not (isinstance(self.records, str) and self.records):
            raise ValueError(must("records", "be keys with dots between them", self.records))
        for option in ("comments", "documents"):
            if getattr(self, option) not in (True, False):
                raise TypeError(must(option, "be True or False", getattr(self, option)))
        if not isinstance(self.sheet, str):
            check_optional_int("sheet", self.sheet, 0)
        check_optional_int("skip_rows", self.skip_rows, 0)
        check_int("max_record_bytes", self.max_record_bytes, 1)

    def _arguments(self) -> dict[str, Any]:
        """Those that are set. Their names are public, as keywords of ``read``."""
        return attrs.asdict(self, recurse=False, filter=_is_set)

    def __repr__(self) -> str:
        """Fingerprints hold this, so a new option must not show while it is unset."""
        return f"ReadOptions({self._arguments()})"


def _is_set(option: "attrs.Attribute[Any]", value: object) -> bool:
    return bool(value) if option.default is False else value is not None
