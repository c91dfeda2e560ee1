"""Columns that are made of other columns and copy none of their values."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.dtypes import as_objects, is_text
from text2array_jax._src.core.nested import joined, offsets_for
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged, Runs, Span, offsets_of, ranges, run_sum
from text2array_jax._src.core.samples import Array

Measure = Callable[[Ragged], Array]

_PROBED_ROWS, _PROBED_LENGTH = 1024, 64


def blocks(sizes: Array, most: int) -> Iterator[Array]:
    """Consecutive runs of rows that hold about ``most`` values; one run, if there are no rows."""
    ends = np.cumsum(sizes + 1, dtype=np.int64)
    cuts = np.searchsorted(ends, np.arange(most, ends.max(initial=0), most)) + 1
    bounds = sorted({*cuts.tolist(), len(sizes)})
    return itertools.starmap(np.arange, itertools.pairwise([0, *bounds]))


def scan(column: Column) -> Iterator[Ragged]:
    """All rows of ``column``, in parts of bounded size."""
    return map(column.take, blocks(column.measure(Ragged.sizes), 1 << 20))


def weights(column: Column) -> Array:
    """Roughly how many values each row holds. A string counts as the mean length of a few."""
    sizes = column.measure(Ragged.sizes).astype(np.int64)
    if column.dtype == object:
        strings = _probe(column, np.arange(0, len(column), len(column) // 64 + 1)).values
        sizes *= 1 + sum(map(len, strings)) // max(len(strings), 1)
    return sizes


def probe_checksum(columns: Mapping[str, Column], checksum: Any) -> str:
    """Add the first values of evenly spaced rows to ``checksum``, without reading the others.

    Loader states hold the result, so it may never change.
    """
    for name in sorted(columns, key=str):
        size = len(columns[name])
        probed = min(size, _PROBED_ROWS)
        part = _probe(columns[name], np.arange(probed) * size // max(probed, 1))
        part = Utf8.encode(part).data if is_text(part.values) else part
        checksum.update(str(name).encode("utf-8", "surrogatepass"))
        for array in (part.values, *part.offsets):
            checksum.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return str(checksum.hexdigest()[:16])


def _probe(column: Column, rows: Array) -> Ragged:
    if not column.depth:
        return column.take(rows)
    sizes = np.minimum(column.lengths(rows), _PROBED_LENGTH)
    return column.take(rows, (np.zeros_like(rows), sizes))


def valueless(offsets: tuple[Array, ...], size: int) -> Ragged:
    """Rows to measure: ``offsets`` over ``size`` values that take no memory."""
    return Ragged(np.broadcast_to(np.int8(0), size), offsets)


@stored("select", "base rows")
@final
@attrs.frozen(eq=False)
class Select(Column):
    """Some ``rows`` of ``base``, in any order."""

    base: Column
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def blank(self) -> Ragged:
        return self.base.blank()

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        return self.base.take(self.rows[rows], span)

    def measure(self, function: Measure) -> Array:
        return self.base.measure(function)[self.rows]

    def lengths(self, rows: Array | None = None) -> Array:
        return self.base.lengths(self.rows if rows is None else self.rows[rows])


def select(column: Column, rows: Array) -> Select:
    """A view of ``rows`` that does not stack on another such view."""
    if isinstance(column, Select):
        return Select(column.base, column.rows[rows])
    return Select(column, rows)


@stored("concat", "parts like")
@final
@attrs.frozen(eq=False)
class Concat(Column):
    """The rows of ``parts`` in turn, with the depth and dtype of ``like``."""

    parts: tuple[Column, ...]
    like: Ragged
    bounds: Array = attrs.Factory(lambda self: offsets_for(self.parts), takes_self=True)

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def blank(self) -> Ragged:
        return self.like

    def _by_part(self, rows: Array) -> tuple[Array, list[tuple[Column, slice, Array]]]:
        """``rows`` sorted by part; and each part with its run of that order and its local rows."""
        owners = np.searchsorted(self.bounds, rows, side="right") - 1
        order = np.argsort(owners, kind="stable")
        owners = owners[order]
        local = rows[order] - self.bounds[owners]
        edges = itertools.pairwise(np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist())
        return order, [(self.parts[owners[a]], slice(a, b), local[a:b]) for a, b in edges]

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        order, runs = self._by_part(rows)
        span = span and (span[0][order], span[1][order])
        taken = [
            part.take(local, span and (span[0][run], span[1][run])) for part, run, local in runs
        ]
        out = Ragged.concat([piece.deepened(self.like.depth) for piece in taken] or [self.like])
        out = Ragged(out.values.astype(self.like.dtype, copy=False), out.offsets)
        return out.take(np.argsort(order)) if len(taken) > 1 else out

    def measure(self, function: Measure) -> Array:
        def deepened(part: Ragged) -> Array:
            return function(part.deepened(self.like.depth))

        return np.concatenate([part.measure(deepened) for part in self.parts or (self.like,)])

    def lengths(self, rows: Array | None = None) -> Array:
        if rows is None:
            return self.measure(Ragged.lengths)
        order, runs = self._by_part(rows)
        lengths = np.empty(len(rows), np.int64)
        for part, run, local in runs:
            lengths[order[run]] = part.lengths(local)
        return lengths


def concat(parts: Sequence[Column], like: Ragged) -> Column:
    """The rows of ``parts`` in turn, as a view that does not stack on other such views."""
    if any(isinstance(part, Select) and isinstance(part.base, Concat) for part in parts):
        return _selection(parts, like)
    views = [part if isinstance(part, Concat) else Concat((part,), like) for part in parts]
    sizes = np.concatenate([np.diff(view.bounds) for view in views])
    return Concat(tuple(joined([view.parts for view in views])), like, offsets_of(sizes))


def _selection(parts: Sequence[Column], like: Ragged) -> Select:
    """The rows of ``parts``, selected from one :class:`Concat` that has each column once."""
    columns: list[Column] = []
    firsts: dict[int, int] = {}  # where each column begins, by its identity
    rows, size = [], 0
    for part in parts:
        base, local = (part.base, part.rows) if isinstance(part, Select) else (part, None)
        view = base if isinstance(base, Concat) else Concat((base,), like)
        for column in view.parts:
            if id(column) not in firsts:
                firsts[id(column)], size = size, size + len(column)
                columns.append(column)
        local = np.arange(len(part)) if local is None else local
        shifts = np.array([firsts[id(column)] for column in view.parts]) - view.bounds[:-1]
        rows.append(local + shifts[view.bounds.searchsorted(local, "right") - 1])
    return Select(Concat(tuple(columns), like), np.concatenate(rows))


@stored("utf8", "data")
@final
@attrs.frozen(eq=False)
class Utf8(Column):
    """Strings, held as one more level of UTF-8 bytes."""

    data: Ragged

    @classmethod
    def encode(cls, strings: Ragged) -> "Utf8":
        """The column that gives back ``strings``."""
        encoded = [text.encode("utf-8", "surrogatepass") for text in strings.values.tolist()]
        values = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(Ragged(values, (*strings.offsets, offsets_for(encoded))))

    @staticmethod
    def decode(data: Ragged) -> Ragged:
        """The strings whose bytes are the last level of ``data``."""
        raw = data.values.tobytes()
        ends = itertools.pairwise(data.offsets[-1].tolist())
        strings = [raw[a:b].decode("utf-8", "surrogatepass") for a, b in ends]
        return Ragged(as_objects(strings), data.offsets[:-1])

    def __len__(self) -> int:
        return len(self.data)

    def blank(self) -> Ragged:
        return self.take(np.arange(0))

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        return self.decode(self.data.take(rows, span))

    def measure(self, function: Measure) -> Array:
        return function(valueless(self.data.offsets[:-1], len(self.data.offsets[-1]) - 1))

    def lengths(self, rows: Array | None = None) -> Array:
        return self.data.lengths(rows)


@stored("spans", "base bounds rows starts sizes shift")
@final
@attrs.frozen(eq=False)
class Stitched(Column):
    """Rows that each join some segments: spans of the rows of ``base``.

    Row ``r`` has the segments ``bounds[r]`` to ``bounds[r + 1]``. Segment ``s`` is ``sizes[s]``
    entries of row ``rows[s]`` from ``starts[s]``, plus ``shift[s]``. With no ``starts``, a segment
    is one entry: that whole row. With no ``base``, each entry is the number of its segment, from 1.
    """

    base: Column | None
    bounds: Array
    rows: Array
    starts: Array | None
    sizes: Array
    shift: Array | None = None

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def blank(self) -> Ragged:
        if self.base is None:
            return Ragged(np.empty(0, np.int32)).deepened(1)
        return self.base.blank().deepened(max(1, self.base.depth + (self.starts is None)))

    def _segments(self, rows: Array) -> Runs:
        firsts = self.bounds[rows]
        return Runs(firsts, self.bounds[rows + 1] - firsts)

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        runs = self._segments(rows)
        counts, bounds, segments = runs.counts, runs.bounds, runs.entries
        skipped, sizes = np.zeros_like(segments), self.sizes[segments]
        if span is not None:  # keep of each segment what lies inside its row's span
            before = offsets_of(sizes)
            first = (span[0] + before[bounds[:-1]]).repeat(counts) - before[:-1]
            skipped, end = np.clip([first, first + span[1].repeat(counts)], 0, sizes)
            sizes = end - skipped
        if self.base is None:
            part = Ragged(ranges(1, counts).astype(np.int32).repeat(sizes))
        elif self.starts is None or not self.base.depth:
            part = self.base.take(self.rows[segments[sizes > 0]])
            return Ragged(part.values, (offsets_of(sizes)[bounds], *part.offsets))
        else:
            part = self.base.take(self.rows[segments], (self.starts[segments] + skipped, sizes))
        if self.shift is not None:
            part.values += self.shift[segments].repeat(sizes)
        return Ragged(part.values, (offsets_of(sizes)[bounds], *part.offsets[1:]))

    def measure(self, function: Measure) -> Array:
        offsets = offsets_of(self.sizes)[self.bounds]
        if self.depth == 1:
            return function(valueless((offsets,), offsets[-1]))
        return np.concatenate([function(self.take(r)) for r in blocks(np.diff(offsets), 1 << 17)])

    def lengths(self, rows: Array | None = None) -> Array:
        if rows is None:
            return run_sum(self.sizes, self.bounds)
        segments = self._segments(rows)
        return run_sum(self.sizes[segments.entries], segments.bounds)
