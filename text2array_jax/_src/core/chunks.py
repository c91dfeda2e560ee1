"""Samples read a few at a time and turned into columns."""

import bisect
import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, final

import numpy as np

from text2array_jax._src.core.nested import joined
from text2array_jax._src.core.rows import ClassNames, PlaceOf, RowCursor, RowSource
from text2array_jax._src.core.samples import (
    ForeignTable,
    as_samples,
    by_row,
    check_one_table,
    class_names,
    iterate,
    named,
)

#: The samples in the first small chunk, the most in any, and the :meth:`Chunk.weight` to aim for.
_FIRST_SIZE, _MAX_SIZE, _WEIGHT = 16, 2048, 1 << 18
#: Larger chunks hold more repeats, and so are quicker. Small ones are joined until they make up
#: this share of the corpus, or have this weight.
_SHARE, _MAX_WEIGHT = 1 / 12, 3 << 20
#: All that decides where chunks end, besides the samples.
CHUNK_SIZES = _FIRST_SIZE, _MAX_SIZE, _WEIGHT, _SHARE, _MAX_WEIGHT


@final
class Chunk:
    """Some consecutive samples, by row or by column, that know where they came from."""

    def __init__(
        self,
        data: list[Any] | dict[str, Any],
        first: int = 0,
        places: PlaceOf | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.first, self.places = first, places
        self.class_names: ClassNames = {}
        #: What a field worked out when counting, under its name and a key of its choice. It is
        #: used if this same chunk is then encoded, as in ``fit_encode``.
        self.from_counting: dict[object, Any] = {}
        #: What each field remembers from chunk to chunk, under such keys. A pass has one such dict.
        self.across_chunks: dict[object, Any] = {}
        if isinstance(data, list) and not all(issubclass(t, dict) for t in set(map(type, data))):
            data = [named(sample, names, self.where(i)) for i, sample in enumerate(data)]
        self.data = data

    def __len__(self) -> int:
        return len(self.data if isinstance(self.data, list) else next(iter(self.data.values())))

    def place(self, position: int) -> object:
        """Something whose ``str`` is the file and line of a sample, or else its number.

        Finding the line may take a pass over the file, so leave that to an error.
        """
        return self.places(position) if self.places else f"sample {self.first + position}"

    def where(self, position: int) -> str:
        """The :meth:`place` of a sample, in words."""
        return str(self.place(position))

    def keys(self) -> list[str]:
        """The field names of the first sample."""
        return list((self.data[0] if isinstance(self.data, list) else self.data).keys())

    def records(self) -> list[Any]:
        """The samples, as mappings."""
        return self.data if isinstance(self.data, list) else by_row(self.data)

    def column(self, name: str) -> Any:
        """The values of one field, as a list or an array."""
        if isinstance(self.data, dict):
            if name not in self.data:
                raise lacks_field(name, self.place(0))
            return self.data[name]
        try:
            return [sample[name] for sample in self.data]
        except KeyError:
            at = next(i for i, sample in enumerate(self.data) if name not in sample)
            raise lacks_field(name, self.place(at)) from None

    def columns(self) -> dict[str, Any]:
        """Every field, which each sample must have."""
        if isinstance(self.data, dict):
            return self.data
        columns = {name: self.column(name) for name in self.keys()}
        if sum(map(len, self.data)) != len(columns) * len(self.data):
            extra = next(name for sample in self.data for name in sample if name not in columns)
            raise lacks_field(extra, self.place(0))
        return columns

    def piece(self, start: int, end: int) -> "Chunk":
        """The samples from ``start`` to ``end``."""
        data, rows = self.data, slice(start, end)
        some = data[rows] if isinstance(data, list) else {key: data[key][rows] for key in data}
        piece = Chunk(some, self.first + start, lambda at: self.place(start + at))
        piece.class_names = self.class_names
        return piece

    def weight(self) -> int:
        """Roughly how many characters the chunk holds, judged from a few of its samples."""
        step = max(1, len(self) // 16)
        if isinstance(self.data, list):
            probe = [value for sample in self.data[::step] for value in sample.values()]
        else:
            probe = [value for column in self.data.values() for value in column[::step]]
        return step * sum(map(_weight, probe))


def lacks_field(name: str, place: object) -> KeyError:
    """The error for the sample at ``place``, which has no field ``name``."""
    error = KeyError(f"some samples have no field '{name}'")
    error.add_note(f"{place} lacks it: give every sample the same fields")
    return error


def _weight(value: Any, levels: int = 6) -> int:
    """A list is judged by its middle entry. ``levels`` ends the descent if one contains itself."""
    if isinstance(value, str):
        return len(value) + 8
    if isinstance(value, list | tuple) and value and levels:
        return len(value) * _weight(value[len(value) // 2], levels - 1)
    if isinstance(value, dict) and levels:
        return sum(_weight(inner, levels - 1) for inner in value.values())
    return int(getattr(value, "nbytes", 8))


def check_samples(samples: Any) -> None:
    """Refuse a path or a single sample where samples are expected."""
    if isinstance(samples, str | bytes | os.PathLike | Mapping):
        check_one_table(samples)
        is_path, opening = not isinstance(samples, Mapping), "open it with read() or Dataset.load()"
        fix = opening if is_path else "put one sample in a list"
        raise TypeError(f"expected an iterable of samples (got {type(samples).__name__}): {fix}")


def one_chunk(samples: Any, names: Sequence[str] | None = None) -> Chunk:
    """All of ``samples`` at once."""
    if type(samples) is list:
        return Chunk(samples, names=names)
    check_samples(samples)
    if isinstance(samples, RowSource):
        read: list[Any] = []
        classes: ClassNames = {}
        for rows in samples._rows():
            read += [sample for _, sample in rows.samples()]
            classes = {**classes, **rows.class_names}
        chunk = Chunk(read)
        chunk.class_names = classes
        return chunk
    chunk = Chunk(list(iterate(samples)), names=names)
    chunk.class_names = class_names(samples)
    return chunk


def chunks(
    samples: Any, names: Sequence[str] | None = None, keys: Collection[str] = ()
) -> Iterator[Chunk]:
    """Any source of samples, in chunks of bounded size. If ``keys`` are given, others may go."""
    check_samples(samples)
    file_bytes = samples._file_bytes() if isinstance(samples, RowSource) else 0
    held: list[Chunk] = []
    held_weight = total_weight = 0
    for chunk, weight in _small_chunks(samples, names, keys):
        if held and _form(chunk) != _form(held[0]):
            yield _joined(held)
            held, held_weight = [], 0
        held.append(chunk)
        held_weight, total_weight = held_weight + weight, total_weight + weight
        goal = min(_SHARE * max(total_weight, file_bytes), _MAX_WEIGHT)
        if held_weight >= goal or goal < 2 * _WEIGHT:
            yield _joined(held)
            held, held_weight = [], 0
    if held:
        yield _joined(held)


def _small_chunks(
    samples: Any, names: Sequence[str] | None, keys: Collection[str]
) -> Iterator[tuple[Chunk, int]]:
    """Chunks with their weights. Each takes as many samples as the one before suggests."""
    source = as_samples(samples)
    classes: ClassNames = class_names(samples)
    cursor = RowCursor(source, keys) if isinstance(source, RowSource) else None
    stream = iter(()) if cursor or isinstance(source, ForeignTable) else iterate(source)
    first, size = 0, _FIRST_SIZE
    while True:
        if isinstance(source, ForeignTable) and first < len(source):
            chunk = Chunk(source.columns(first, first + size), first)
        elif cursor and (taken := cursor.take(size)):
            chunk, classes = Chunk(taken[0], first, taken[1]), cursor.class_names
        elif block := list(itertools.islice(stream, size)):
            chunk = Chunk(block, first, names=names)
        else:
            return
        chunk.class_names, weight = classes, chunk.weight()
        first += len(chunk)
        size = max(1, min(_MAX_SIZE, 16 * size, _WEIGHT * len(chunk) // (weight + 1)))
        yield chunk, weight


def _form(chunk: Chunk) -> object:
    """What chunks must share in order to be joined."""
    if isinstance(chunk.data, list):
        return None
    return {
        name: (column.dtype, column.shape[1:]) if isinstance(column, np.ndarray) else type(column)
        for name, column in chunk.data.items()
    }


def _joined(parts: Sequence[Chunk]) -> Chunk:
    """Consecutive chunks of one form as one."""
    head, tables = parts[0], [part.data for part in parts]
    if len(parts) == 1:
        return head
    firsts, places = [part.first - head.first for part in parts], [part.places for part in parts]

    def place(position: int) -> object:
        at = bisect.bisect_right(firsts, position) - 1
        return places[at](position - firsts[at])  # type: ignore[misc]

    def column(name: Any) -> Any:
        pieces = [table[name] for table in tables]
        is_array = isinstance(pieces[0], np.ndarray)
        return np.concatenate(pieces) if is_array else list(itertools.chain(*pieces))

    data = joined(tables) if isinstance(head.data, list) else {n: column(n) for n in head.data}
    chunk = Chunk(data, head.first, place if head.places else None)
    chunk.class_names = parts[-1].class_names
    return chunk
