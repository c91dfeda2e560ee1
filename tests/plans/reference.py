"""The greedy choice of boxes in plan version 1, slowly. Saved loader states depend on it."""

from typing import NamedTuple

import numpy as np

from text2array_jax._src.plans.shapes import bounding, by_cost, smallest


class Cost(NamedTuple):
    fields: tuple
    batch_size: int | None
    budget: tuple | None
    by: tuple

    def grouped(self, boxes):
        return np.where(np.isin(np.arange(boxes.shape[-1]), self.by), boxes, 0)

    def cells(self, boxes):
        total = np.zeros(boxes.shape[:-1], np.int64)
        for axes in self.fields:
            total += boxes[..., list(axes)].prod(axis=-1, dtype=np.int64)
        return total

    def total(self, boxes, counts):
        rows = self.batch_size or self.budget[0] // np.maximum(boxes[..., self.budget[1]], 1)
        return (counts + -counts % rows) * self.cells(boxes)


def choose(points, counts, cost, most):
    varying = np.flatnonzero(points.min(axis=0) < points.max(axis=0)).tolist()
    owners = np.zeros(len(points), np.int64)
    boxes = bounding(points, owners)
    for _ in range(4 * most):
        if len(boxes) == most:
            break
        members = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
        splits = [split(points, counts, own, axis, cost) for own in members for axis in varying]
        saving, moved = max(splits, key=lambda split: split[0], default=(0, None))
        if saving <= 0:
            break
        owners[moved] = len(boxes) + owners.max()
        owners = smallest(by_cost(bounding(points, owners), cost), points)
        boxes = bounding(points, owners)
    return by_cost(boxes, cost)


def split(points, counts, own, axis, cost):
    own = own[np.argsort(points[own, axis], kind="stable")]
    ordered, below = points[own], np.cumsum(counts[own])
    cuts = np.flatnonzero(np.diff(ordered[:, axis]))
    if not len(cuts):
        return 0, own
    lower = np.maximum.accumulate(ordered)
    upper = np.maximum.accumulate(ordered[::-1])[::-1]
    totals = cost.total(lower[cuts], below[cuts])
    totals += cost.total(upper[cuts + 1], below[-1] - below[cuts])
    return int(cost.total(lower[-1], below[-1]) - totals.min()), own[cuts[totals.argmin()] + 1 :]
