"""What ``read`` returns, and what a file format provides for it."""

import abc
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, final

import attrs

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.rows import Numbered, Rows, RowSource
from text2array_jax._src.readers.files import Advance, TextFile
from text2array_jax._src.readers.options import TEXT_OPTIONS, ReadOptions, brief, error_at

if TYPE_CHECKING:
    from text2array_jax._src.readers.sniff import Head

Record: TypeAlias = dict[str, Any]


class Records(RowSource):
    """The samples in some files: lazy, re-iterable and picklable.

    Each pass reads the files again, so there is no length.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("notes.txt").write_text("one\\ntwo\\n")
        >>> records = t2a.read("notes.txt")
        >>> [(sample, str(place)) for sample, place in records.located()]
        [({'text': 'one'}, '...notes.txt, line 1'), ({'text': 'two'}, '...notes.txt, line 2')]
        >>> [list(part) for part in records.parts(1)]
        [[{'text': 'one'}], [{'text': 'two'}]]
    """

    #: The absolute paths of the files.
    paths: tuple[str, ...]

    @property
    @abc.abstractmethod
    def formats(self) -> tuple[str, ...]:
        """The distinct formats of the files."""

    def located(self) -> Iterator[tuple[Record, object]]:
        """Each sample, with a place whose ``str`` names its file and its line or row."""
        return ((sample, own.place(line)) for own in self._rows() for line, sample in own.samples())

    @abc.abstractmethod
    def _split(self, size: int) -> list["Records"]: ...

    #: What a pickle holds. ``@stored`` writes this method.
    _arguments: Callable[[], dict[str, Any]]

    def __iter__(self) -> Iterator[Record]:
        return map(
            operator.itemgetter(1), itertools.chain.from_iterable(map(Rows.samples, self._rows()))
        )

    def _file_bytes(self) -> int:
        return sum(map(os.path.getsize, self.paths))

    def parts(self, size: int) -> list["Records"]:
        """Consecutive parts of about ``size`` bytes, which together hold exactly these samples.

        A file that cannot be entered midway, such as a compressed one, is a single part.
        """
        return self._split(check_int("size", size, 1))

    def fingerprint(self) -> str:
        """A checksum of the options, the byte ranges, and each file's path, size and time."""
        stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, self.paths)]
        return digest([repr(self._arguments()), stats])

    def __repr__(self) -> str:
        first, *others = self.paths
        return f"<Records of {first}{f' and {len(others)} more' if others else ''}>"


@attrs.frozen
class Reader(abc.ABC):
    """One file, with all about it decided, so that any range is read as it is within the whole.

    A range is in bytes, or in any other unit of the format. ``(0, None)`` is the whole file.
    """

    path: str
    #: What opens the file again in a worker. A guess that is slow to repeat is filled in.
    options: ReadOptions

    @abc.abstractmethod
    def rows(self, start: int, stop: int | None) -> Rows:
        """The samples of a range."""

    def cuts(self, start: int, stop: int | None, size: int) -> list[int]:
        """Where to divide a range into ranges of about ``size`` bytes. By default, nowhere."""
        return []


@final
@attrs.frozen
class TextReader(Reader):
    """A text file that ``parse`` turns into rows. Without ``advance`` it is never divided."""

    text: TextFile
    parse: Callable[[TextFile], Numbered]
    fields: tuple[str, ...] | None  # as in Rows
    advance: Advance | None = None
    columns: tuple[str, ...] | None = None  # to select from what ``parse`` gives

    def rows(self, start: int, stop: int | None) -> Rows:
        text = self.text.between(start, stop)
        return select(Rows(self.parse(text), self.fields, text.place), self.columns)

    def cuts(self, start: int, stop: int | None, size: int) -> list[int]:
        return self.text.between(start, stop).cuts(size, self.advance) if self.advance else []


@final
@attrs.frozen
class Format:
    """A file format: how it is recognised, and how a file of it is opened."""

    name: str
    open: Callable[[str, ReadOptions], Reader]
    #: In lower case, without the dot.
    extensions: tuple[str, ...] = ()
    #: The options that it takes besides ``columns`` and ``max_record_bytes``.
    options: tuple[str, ...] = TEXT_OPTIONS
    #: Whether a text file is in this format. Asked if no format has the file's extension.
    sniff: "Callable[[Head], bool] | None" = None
    #: Extensions of other formats under which ``sniff`` is asked too.
    also_under: tuple[str, ...] = ()
    #: Whether ``read`` uses it only when named, so that ``sniff`` is for ``inspect`` alone.
    on_request: bool = False
    #: The bytes that every file of a binary format starts with.
    signature: bytes = b""
    #: For ``inspect``: what a sample is called, all tokens if they are fixed, and the columns that
    #: suit no field.
    noun: str = "record"
    vocab: tuple[str, ...] | None = None
    free_form: tuple[str, ...] = ()


def text_opener(
    parse: Callable[[TextFile], Numbered], advance: Advance | None = None, *fields: str
) -> Callable[[str, ReadOptions], Reader]:
    """The ``open`` of a text format with nothing to guess. Without ``fields``, rows hold dicts."""

    def open_text(path: str, options: ReadOptions) -> Reader:
        text, _ = TextFile.open(path, options)
        return TextReader(path, options, text, parse, fields or None, advance, options.columns)

    return open_text


def select(rows: Rows, columns: tuple[str, ...] | None) -> Rows:
    """Just the fields ``columns``, if any are given, under the names as they were asked for."""

    def numbered(columns: tuple[str, ...]) -> Numbered:
        known: Sequence[str] | None = None
        for row in rows.numbered:
            names = tuple(row[1]) if rows.fields is None else rows.fields
            if names != known:
                known, found = names, find_columns(columns, names, rows.place(row[0]))
                pick = operator.itemgetter(0, *(1 + at for at in found.values()))
            yield pick((row[0], *row[1].values()) if rows.fields is None else row)

    return Rows(numbered(columns), columns, rows.place) if columns else rows


def find_columns(wanted: Iterable[str], present: Sequence[str], place: object) -> dict[str, int]:
    """The position of each wanted name: of its exact match, else of its match in any case."""
    positions = {}
    for name in wanted:
        matches = [i for i, other in enumerate(present) if other == name] or [
            i for i, other in enumerate(present) if other.casefold() == name.casefold()
        ]
        if len(matches) != 1:
            found = "more than one column" if matches else "no column"
            problem = f"{found} is named {name!r} among {brief(list(present), 300)}"
            raise error_at(place, problem, "rename it in the file, or choose others with {columns}")
        positions[name] = matches[0]
    return positions
