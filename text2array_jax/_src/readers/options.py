"""The options of ``read``, and messages that name a place in a file and advise an option."""

import codecs
import string
from collections.abc import Iterable
from typing import Any, NamedTuple, final

import attrs
from attrs.converters import optional

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.pickling import stored

MAX_RECORD_BYTES = 2**28
#: How much of a file is read at a time.
BLOCK_BYTES = 2**18
#: What every text format takes. All formats take ``columns`` and ``max_record_bytes``.
TEXT_OPTIONS = ("skip_rows", "encoding")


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
@attrs.frozen(kw_only=True)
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

    def __attrs_post_init__(self) -> None:
        for option, names in (("columns", self.columns), ("names", self.names)):
            if names is None:
                continue
            if not all(isinstance(name, str) for name in names):
                raise TypeError(must(option, "be a list of strings", list(names)))
            if not names or len(set(names)) < len(names):
                raise ValueError(must(option, "be one or more distinct names", list(names)))
        delimiter = self.delimiter
        if delimiter is not None and (
            not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n'
        ):
            rule = "be one character, not a quote or a line end"
            raise ValueError(must("delimiter", rule, delimiter))
        if self.quoting not in (None, True, False):
            raise TypeError(must("quoting", "be True, False or None", self.quoting))
        if self.records is not None and not (isinstance(self.records, str) and self.records):
            raise ValueError(must("records", "be keys with dots between them", self.records))
        if self.skip_rows is not None:
            check_int("skip_rows", self.skip_rows, 0)
        check_int("max_record_bytes", self.max_record_bytes, 1)

    def _arguments(self) -> dict[str, Any]:
        """Those that are set. Their names are public, as keywords of ``read``."""
        return attrs.asdict(self, recurse=False, filter=lambda _, value: value is not None)

    def check_use(self, path: str, usable: tuple[str, ...]) -> None:
        """Refuse an option that is not among those ``usable`` by the format of ``path``."""
        for option in (*TEXT_OPTIONS, "names", "delimiter", "quoting", "records"):
            if getattr(self, option) is not None and option not in usable:
                problem = "{} is read as {}, which has no use for {}: leave it out, or set {format}"
                raise ValueError(message(problem, path, self.format, Option(option)))


@stored("place", "path number start unit")
class Place(NamedTuple):
    """A line or row of a file, counted from 1 at byte ``start``."""

    path: str
    number: int
    start: int = 0
    unit: str = "line"

    def __str__(self) -> str:
        before = count_lines(self.path, [self.start])[0] if self.start else 0
        return f"{self.path}, {self.unit} {before + self.number}"


def count_lines(path: str, offsets: Iterable[int]) -> list[int]:
    """How many lines end before each of the ascending ``offsets``."""
    counts, count = [], 0
    with open(path, "rb") as file:
        for offset in offsets:
            while block := file.read(min(BLOCK_BYTES, offset - file.tell())):
                count += block.count(b"\n")
            counts.append(count)
    return counts


class Option(NamedTuple):
    """An option of ``read`` in a message, with the value advised, if any; ``...`` is a list."""

    name: str
    value: object = None
    sign: str = "="  # left out where the option is the subject of the sentence

    def __str__(self) -> str:
        value = "" if self.value is None else "[...]" if self.value is ... else repr(self.value)
        return self.name + self.sign + value


@final
class Message(str):
    """The text of an error or a warning, which the command can spell again with flags."""

    #: The text, in which each option is an ``Option``.
    parts: tuple[str | Option, ...]
    #: The text with each place cut down to its path, to tell a repeat within one file.
    without_lines: str


def message(template: str, *values: object) -> Message:
    """Fill each ``{}`` with the next value; ``{encoding}`` is short for ``Option("encoding")``.

    Paths and whatever was read from a file must come as values, and never in the template.
    """
    parts: list[object] = []
    remaining = iter(values)
    for words, name, _, _ in string.Formatter().parse(template):
        parts += [words] if name is None else [words, Option(name) if name else next(remaining)]
    spelled = tuple(part if isinstance(part, Option) else str(part) for part in parts)
    text = Message("".join(map(str, spelled)))
    text.parts = spelled
    text.without_lines = "".join(str(p.path if isinstance(p, Place) else p) for p in parts)
    return text


def error_at(place: object, problem: str, advice: str, *values: object) -> ValueError:
    """The error "place: problem: advice", where ``advice`` is a template of :func:`message`."""
    return ValueError(message("{}: {}: " + advice, place, problem, *values))


def too_large(place: object, limit: int, advice: str = "", *values: object) -> ValueError:
    """The error for a record over the limit, with any further ``advice``."""
    problem = f"a record is larger than {limit:,} bytes"
    return error_at(place, problem, "raise {max_record_bytes}" + advice, *values)


def must(option: str, rule: str, value: object) -> Message:
    """The message for a ``value`` of an option that breaks a ``rule``."""
    return message("{} must {} (got {})", Option(option, sign=""), rule, repr(value))


def brief(value: object, width: int = 80) -> str:
    """The start of a repr, for a message."""
    shown = repr(value)
    return shown if len(shown) <= width else shown[: width - 3] + "..."
