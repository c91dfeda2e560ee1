"""What a caller may say about a file, and how requested columns are found in it."""

import codecs
from collections.abc import Iterable, Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import whole
from text2array_jax._src.core.pickling import stored

MAX_RECORD_BYTES = 2**28

# Each format, with the options it takes besides ``columns`` and ``max_record_bytes``.
_TEXT = ("skip_rows", "encoding")
_TABLE = (*_TEXT, "names", "delimiter", "quoting")
FORMATS = {
    "csv": _TABLE,
    "tsv": _TABLE,
    "jsonl": _TEXT,
    "json": _TEXT,
    "parquet": (),
    "conllu": _TEXT,
    "conll": (*_TEXT, "names", "delimiter"),
    "lines": _TEXT,
    "paragraphs": _TEXT,
    "text": _TEXT,
    "midi": (),
}


def _as_names(value: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if value is None:
        return None
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _as_codec(value: str | None) -> str | None:
    if value is None:
        return None
    try:
        "".encode(value)
    except (LookupError, TypeError):
        raise ValueError(
            f"encoding must name a text encoding, such as 'utf-8' or 'cp1252' (got {value!r})"
        ) from None
    return codecs.lookup(value).name


@final
@stored("read options")
@attrs.frozen(kw_only=True)
class ReadOptions:
    """The arguments of ``read``. None stands for "detect it"."""

    format: str | None = None
    columns: tuple[str, ...] | None = attrs.field(default=None, converter=_as_names)
    names: tuple[str, ...] | None = attrs.field(default=None, converter=_as_names)
    delimiter: str | None = None
    quoting: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = attrs.field(default=None, converter=_as_codec)
    max_record_bytes: int = MAX_RECORD_BYTES

    def __attrs_post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {', '.join(FORMATS)} (got {self.format!r})")
        for option, names in (("columns", self.columns), ("names", self.names)):
            if names is None:
                continue
            if not all(isinstance(name, str) for name in names):
                raise TypeError(f"{option} must be a list of strings (got {list(names)!r})")
            if not names or len(set(names)) < len(names):
                raise ValueError(f"{option} must be one or more distinct names (got {list(names)})")
        delimiter = self.delimiter
        if delimiter is not None and (
            not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n'
        ):
            raise ValueError(
                f"delimiter must be one character, not a quote or a line end (got {delimiter!r})"
            )
        if self.quoting not in (None, True, False):
            raise TypeError(f"quoting must be True, False or None (got {self.quoting!r})")
        if self.skip_rows is not None:
            whole("skip_rows", self.skip_rows, 0)
        whole("max_record_bytes", self.max_record_bytes, 1)

    def _arguments(self) -> dict[str, Any]:
        given = {
            "format": self.format,
            "columns": self.columns,
            "names": self.names,
            "delimiter": self.delimiter,
            "quoting": self.quoting,
            "skip_rows": self.skip_rows,
            "encoding": self.encoding,
            "max_record_bytes": self.max_record_bytes,
        }
        return {name: value for name, value in given.items() if value is not None}

    def check_use(self, path: str, format: str) -> None:
        """Refuse an option that reading ``path`` as ``format`` would ignore."""
        for option in _TABLE:
            if getattr(self, option) is not None and option not in FORMATS[format]:
                raise ValueError(
                    f"{path} is read as {format}, which has no use for {option}=: leave it out, "
                    "or set format="
                )


def find_columns(wanted: Iterable[str], present: Sequence[str], place: object) -> dict[str, int]:
    """The position of each wanted name: of its exact match, else of its match in any case."""
    positions = {}
    for name in wanted:
        matches = [i for i, other in enumerate(present) if other == name] or [
            i for i, other in enumerate(present) if other.casefold() == name.casefold()
        ]
        if len(matches) != 1:
            found = "more than one column" if matches else "no column"
            raise ValueError(
                f"{place}: {found} is named {name!r} among {brief(list(present), 300)}: "
                "rename it in the file, or choose others with columns="
            )
        positions[name] = matches[0]
    return positions


def brief(value: object, width: int = 80) -> str:
    """The start of a repr, for a message."""
    shown = repr(value)
    return shown if len(shown) <= width else shown[: width - 3] + "..."
