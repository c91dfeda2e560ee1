"""What ``read`` returns, and what a file format provides for it."""

import abc
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import attrs

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.messages import brief, error_at
from text2array_jax._src.core.rows import Numbered, Rows, RowSource
from text2array_jax._src.readers.files import Advance, TextFile
from text2array_jax._src.readers.options import ReadOptions

Record: TypeAlias = dict[str, Any]
Fields: TypeAlias = tuple[str, ...] | None  # as in Rows
Parse: TypeAlias = Callable[[TextFile], Numbered]
Open: TypeAlias = Callable[[str, ReadOptions], "Reader"]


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
        return (sample for rows in self._rows() for _, sample in rows.samples())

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


class Reader(NamedTuple):
    """One file, with all about it decided, so that any range is read as it is within the whole."""

    #: What opens the file again in a worker. A guess that is slow to repeat is filled in.
    options: ReadOptions
    #: The samples of a range, in bytes or another unit of the format. ``(0, None)`` is all.
    rows: Callable[[int, int | None], Rows]
    #: Where to divide the file into ranges of about so many bytes, if it can be divided.
    cuts: Callable[[int], list[int]] | None = None


@final
@attrs.frozen
class Format:
    """A file format: how it is recognised, and how a file of it is opened."""

    name: str
    open: Open
    extensions: tuple[str, ...] = ()  # in lower case, without the dot
    #: Which of ``names``, ``delimiter``, ``quoting`` and ``records`` it takes.
    options: tuple[str, ...] = ()
    #: Whether a text file is in this format. Asked if no format has the file's extension.
    sniff: Callable[[TextFile], bool] | None = None
    also_under: tuple[str, ...] = ()  # extensions of other formats under which it is asked too
    on_request: bool = False  # whether ``read`` uses it only when named; ``inspect`` still sniffs
    signature: bytes = b""  # what every file of a binary format starts with
    #: For ``inspect``: what a sample is called, all tokens if they are fixed, and the columns that
    #: suit no field.
    noun: str = "record"
    vocab: tuple[str, ...] | None = None
    free_form: tuple[str, ...] = ()


def text_reader(text: TextFile, parse: Parse, advance: Advance | None, fields: Fields) -> Reader:
    """The reader whose rows ``parse`` gives. Without ``advance`` the file is never divided."""
    text = attrs.evolve(text, head="")  # the parts of thousands of files may be held at once

    def rows(start: int, stop: int | None) -> Rows:
        part = text.between(start, stop)
        return Rows(parse(part), fields, part.place)

    return Reader(text.options, rows, advance and functools.partial(text.cuts, advance))


def text_opener(parse: Parse, advance: Advance | None = None, fields: Fields = None) -> Open:
    """The ``open`` of a text format with nothing to guess."""
    return lambda path, options: text_reader(TextFile.open(path, options), parse, advance, fields)


def find_columns(wanted: Iterable[str], present: Sequence[str], place: object) -> list[str]:
    """For each wanted name, the one present that matches it exactly, or else in any case."""
    found = []
    for name in wanted:
        matches = [other for other in present if other.casefold() == name.casefold()]
        matches = [other for other in matches if other == name] or matches
        if len(matches) != 1:
            count = "more than one column" if matches else "no column"
            problem = f"{count} is named {name!r} among {brief(list(present), 300)}"
            raise error_at(place, problem, "rename it in the file, or choose others with {columns}")
        found += matches
    return found
