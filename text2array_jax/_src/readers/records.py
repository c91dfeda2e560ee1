"""What every reader returns."""

import abc
import operator
import os
from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

from text2array_jax._src.core.checks import whole
from text2array_jax._src.core.files import digest

Record: TypeAlias = dict[str, Any]


@attrs.frozen(repr=False)
class Records(abc.ABC):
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

    @property
    @abc.abstractmethod
    def paths(self) -> tuple[str, ...]:
        """The absolute paths of the files."""

    @property
    @abc.abstractmethod
    def formats(self) -> tuple[str, ...]:
        """The distinct formats of the files."""

    @abc.abstractmethod
    def located(self) -> Iterator[tuple[Record, object]]:
        """Each sample, with a place whose ``str`` names its file and its line or row."""

    @abc.abstractmethod
    def _split(self, size: int) -> list["Records"]: ...

    def _arguments(self) -> dict[str, Any]:
        """What a pickle holds."""
        return attrs.asdict(self)

    def __iter__(self) -> Iterator[Record]:
        return map(operator.itemgetter(0), self.located())

    def parts(self, size: int) -> list["Records"]:
        """Consecutive parts of about ``size`` bytes, which together hold exactly these samples.

        A file that cannot be entered midway, such as a compressed one, is a single part.
        """
        return self._split(whole("size", size, 1))

    def fingerprint(self) -> str:
        """A checksum of the options, the byte ranges, and each file's path, size and time."""
        stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, self.paths)]
        return digest([repr(self._arguments()), stats])

    def __repr__(self) -> str:
        first, *others = self.paths
        return f"<Records of {first}{f' and {len(others)} more' if others else ''}>"
