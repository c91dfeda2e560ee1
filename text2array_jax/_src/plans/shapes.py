"""Choosing a few boxes that hold every point with little padding.

A point is the size that a sample, or a batch, needs on each axis. All sums are of integers and
all ties are broken by position, so every machine chooses the same boxes.
"""

import collections
import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.ragged import offsets_of
from text2array_jax._src.core.samples import Array

_EXACT_SAMPLES = 1 << 15


@final
@attrs.frozen(slots=False)
class Cost:
    """What a box costs. Boxes are arrays whose last dimension runs over the axes."""

    #: The axes of each field.
    fields: tuple[tuple[int, ...], ...]
    batch_size: int | None = 1
    #: With no batch size: the token budget, and the axis that it bounds.
    budget: tuple[int, int] | None = None
    #: The axes that samples are grouped by. Their cells count before all others.
    by: tuple[int, ...] = ()

    @functools.cached_property
    def _by_depth(self) -> list[Array]:
        """For each number of axes that some field has: ``[axes, fields]``, those fields' axes."""
        groups = itertools.groupby(sorted(self.fields, key=len), len)
        return [np.array([*group], np.int64).T for _, group in groups]

    def grouped(self, boxes: Array) -> Array:
        """``boxes`` with 0 on the axes that samples are not grouped by."""
        return np.where(np.isin(np.arange(boxes.shape[-1]), self.by), boxes, 0)

    def cells(self, boxes: Array) -> Array:
        """The cells of one row, over all fields."""
        total = np.zeros(boxes.shape[:-1], np.int64)
        for axes in self._by_depth:
            total += boxes.take(axes, axis=-1).prod(axis=-2, dtype=np.int64).sum(axis=-1)
        return total

    def rows(self, boxes: Array) -> Array:
        """The rows of a full batch."""
        if self.budget is None:
            return np.full(boxes.shape[:-1], self.batch_size, np.int64)
        return self.budget[0] // np.maximum(boxes[..., self.budget[1]], 1).astype(np.int64)

    def total(self, boxes: Array, counts: Array) -> Array:
        """The cells of the batches that ``counts`` samples take."""
        rows = self.rows(boxes)
        return np.asarray((counts + -counts % rows) * self.cells(boxes))


class Histogram(NamedTuple):
    """The distinct points, how many samples have each, and each sample's point."""

    points: Array
    counts: Array
    inverse: Array


def histogram(axes: Sequence[Array], size: int, exact: Collection[int]) -> Histogram:
    """The points of ``size`` samples.

    To keep the points of a large dataset few, sizes on the axes that are not ``exact`` are
    raised by at most 1/16 to a size that occurs.
    """
    points = np.zeros((min(size, 1), 0), np.int64)
    inverse: Array = np.zeros(size, np.int32)
    counts = np.array([size] * len(points), np.int64)
    for axis, sizes in enumerate(axes if size else ()):
        small = sizes.max() <= max(size, 1 << 16)  # then tables are quicker than sorting
        levels = np.flatnonzero(np.bincount(sizes)) if small else np.unique(sizes).astype(np.int64)
        if axis not in exact and size > _EXACT_SAMPLES:
            shift = np.maximum(np.frexp(levels)[1] - 5, 0)
            levels = levels[np.diff(levels >> shift << shift, append=-1) != 0]
        keys = np.searchsorted(levels, np.arange(levels[-1] + 1) if small else sizes)
        keys = keys[sizes] if small else keys
        if axis:
            keys += inverse * np.int64(len(levels))
        if len(points) * len(levels) <= max(size, 1 << 16):
            counts = np.bincount(keys)
            present = np.flatnonzero(counts)
            inverse, counts = (np.cumsum(counts > 0, dtype=np.int32) - 1)[keys], counts[present]
        else:
            present, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        points = np.column_stack([points[present // len(levels)], levels[present % len(levels)]])
    return Histogram(points.reshape(len(points), len(axes)), counts, inverse)


def holds(boxes: Array, points: Array) -> Array:
    """``[points, boxes]``: whether the box holds the point."""
    return np.asarray((points[:, None] <= boxes).all(axis=-1))


def by_cost(boxes: Array, cost: Cost) -> Array:
    """The distinct ``boxes``, cheapest first. A box comes after every box that it holds."""
    distinct = np.unique(boxes, axis=0) if boxes.size else boxes[:1]
    order = np.lexsort((cost.cells(distinct), cost.cells(cost.grouped(distinct))))
    return np.asarray(distinct[order])


def smallest(boxes: Array, points: Array) -> Array:
    """For each point, the first of ``boxes`` that holds it. One must."""
    return np.asarray(holds(boxes, points).argmax(axis=1)) if len(points) else np.zeros(0, np.int64)


def bounding(points: Array, owners: Array) -> Array:
    """The least box around the points of each owner that has any."""
    boxes = [points[owners == owner].max(axis=0) for owner in np.unique(owners)]
    return np.array(boxes, np.int64).reshape(len(boxes), points.shape[1])


def boundaries(costs: Sequence[int], counts: Sequence[int], most: int) -> list[int]:
    """The best split of sorted lengths into at most ``most`` runs: the last position of each.

    A run costs its samples times the row cost of its last length. The best cost of the first
    ``j`` lengths in ``k`` runs is the least, over ``i``, of the best of the first ``i`` in
    ``k - 1`` runs plus one run. Each ``i`` is a line in the row cost, which only grows, so the
    lower hull of the lines gives every minimum in constant time.
    """
    if len(costs) <= most:
        return list(range(len(costs)))
    before = offsets_of(np.array(counts)).tolist()
    best = [0] + [cost * total for cost, total in zip(costs, before[1:], strict=True)]
    choices = []
    for _ in range(most - 1):
        hull: collections.deque[int] = collections.deque()
        better, choice = [0], [0]
        for j, cost in enumerate(costs):
            while len(hull) > 1:
                a, b = hull[-2], hull[-1]
                rise, run = best[b] - best[a], before[b] - before[a]
                if (best[j] - best[b]) * run > rise * (before[j] - before[b]):
                    break
                hull.pop()
            hull.append(j)
            while len(hull) > 1 and best[hull[1]] - best[hull[0]] <= cost * (
                before[hull[1]] - before[hull[0]]
            ):
                hull.popleft()
            better.append(best[hull[0]] + cost * (before[j + 1] - before[hull[0]]))
            choice.append(hull[0])
        best = better
        choices.append(choice)
    ends = [len(costs)]
    for choice in reversed(choices):
        ends.append(choice[ends[-1]])
    return sorted({end - 1 for end in ends if end})


def choose(points: Array, counts: Array, cost: Cost, most: int) -> Array:
    """At most ``most`` boxes that hold all ``points``, cheapest first.

    If the points differ on one axis only, these are the best. Otherwise boxes are split, the
    one that saves most first, and after each split every point moves to its cheapest box.
    """
    if not len(points):
        return points
    varying = np.flatnonzero(points.min(axis=0) < points.max(axis=0)).tolist()
    if len(varying) == 1:
        _, first, inverse = np.unique(points[:, varying[0]], return_index=True, return_inverse=True)
        totals = np.bincount(inverse, counts).astype(np.int64)
        ends = boundaries(cost.cells(points[first]).tolist(), totals.tolist(), most)
        return np.asarray(points[first[ends]])
    owners = np.zeros(len(points), np.int64)
    boxes = bounding(points, owners)
    narrow = points.astype(np.min_scalar_type(points.max(initial=0)))  # quicker to sort and scan
    known: dict[bytes, tuple[int, Array]] = {}  # the best split of each box's points
    for _ in range(4 * most):
        if len(boxes) == most:
            break
        members = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
        known = {
            group.tobytes(): known.get(group.tobytes())
            or _best(_split(narrow, counts, group, axis, cost) for axis in varying)
            for group in members
        }
        saving, moved = _best(known.values())
        if saving <= 0:
            break
        owners[moved] = len(boxes) + owners.max()
        owners = smallest(by_cost(bounding(points, owners), cost), points)
        boxes = bounding(points, owners)
    return by_cost(boxes, cost)


def _best(splits: Iterable[tuple[int, Array]]) -> tuple[int, Array]:
    """The first of the splits that save most."""
    return max(splits, key=lambda split: split[0], default=(0, np.arange(0)))


def _split(
    points: Array, counts: Array, members: Array, axis: int, cost: Cost
) -> tuple[int, Array]:
    """The best cut of the points ``members`` across ``axis``: what it saves, and the upper part."""
    members = members[np.argsort(points[members, axis], kind="stable")]
    sizes, below = points[members, axis], np.cumsum(counts[members])
    ends = np.flatnonzero(np.append(sizes[1:] != sizes[:-1], True))  # of each run of one size
    if len(ends) == 1:
        return 0, members
    boxes, below = _around_runs(points, members, ends), below[ends]
    lower = cost.total(np.maximum.accumulate(boxes), below)
    upper = cost.total(np.maximum.accumulate(boxes[:0:-1])[::-1], below[-1] - below[:-1])
    totals = lower[:-1] + upper
    return int(lower[-1] - totals.min()), members[ends[totals.argmin()] + 1 :]


def _around_runs(points: Array, members: Array, ends: Array) -> Array:
    """The least box around each run of the points ``members``, given the last position of each.

    ``reduceat`` compares one number at a time, which is slow for many axes. So runs are first cut
    into pieces of one length, whose maxima NumPy takes for all axes at once. A piece that is too
    short repeats its first point.
    """
    length = len(members) // len(ends)
    is_last = np.zeros(len(members), bool)
    is_last[ends] = is_last[::length] = True
    lasts = np.flatnonzero(is_last)
    firsts = np.append(0, lasts[:-1] + 1)
    pieces = np.maximum(lasts - np.arange(length)[:, None], firsts)
    maxima = points.take(members[pieces], axis=0).max(axis=0)
    return np.maximum.reduceat(maxima, np.searchsorted(firsts, np.append(0, ends[:-1] + 1)))
