"""Which bucket each sample goes to, so that few batches are short."""

from typing import NamedTuple

import numpy as np

from text2array_jax._src.core.samples import Array
from text2array_jax._src.plans.shapes import Cost, Histogram, by_cost, holds, smallest


class Buckets(NamedTuple):
    """How many samples of each kind go to each box. An epoch decides which ones."""

    boxes: Array
    #: Each sample's kind. Samples of one kind have the same own box, and fit the same boxes.
    kinds: Array
    #: ``[kinds, boxes]``
    quotas: Array


def fill(sizes: Histogram, boxes: Array, cost: Cost, rotate: bool) -> Buckets:
    """Put each sample in its cheapest box; then, from the largest down, a box completes its last
    batch with samples that it holds from smaller ones.

    With ``rotate``, samples left in a short batch must be able to trade places with samples of
    full batches, so a box that no box with a full batch holds is joined with another.
    """
    while True:
        buckets = _fill(sizes, boxes, cost)
        boxes, counts = buckets.boxes, buckets.quotas.sum(axis=0)
        stuck = np.flatnonzero(~holds(boxes[counts >= cost.rows(boxes)], boxes).any(axis=1))
        if not rotate or not len(stuck) or len(boxes) == 1:
            return buckets
        others = np.delete(np.arange(len(boxes)), stuck[0])
        joint = np.maximum(boxes[others], boxes[stuck[0]])
        growth = cost.total(joint, counts[others] + counts[stuck[0]])
        partner = (growth - cost.total(boxes[others], counts[others])).argmin()
        boxes = by_cost(np.vstack([boxes[np.delete(others, partner)], joint[partner]]), cost)


def _fill(sizes: Histogram, boxes: Array, cost: Cost) -> Buckets:
    fits, kind_of_point = np.unique(holds(boxes, sizes.points), axis=0, return_inverse=True)
    kind_of_point = kind_of_point.reshape(-1)
    home = np.zeros(len(fits), np.int64)
    home[kind_of_point] = smallest(boxes, sizes.points)
    quotas = np.zeros(fits.shape, np.int64)
    np.add.at(quotas, (kind_of_point, home[kind_of_point]), sizes.counts)
    largest_first = np.argsort(-home, kind="stable")
    for box, rows in reversed(list(enumerate(cost.rows(boxes).tolist()))):
        wanted = -quotas[:, box].sum() % rows
        for kind in largest_first[fits[largest_first, box] & (home[largest_first] < box)]:
            moved = min(wanted, quotas[kind, home[kind]])
            quotas[kind, home[kind]] -= moved
            quotas[kind, box] += moved
            wanted -= moved
    used = quotas.any(axis=0)
    kinds = kind_of_point.astype(np.min_scalar_type(len(fits)))[sizes.inverse]
    return Buckets(boxes[used], kinds, quotas[:, used])


def arrange(buckets: Buckets, order: Array) -> Array:
    """``order`` sorted by bucket. The earliest samples of a kind fill its first quota."""
    count = len(buckets.boxes)
    labels = np.tile(np.arange(count, dtype=np.min_scalar_type(count)), len(buckets.quotas))
    bucket = np.empty(len(order), labels.dtype)
    bucket[np.argsort(buckets.kinds[order], kind="stable")] = labels.repeat(buckets.quotas.ravel())
    return order[np.argsort(bucket, kind="stable")]
