"""Which parts of which samples share a row, from their lengths alone."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.ragged import offsets_of, ranges
from text2array_jax._src.core.samples import Array


class Pieces(NamedTuple):
    """Spans of samples. ``starts`` and ``sizes`` have a column for each group of fields."""

    samples: Array
    starts: Array
    sizes: Array

    def take(self, order: Array) -> "Pieces":
        """The pieces at ``order``."""
        return Pieces(self.samples[order], self.starts[order], self.sizes[order])


def split(pieces: Pieces, length: int, stride: int) -> Pieces:
    """Cut the first group into windows, every ``stride`` entries until the end is reached."""
    counts = 1 + np.maximum(-((length - pieces.sizes[:, 0]) // stride), 0)
    out = pieces.take(np.arange(len(counts)).repeat(counts))
    steps = ranges(0, counts) * stride
    out.starts[:, 0] += steps
    out.sizes[:, 0] = np.minimum(out.sizes[:, 0] - steps, length)
    return out


def concatenate(pieces: Pieces, length: int, max_segments: int | None) -> tuple[Pieces, Array]:
    """Lay the first group end to end and cut it into rows: the pieces, and each row's bounds."""
    sizes = pieces.sizes[:, 0]
    begins = (
        offsets_of(sizes)[:-1] if max_segments is None else _spaced(sizes, length, max_segments)
    )
    ends = begins + sizes
    first = begins // length
    counts = np.maximum((ends - 1) // length - first, 0) + 1
    rows, owner = ranges(first, counts), np.arange(len(counts)).repeat(counts)
    low = np.maximum(begins[owner], rows * length)
    out = pieces.take(owner)
    out.starts[:, 0] += low - begins[owner]
    out.sizes[:, 0] = np.minimum(ends[owner], (rows + 1) * length) - low
    return out, offsets_of(np.bincount(rows))


def _spaced(sizes: Array, length: int, max_segments: int) -> Array:
    """Where each piece begins, if a row ends early once it has ``max_segments``."""
    begins = np.empty(len(sizes), np.int64)
    position = used = 0
    for i, size in enumerate(sizes.tolist()):
        if used == max_segments:
            position, used = (position // length + 1) * length, 0
        begins[i] = position
        spills = position % length + size >= length
        position += size
        used = int(position % length > 0) if spills else used + 1
    return begins


class _Rows(NamedTuple):
    """Consecutive rows with the same room left in each group, and for more segments."""

    first: int
    number: int
    room: tuple[int, ...]


def best_fit(
    pieces: Pieces, lengths: Sequence[int], max_segments: int | None
) -> tuple[Pieces, Array]:
    """Best-fit decreasing over the first ``len(lengths)`` groups: the pieces, and row bounds.

    Equal pieces are placed together, and rows with equal contents are one record, so the loop
    runs per distinct size rather than per piece. With several groups a piece is as large as its
    fullest group, and a row has the room of its fullest. Segments, and rows by their first
    segment, keep the order of ``pieces``.
    """
    scales = [math.lcm(*lengths) // length for length in lengths]
    sizes = np.maximum(pieces.sizes[:, : len(lengths)], 1)  # so that empty samples spread out
    order = np.lexsort((*-sizes.T, -(sizes / lengths).max(axis=1)))
    edges = np.flatnonzero(np.diff(sizes[order], axis=0, prepend=0).any(axis=1))
    empty = (*lengths, max_segments or len(order))
    slacks: list[int] = []
    waiting: dict[int, list[_Rows]] = {}
    runs: list[tuple[int, int, int]] = []

    def put_back(rows: _Rows) -> None:
        if rows.number and all(rows.room):
            slack = min(map(int.__mul__, rows.room, scales))
            if slack not in waiting:
                bisect.insort(slacks, slack)
            waiting.setdefault(slack, []).append(rows)

    opened = 0
    counts = np.diff(edges, append=len(order))
    for size, left in zip(sizes[order[edges]].tolist(), counts.tolist(), strict=True):
        needs, takes = list(map(int.__mul__, size, scales)), (*size, 1)
        while left:
            low, sure = (bisect.bisect_left(slacks, need) for need in (min(needs), max(needs)))
            tight = range(max(low, sure - 32), sure)  # may fit, if fullest in another group
            fits = (i for i in tight if all(map(int.__le__, size, waiting[slacks[i]][-1].room)))
            at = next(fits, sure)
            if fresh := at == len(slacks):
                rows = _Rows(opened, left, empty)
            else:
                rows = waiting[slacks[at]].pop()
                if not waiting[slacks[at]]:
                    del waiting[slacks.pop(at)]
            each = min(left, *map(int.__floordiv__, rows.room, takes))
            used = min(rows.number, left // each)
            runs.append((rows.first, used, each))
            left -= used * each
            room = tuple(r - each * t for r, t in zip(rows.room, takes, strict=True))
            put_back(_Rows(rows.first, used, room))
            if fresh:
                opened += used
            else:
                put_back(_Rows(rows.first + used, rows.number - used, rows.room))

    firsts, numbers, per_row = np.array(runs, np.int64).reshape(-1, 3).T
    row = np.empty(len(order), np.int64)
    row[order] = ranges(firsts, numbers).repeat(per_row.repeat(numbers))
    return in_rows(pieces, row)


def in_rows(pieces: Pieces, row: Array) -> tuple[Pieces, Array]:
    """``pieces`` grouped by ``row``, and row bounds. Rows are in the order of their first piece."""
    opened = int(row.max(initial=-1)) + 1
    leader = np.full(opened, len(row))
    np.minimum.at(leader, row, np.arange(len(row)))
    final = np.argsort(leader[row], kind="stable")
    return pieces.take(final), offsets_of(np.bincount(row, minlength=opened)[np.argsort(leader)])


def mixture(sizes: Sequence[int], weights: Array, size: int, seed: int) -> Array:
    """``size`` rows of datasets laid end to end, in shares as near to ``weights`` as can be.

    No row is drawn again before all of its dataset's rows have been.
    """
    exact = weights / math.fsum(weights) * size
    quotas = exact.astype(np.int64)
    quotas[np.argsort(quotas - exact, kind="stable")[: size - quotas.sum()]] += 1
    sources = np.arange(len(sizes)).repeat(quotas)[seeds.permutation(size, seed, "mix")]
    rows = np.empty(size, np.int64)
    for source in np.flatnonzero(quotas).tolist():
        quota, count = int(quotas[source]), sizes[source]
        bits = seeds.random_bits(-(-quota // count) * count, seed, "mix", source)
        drawn = np.argsort(bits.reshape(-1, count), axis=1).reshape(-1)[:quota]
        rows[sources == source] = drawn + sum(sizes[:source])
    return rows
