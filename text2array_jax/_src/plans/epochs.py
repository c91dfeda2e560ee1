"""Plan version 1: the batches of any epoch, from the samples' sizes and a seed.

Saved loader states name this version and count steps in its orders. What this module,
``shapes``, ``buckets`` and ``seeds`` compute must therefore never change: a better planner is a
new version beside it.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.ragged import offsets_of, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.plans import shapes
from text2array_jax._src.plans.buckets import Buckets, arrange, fill
from text2array_jax._src.plans.shapes import Cost, by_cost, holds, smallest

VERSION = 1
_TRIAL_SAMPLES, _TRIAL_BATCHES, _FREE_BUCKETS = 1 << 18, 2048, 64
#: The shapes that a plan must use, or their number. With None, each batch takes its own.
Limit: TypeAlias = int | Array | None


class Steps(NamedTuple):
    """Batches: where each starts in ``order``, its samples, its rows when full, and its bucket."""

    order: Array
    starts: Array
    counts: Array
    rows: Array
    buckets: Array

    def at(self, steps: slice | Array) -> "Steps":
        """Some of the batches."""
        return Steps(self.order, *(column[steps] for column in self[1:]))

    def samples(self) -> Array:
        """The samples of all batches, in turn."""
        return np.asarray(self.order[ranges(self.starts, self.counts)])


@final
@attrs.frozen(eq=False)
class Plan:
    """All that is the same in every epoch."""

    size: int
    #: The padded size that each sample needs, for each axis.
    axes: Sequence[Array]
    cost: Cost
    #: The shapes, cheapest first; None if each batch takes its own.
    boxes: Array | None
    buckets: Buckets | None

    def bucket_sizes(self) -> tuple[Array, Array]:
        """The samples of each bucket, and the rows of its full batches."""
        if self.buckets is None:
            return np.array([self.size]), np.array([self.cost.batch_size])
        return self.buckets.quotas.sum(axis=0), self.cost.rows(self.buckets.boxes)

    def length(self, drop_last: bool) -> int:
        """The number of batches in every epoch."""
        sizes, rows = self.bucket_sizes()
        return int((sizes // rows if drop_last else -(-sizes // rows)).sum())

    def epoch(self, seed: int | None, epoch: int, drop_last: bool) -> Steps:
        """The batches of one epoch; with no ``seed``, unshuffled."""
        order = np.arange(self.size) if seed is None else seeds.permutation(self.size, seed, epoch)
        sizes, rows = self.bucket_sizes()
        if self.buckets is not None:
            order = arrange(self.buckets, order)
            if drop_last and seed is not None:
                self._trade_dropped(order, seed, epoch)
        numbers = sizes // rows if drop_last else -(-sizes // rows)
        bucket = np.arange(len(sizes)).repeat(numbers)
        within = ranges(0, numbers) * rows[bucket]
        counts = np.minimum(rows[bucket], sizes[bucket] - within)
        steps = Steps(order, offsets_of(sizes)[bucket] + within, counts, rows[bucket], bucket)
        if seed is None or self.buckets is None:
            return steps
        return steps.at(seeds.permutation(len(bucket), seed, epoch, "batches"))

    def _trade_dropped(self, order: Array, seed: int, epoch: int) -> None:
        """Swap each sample of a short batch with any sample, in a box that holds it, at random."""
        assert self.buckets is not None
        sizes, rows = self.bucket_sizes()
        starts, kept = offsets_of(sizes)[:-1], sizes - sizes % rows
        hosts = holds(self.buckets.boxes, self.buckets.boxes)
        for bucket in np.flatnonzero(kept < sizes).tolist():
            places = kept * hosts[bucket]
            places[bucket] = sizes[bucket]
            bounds = offsets_of(places)
            bits = seeds.random_bits(int(sizes[bucket] - kept[bucket]), seed, epoch, "drop", bucket)
            drawn = (bits % np.uint64(bounds[-1])).astype(np.int64)
            host = np.searchsorted(bounds, drawn, side="right") - 1
            dropped = range(starts[bucket] + kept[bucket], starts[bucket] + sizes[bucket])
            targets = starts[host] + drawn - bounds[host]
            for here, there, box in zip(dropped, targets, self.buckets.boxes[host], strict=True):
                if all(needs[order[here]] <= box[axis] for axis, needs in enumerate(self.axes)):
                    order[here], order[there] = order[there], order[here]

    def widths(self, steps: Steps) -> Array:
        """``[batches, axes]``: the shape of each batch."""
        if self.boxes is not None and self.buckets is not None:
            return np.asarray(self.boxes[steps.buckets])
        needs = _needs(self.axes, steps.samples(), offsets_of(steps.counts)[:-1])
        return needs if self.boxes is None else np.asarray(self.boxes[smallest(self.boxes, needs)])


def _needs(axes: Sequence[Array], samples: Array, starts: Array) -> Array:
    """``[batches, axes]``: the largest sizes in the batches that begin at ``starts``."""
    needs = [np.maximum.reduceat(sizes[samples], starts) for sizes in axes]
    return np.array(needs, np.int64).T.reshape(len(starts), len(axes))


def _with_outsiders(given: Array, points: Array, cost: Cost) -> Array:
    """The ``given`` boxes, and one more if they leave any point out."""
    outside = points[~holds(given, points).any(axis=1)]
    return by_cost(np.vstack([given, outside.max(axis=0)]) if len(outside) else given, cost)


def plain_plan(size: int, axes: Sequence[Array], cost: Cost, shuffle: bool, limit: Limit) -> Plan:
    """Batches in the data's order or a uniform shuffle.

    Shapes are fitted to the batches themselves or, shuffled, to trial batches that no seed
    affects, and to the largest batch that could ever be drawn.
    """
    if limit is None:
        return Plan(size, axes, cost, None, None)
    assert cost.batch_size is not None
    trials = [np.arange(size)]
    if shuffle and size > _TRIAL_SAMPLES:
        trials = [(seeds.random_bits(_TRIAL_SAMPLES, "trial") % np.uint64(size)).astype(np.int64)]
    elif shuffle and size:
        wanted = min(_TRIAL_SAMPLES, _TRIAL_BATCHES * cost.batch_size)
        trials = [seeds.permutation(size, "trial", i) for i in range(min(32, -(-wanted // size)))]
    needs = [_needs(axes, trial, np.arange(0, len(trial), cost.batch_size)) for trial in trials]
    if shuffle and size:
        needs.append(np.array([[sizes.max() for sizes in axes]], np.int64))
    batches = np.vstack(needs)
    points, counts, _ = shapes.histogram(list(batches.T), len(batches), range(len(axes)))
    if isinstance(limit, int):
        boxes = shapes.choose(points, counts, Cost(cost.fields), limit)
    else:
        boxes = _with_outsiders(limit, points, cost)
    return Plan(size, axes, cost, boxes, None)


def bucketed_plan(
    size: int, axes: Sequence[Array], cost: Cost, shuffle: bool, drop_last: bool, limit: Limit
) -> Plan:
    """Batches of samples that are alike on the axes ``cost.by``. Other axes take what they need."""
    given, by = isinstance(limit, np.ndarray), cost.by
    sizes = shapes.histogram(axes, size, range(len(axes)) if given else by if len(by) == 1 else ())
    if isinstance(limit, np.ndarray):
        boxes = _with_outsiders(limit, sizes.points, cost)
    else:
        if limit is None and shuffle:  # two batches a bucket, so that their members can change
            batches = (sizes.counts * 1024 // cost.rows(sizes.points)).sum() // 1024
            most = min(max(int(batches) // 2, 2), _FREE_BUCKETS)
        else:
            most = limit or _FREE_BUCKETS
        seen = cost.grouped(sizes.points)
        owners = smallest(shapes.choose(seen, sizes.counts, cost, most), seen)
        boxes = by_cost(shapes.bounding(sizes.points, owners), cost)
    buckets = fill(sizes, boxes, cost, rotate=shuffle and drop_last)
    return Plan(size, axes, cost, None if limit is None else buckets.boxes, buckets)
