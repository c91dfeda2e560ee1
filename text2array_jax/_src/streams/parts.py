"""Raw samples, which can only be read in order, encoded a bufferful at a time."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, final

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.data.dataset import Dataset

Group = tuple[int, ...]


@final
class Parts:
    """Reads on where it stopped if it can, and otherwise starts over and reads past."""

    def __init__(
        self,
        read_group: Callable[[Group], Iterator[Chunk]],
        encode: Callable[[Iterable[Chunk]], Dataset],
        size: int,
    ) -> None:
        self._read_group, self._encode, self._size = read_group, encode, size
        #: The group that is open, the number of its next part, and the parts from there on.
        self._open: tuple[Group, int, Iterator[tuple[int, Iterator[Any]]]] | None = None

    def read(self, group: Group, part: int) -> Dataset | None:
        """One part of the samples of ``group``; None if there are not so many."""
        if self._open and self._open[0] == group and self._open[1] <= part:
            parts = self._open[2]
        else:
            pieces = _numbered(self._read_group(group), self._size)
            parts = itertools.groupby(pieces, operator.itemgetter(0))
        self._open = None  # after an error it stays closed
        wanted = next((pieces for number, pieces in parts if number == part), None)
        data = None if wanted is None else self._encode(chunk for _, chunk in wanted)
        self._open = group, part + (data is not None), parts
        return data


def _numbered(chunks: Iterator[Chunk], size: int) -> Iterator[tuple[int, Chunk]]:
    """Pieces of ``chunks``, each with its part. A part ends with the sample that fills ``size``.

    That depends on the samples alone, and not on where chunks happen to end.
    """
    part, room = 0, size
    for chunk in chunks:
        samples, start = chunk.records(), 0
        for end, sample in enumerate(samples, 1):
            room -= _size(sample)
            if room <= 0 or end == len(samples):
                yield part, chunk.piece(start, end)
                start = end
            if room <= 0:
                part, room = part + 1, size


def _size(value: Any) -> int:
    """Roughly the characters and numbers in ``value``. A list is judged by its middle entry."""
    if isinstance(value, str):
        return 1 + len(value)
    if isinstance(value, list | tuple):
        return 1 + (len(value) and len(value) * _size(value[len(value) // 2]))
    if isinstance(value, Mapping):
        return 1 + sum(map(_size, value.values()))
    return 1 + value.size if isinstance(value, np.ndarray) and value.ndim else 1
