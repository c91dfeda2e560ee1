"""Undoing the padding of a batch's results."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from text2array_jax._src.core.samples import Array
from text2array_jax._src.padding.arrays import Arrays


def per_sample(result: Any, batch: Arrays, like: str | None) -> Iterator[tuple[int, Any]]:
    """Each real row's index and its part of ``result``, cut to the lengths of ``like``.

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
    left = layout is not None and layout.side == "left"
    for row, index in enumerate(batch.index.tolist()):
        if index >= 0:
            own = [sizes[row] for sizes in lengths]
            parts = [
                _cut(a[row], own[: len(s) - 1], left) for a, s in zip(arrays, shapes, strict=True)
            ]
            yield index, jax.tree.unflatten(structure, parts)


def _cut(array: Array, lengths: Sequence[Array], left: bool) -> Any:
    if not lengths:
        return array.copy() if isinstance(array, np.ndarray) else array
    size = int(lengths[0])
    kept = range(len(array) - size, len(array)) if left else range(size)
    if len(lengths) == 1:
        return array[kept.start : kept.stop].copy()
    return [_cut(array[i], [inner[i] for inner in lengths[1:]], left) for i in kept]
