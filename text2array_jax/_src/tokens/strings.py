"""Lists of strings in which each distinct string is held, and worked on, only once."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from text2array_jax._src.core.nested import int_array, offsets_for
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array, Where


class Strings(NamedTuple):
    """``["to", "be", "to"]`` as the ``distinct`` strings ``["to", "be"]`` and ``codes`` 0, 1, 0.

    ``distinct`` is in the order of first occurrence, which decides ties and which error is first.
    If it is that of a :class:`Lexicon`, it also holds the strings of other chunks.
    """

    distinct: list[str]
    codes: Array

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Strings":
        """Number ``strings``."""
        numbers = numbering()
        codes = int_array(list(map(numbers.__getitem__, strings)), "i")
        return cls(list(numbers), codes)

    def tolist(self) -> list[str]:
        """All strings, with their repeats."""
        return list(map(self.distinct.__getitem__, self.codes.tolist()))

    def where_first(self, where: Where) -> Where:
        """``where``, which names any of the strings, for the first place of a distinct one."""
        return lambda code: where(int(np.argmax(self.codes == code)))

    def replaced(self, new: Sequence[str]) -> "Strings":
        """With one of ``new`` in place of each distinct string."""
        distinct, codes = Strings.of(new)
        return Strings(distinct, codes.take(self.codes))

    def expanded(self, parts: "Split") -> "Split":
        """With its ``parts`` in place of each distinct string."""
        if len(self.distinct) == len(self.codes):
            return parts
        codes = Ragged(parts.strings.codes, (parts.offsets,)).take(self.codes)
        return Split(Strings(parts.strings.distinct, codes.values), codes.offsets[0])


class Split(NamedTuple):
    """The parts of some strings end to end, and where those of each begin."""

    strings: Strings
    offsets: Array

    @classmethod
    def of(cls, lists: Iterable[list[str]]) -> "Split":
        """Number the strings in ``lists``, without holding on to their repeats."""
        numbers, offsets = numbering(), [0]
        codes: list[int] = []
        for strings in lists:
            codes += map(numbers.__getitem__, strings)
            offsets.append(len(codes))
        return cls(Strings(list(numbers), int_array(codes, "i")), int_array(offsets))


def split_characters(texts: Sequence[str]) -> Split:
    """The characters of ``texts``."""
    text = "".join(texts)
    distinct = list(dict.fromkeys(text))
    points = list(map(ord, distinct))
    codes = np.empty(max(points, default=0) + 1, np.int32)  # by code point
    codes[points] = np.arange(len(points))
    return Split(Strings(distinct, codes.take(code_points(text))), offsets_for(texts))


def code_points(text: str) -> Array:
    """The number of each character."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")


def numbering() -> dict[str, int]:
    """A dict that gives each new key the next number."""
    return collections.defaultdict(itertools.count().__next__)
