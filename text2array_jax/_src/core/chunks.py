"""Samples read a few at a time and turned into columns."""

import itertools
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, final

from text2array_jax._src.core.rows import Columns, RowSource
from text2array_jax._src.core.samples import (
    ForeignTable,
    as_samples,
    by_row,
    check_one_table,
    class_names,
    iterate,
    named,
)

#: The samples in the first chunk, the most in any, and the :meth:`Chunk.weight` to aim for.
_FIRST_SIZE, _MAX_SIZE, _WEIGHT = 16, 2048, 1 << 18
#: Larger chunks hold more repeats and so are quicker. They grow to a sixteenth of a large corpus,
#: but to no more than this many times the usual size.
_MAX_SCALE = 16
#: All that decides where chunks end, besides the samples.
CHUNK_SIZES = _FIRST_SIZE, _MAX_SIZE, _WEIGHT, _MAX_SCALE


@final
class Chunk:
    """Some consecutive samples, by row or by column, that know where they came from."""

    #: For each key whose values number some classes, the names of those.
    class_names: Mapping[str, Sequence[str]] = {}

    def __init__(
        self,
        data: list[Any] | dict[str, Any],
        first: int = 0,
        places: Callable[[int], object] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.first, self.places = first, places
        #: What fields worked out when counting, for use if this same chunk is then encoded.
        self.kept: dict[object, Any] = {}
        #: What fields remember from chunk to chunk. The chunks of one pass share this dict.
        self.shared: dict[object, Any] = {}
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
                raise self.missing(name, 0)
            return self.data[name]
        try:
            return [sample[name] for sample in self.data]
        except KeyError:
            at = next(i for i, sample in enumerate(self.data) if name not in sample)
            raise self.missing(name, at) from None

    def columns(self) -> dict[str, Any]:
        """Every field, which each sample must have."""
        if isinstance(self.data, dict):
            return self.data
        columns = {name: self.column(name) for name in self.keys()}
        if sum(map(len, self.data)) != len(columns) * len(self.data):
            extra = next(name for sample in self.data for name in sample if name not in columns)
            raise self.missing(extra, 0)
        return columns

    def missing(self, name: str, position: int) -> KeyError:
        """The error for a sample without the field ``name``."""
        error = KeyError(f"some samples have no field '{name}'")
        error.add_note(f"{self.where(position)} lacks it: give every sample the same fields")
        return error

    def weight(self) -> int:
        """Roughly how many characters the chunk holds, judged from a few of its samples."""
        step = max(1, len(self) // 16)
        if isinstance(self.data, list):
            probe = [value for sample in self.data[::step] for value in sample.values()]
        else:
            probe = [value for column in self.data.values() for value in column[::step]]
        return step * sum(map(_weight, probe))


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
        fix = "put one sample in a list" if isinstance(samples, Mapping) else "open it with read()"
        raise TypeError(f"expected an iterable of samples (got {type(samples).__name__}): {fix}")


def one_chunk(samples: Any, names: Sequence[str] | None = None) -> Chunk:
    """All of ``samples`` at once."""
    check_samples(samples)
    chunk = Chunk(list(iterate(samples)), names=names)
    chunk.class_names = class_names(samples)
    return chunk


def chunks(
    samples: Any, names: Sequence[str] | None = None, keys: Collection[str] = ()
) -> Iterator[Chunk]:
    """Any source of samples, in chunks of bounded size. They may lack other keys than ``keys``."""
    check_samples(samples)
    source, classes = as_samples(samples), class_names(samples)
    columns = Columns(source, keys) if isinstance(source, RowSource) else None
    stream = iter(()) if columns or isinstance(source, ForeignTable) else iterate(source)
    in_files = source._bytes() if isinstance(source, RowSource) else 0
    first, seen, size = 0, 0, _FIRST_SIZE
    while True:
        if isinstance(source, ForeignTable) and first < len(source):
            chunk = Chunk(source.columns(first, first + size), first)
        elif columns and (taken := columns.take(size)):
            chunk = Chunk(taken[0], first, taken[1])
        elif block := list(itertools.islice(stream, size)):
            chunk = Chunk(block, first, names=names)
        else:
            return
        chunk.class_names = classes
        weight = chunk.weight()
        first, seen = first + len(chunk), seen + weight
        scale = min(max(1, max(seen, in_files) // (16 * _WEIGHT)), _MAX_SCALE)
        size = max(1, scale * min(_MAX_SIZE, 16 * size, _WEIGHT * len(chunk) // (weight + 1)))
        yield chunk
