"""Running a function on every batch, and undoing the padding of its results."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from text2array_jax._src.core.samples import Array
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.loading.prefetch import prefetched
from text2array_jax._src.loading.unpacking import Unpacker
from text2array_jax._src.padding.arrays import Arrays


def collect(feed: Feed, fn: Callable[[Arrays], Any], like: str | None, unpack: bool) -> list[Any]:
    """See :meth:`DataLoader.collect`."""
    if feed.partial:
        raise ValueError(
            "collect needs every sample, but this loader holds one host's shard: make one "
            "without shard, on this host's devices"
        )
    unpacker = Unpacker(feed, like) if unpack else None
    results: list[Any] = [None] * feed.plan.size
    move = feed.placement.mover()
    batches = feed.batches(feed.plan.epoch(None, 0, drop_last=False))
    pairs = ((batch.copy(), move(batch, rows)) for batch, rows in batches)
    with contextlib.closing(prefetched(pairs, feed.options.prefetch)) as ready:
        for host, batch in ready:
            for index, result in _per_row(fn(batch), host, like):
                results[index] = result
    if unpacker:
        results = unpacker.per_sample(results)
    return [None if own is None else jax.tree.unflatten(*own) for own in results]


def _per_row(result: Any, batch: Arrays, like: str | None) -> Iterator[tuple[int, Any]]:
    """Each real row's index, with the structure of ``result`` and that row of each of its leaves.

    ``batch`` is on the host. An array is cut on as many axes as both it and the field have, so
    what is cut never depends on sizes that happen to match. A list holds one entry per row.
    """
    tree = dict(result) if isinstance(result, Arrays) else result
    leaves, structure = jax.tree.flatten(tree, lambda node: isinstance(node, list))
    layout = None if like is None else batch._layout(like)
    lengths = [batch._extras[at] for at in layout.lengths] if layout else []
    wanted = batch[like].shape if like is not None else batch.index.shape
    arrays = [own if isinstance(own, list) and not lengths else np.asarray(own) for own in leaves]
    shapes = [(len(array),) if isinstance(array, list) else array.shape for array in arrays]
    for shape in shapes:
        if not shape or shape[: len(wanted)] != wanted[: len(shape)]:
            rows = shape[:1] == wanted[:1]
            fix = "name a field of that shape as like" if rows else "return one result per row"
            raise ValueError(f"the function gave the shape {shape} for a batch of {wanted}: {fix}")
    left, flat = layout is not None and layout.side == "left", layout is not None and layout.flat
    for row, index in enumerate(batch.index.tolist()):
        if index >= 0:
            own = [sizes[row] for sizes in lengths]
            parts = [
                _cut(array[row], own, left, flat=True)
                if flat and len(shape) >= len(wanted)
                else _cut(array[row], own[: len(shape) - 1], left)
                for array, shape in zip(arrays, shapes, strict=True)
            ]
            yield index, (structure, parts)


def _cut(array: Array, lengths: Sequence[Array], left: bool, flat: bool = False) -> Any:
    """``array`` without padding. If it is ``flat``, its joined axis is parted into words again."""
    if not lengths:
        return array.copy() if isinstance(array, np.ndarray) else array
    if flat and len(lengths) == 2:
        sizes = _cut(lengths[1], lengths[:1], left)
        return np.split(_cut(array, [sizes.sum()], left), sizes.cumsum())[:-1]
    size = int(lengths[0])
    kept = range(len(array) - size, len(array)) if left else range(size)
    if len(lengths) == 1:
        return array[kept.start : kept.stop].copy()
    return [_cut(array[i], [inner[i] for inner in lengths[1:]], left, flat) for i in kept]
