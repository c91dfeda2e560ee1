"""The one structure: flat values, and one offsets array per nesting level."""

import abc
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.samples import Array, Where

#: The most entries to keep on each ragged axis; None keeps all.
Caps: TypeAlias = tuple[int | None, ...]
#: For each row asked for, where its wanted part starts on the first axis, and how long it is.
Span: TypeAlias = tuple[Array, Array]

#: Made once, as most calls of :func:`ranges` need only its start.
_RAMP = np.arange(1 << 17)
#: Runs of this mean length are quicker to copy one by one than to index.
_LONG_RUN = 256
#: So few entries are read too quickly to be worth fetching ahead.
_FEW_ENTRIES = 4096


def offsets_of(lengths: Array) -> Array:
    """``[2, 0, 3]`` -> ``[0, 2, 2, 5]``."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def ranges(starts: Array | int, lengths: Array, offsets: Array | None = None) -> Array:
    """``range(start, start + length)`` for each pair, joined. ``offsets`` saves a running sum."""
    if offsets is None:
        offsets = offsets_of(lengths)
    out: Array = np.subtract(starts, offsets[:-1], dtype=np.int64).repeat(lengths)
    out += _RAMP[: len(out)] if len(out) <= len(_RAMP) else np.arange(len(out))
    return out


def run_max(values: Array, offsets: Array) -> Array:
    """The largest of each run of ``values``, and 0 for an empty run."""
    filled = offsets[1:] > offsets[:-1]
    out = np.zeros((len(filled), *values.shape[1:]), values.dtype)
    out[filled] = np.maximum.reduceat(values, offsets[:-1][filled])
    return out


def run_sum(values: Array, offsets: Array) -> Array:
    """The sum of each run of integer ``values``."""
    return np.diff(offsets_of(values)[offsets])


@final
class Runs:
    """One run of entries per row: its start and count, and the offsets of the counts."""

    __slots__ = ("_entries", "bounds", "counts", "starts")

    def __init__(self, starts: Array, counts: Array) -> None:
        self.starts, self.counts, self.bounds = starts, counts, offsets_of(counts)
        self._entries: Array | None = None

    @property
    def entries(self) -> Array:
        """The position of every entry."""
        if self._entries is None:
            self._entries = ranges(self.starts, self.counts, self.bounds)
        return self._entries

    def read(self, array: Array) -> Array:
        """The entries of ``array``."""
        if self.bounds.item(-1) > _LONG_RUN * (1 + len(self.counts)):
            spans = zip(self.starts.tolist(), self.counts.tolist(), strict=True)
            runs = [array[start : start + count] for start, count in spans]
            return np.concatenate(runs, dtype=array.dtype)
        entries = self.entries
        if len(entries) > _FEW_ENTRIES:
            array.take(entries[::16])  # fetches the cache lines side by side, not one by one
        return array.take(entries)


class Column(abc.ABC):
    """One field of many samples, from which any rows can be gathered."""

    __slots__ = ()

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def blank(self) -> "Ragged":
        """No rows, with this column's depth and dtype."""

    @property
    def depth(self) -> int:
        """The number of ragged axes."""
        return self.blank().depth

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the values; ``object`` for strings."""
        return self.blank().dtype

    @abc.abstractmethod
    def take(self, rows: Array, span: Span | None = None) -> "Ragged":
        """A copy of ``rows``, or of one span of each."""

    @abc.abstractmethod
    def measure(self, function: Callable[["Ragged"], Array]) -> Array:
        """One result per row from a ``function`` of offsets, which must not rely on values."""

    @abc.abstractmethod
    def lengths(self, rows: Array | None = None) -> Array:
        """The length of ``rows``, or of all rows, on the first ragged axis."""


@stored("ragged", "values offsets")
@final
@attrs.define(eq=False)
class Ragged(Column):
    """Rows nested ``len(offsets)`` deep. Strings are held as objects.

    ``[[[1, 2], []], [[3]]]`` has values ``[1, 2, 3]`` and offsets ``([0, 2, 3], [0, 2, 2, 3])``.
    Each offsets array starts at 0 and ends at the size of the level below.
    """

    values: Array
    offsets: tuple[Array, ...] = ()

    @classmethod
    def from_dense(cls, array: Array) -> "Ragged":
        """The rows of a rectangular array, sharing its memory if it is contiguous."""
        counts = itertools.accumulate(array.shape, int.__mul__)
        levels = zip(counts, array.shape[1:], strict=False)
        return cls(array.reshape(-1), tuple(np.arange(n + 1) * size for n, size in levels))

    @classmethod
    def concat(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """The rows of ``parts``, which have one depth, in turn."""
        if len(parts) == 1:
            return parts[0]
        levels = zip(*(part.offsets for part in parts), strict=True)
        offsets = [offsets_of(np.concatenate([o[1:] - o[:-1] for o in level])) for level in levels]
        values = [part.values for part in parts if len(part.values)] or [parts[0].values]
        return cls(np.concatenate(values), tuple(offsets))

    def __len__(self) -> int:
        return len(self.offsets[0]) - 1 if self.offsets else len(self.values)

    @property
    def depth(self) -> int:
        return len(self.offsets)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def blank(self) -> "Ragged":
        return Ragged(np.empty(0, self.values.dtype), (np.zeros(1, np.int64),) * self.depth)

    def deepened(self, depth: int) -> "Ragged":
        """Rows that hold only empty lists, given more levels: an empty list fits any depth."""
        if len(self.values) or depth <= self.depth:
            return self
        return Ragged(self.values, self.offsets + (np.zeros(1, np.int64),) * (depth - self.depth))

    def joined(self) -> "Ragged":
        """With the last two levels as one: ``[[[1, 2], [3]]]`` gives ``[[1, 2, 3]]``."""
        *outer, lists, inner = self.offsets
        return Ragged(self.values, (*outer, inner[lists]))

    def cast_if_exact(self, dtype: Any) -> "Ragged":
        """With values of ``dtype``, unless that cannot hold one of them."""
        values, lost = cast(self.values, dtype)
        return Ragged(values, self.offsets) if lost is None else self

    def compact(self) -> "Ragged":
        """The same rows with 32-bit offsets where they fit."""
        small = [o.astype(np.int32, copy=False) if o[-1] < 2**31 else o for o in self.offsets]
        return Ragged(self.values, tuple(small))

    def measure(self, function: Callable[["Ragged"], Array]) -> Array:
        return function(self)

    def lengths(self, rows: Array | None = None) -> Array:
        first = self.offsets[0]
        return first[1:] - first[:-1] if rows is None else first[rows + 1] - first[rows]

    def take(self, rows: Array, span: Span | None = None) -> "Ragged":
        return self.gather(self.runs(rows, span)) if self.offsets else Ragged(self.values[rows])

    def runs(self, rows: Array, span: Span | None = None) -> Runs:
        """Where ``rows`` are on the first level, here and in any column of the same lengths."""
        first = self.offsets[0]
        starts = first.take(rows)
        if span is None:
            return Runs(starts, first[1:].take(rows) - starts)
        return Runs(starts + span[0], span[1])

    def gather(self, runs: Runs) -> "Ragged":
        """A copy of ``runs``."""
        return gather_levels(self.offsets[1:], self.values, runs)

    def bounds(self, level: int | None = None) -> Array:
        """Where each row starts among the entries of ``level``; by default, among the values."""
        levels = self.offsets[:level]
        if not levels:
            return np.arange(len(self) + 1)
        bounds = levels[0]
        for offsets in levels[1:]:
            bounds = offsets[bounds]
        return bounds

    def sizes(self) -> Array:
        """How many values each row holds."""
        return np.diff(self.bounds())

    def extents(self) -> Array:
        """``[rows, depth]``: the longest list that each row has on each axis."""
        small = all(level[-1] < 2**31 for level in self.offsets)
        out = np.empty((len(self), self.depth), np.int32 if small else np.int64)
        for axis, offsets in enumerate(self.offsets):
            lengths = np.diff(offsets)
            out[:, axis] = run_max(lengths, self.bounds(axis)) if axis else lengths
        return out

    def tolist(self) -> list[Any]:
        """The rows as nested Python lists."""
        return self.nest(self.values.tolist())

    def nest(self, items: Any) -> list[Any]:
        """The rows, with slices of ``items`` in place of the values."""
        for offsets in reversed(self.offsets):
            items = [items[a:b] for a, b in itertools.pairwise(offsets.tolist())]
        return items  # type: ignore[no-any-return]


def gather_levels(
    levels: Sequence[Array], values: Array, runs: Runs, shifts: Sequence[Array] = ()
) -> Ragged:
    """A copy of ``runs`` of the first of ``levels``. Each is one run on every level below, too.

    ``shifts`` hold for each level what to add to each run's offsets, to find its entries below.
    """
    offsets = [runs.bounds]
    for number, level in enumerate(levels):
        starts = level.take(runs.starts)
        counts = level.take(runs.starts + runs.counts) - starts
        below = Runs(starts + shifts[number] if shifts else starts, counts)
        moved = np.empty(runs.bounds.item(-1) + 1, np.int64)
        np.add(runs.read(level), (below.bounds[:-1] - starts).repeat(runs.counts), out=moved[:-1])
        moved[-1] = below.bounds[-1]
        offsets.append(moved)
        runs = below
    return Ragged(runs.read(values), tuple(offsets))


def row_of(offsets: Sequence[Array], position: int) -> int:
    """The row that holds entry ``position`` of the level below ``offsets``."""
    for level in reversed(offsets):
        position = int(np.searchsorted(level, position, side="right")) - 1
    return position


def where_value(offsets: Sequence[Array], where: Where) -> Where:
    """``where``, which names rows, for the entries below ``offsets``."""
    return lambda position: where(row_of(offsets, position))


def interleaved(parts: Sequence[Ragged | Sequence[int]], rows: int) -> Ragged:
    """Row by row, the ``parts`` end to end. A list of ids is the same in every row."""
    columns = [
        part if isinstance(part, Ragged) else Ragged.from_dense(np.tile(np.int32(part), (rows, 1)))  # type: ignore[arg-type]
        for part in parts
        if isinstance(part, Ragged) or part
    ]
    if len(columns) == 1:
        return columns[0]
    row_by_row = np.arange(len(columns) * rows).reshape(len(columns), rows).T.ravel()
    joined = Ragged.concat(columns).take(row_by_row)
    return Ragged(joined.values, (joined.offsets[0][:: len(columns)],))
