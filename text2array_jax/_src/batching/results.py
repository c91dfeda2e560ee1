"""Undoing the padding of a batch's results."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from text2array_jax._src.batching.arrays import Arrays
from text2array_jax._src.core.samples import Array


def per_sample(result: Any, batch: Arrays, like: str | None) -> Iterator[tuple[int, Any]]:
    """Each real row's index and its part of ``result``, cut to the lengths of ``like``.

    ``batch`` is on the host. ``result`` is an array or a pytree of arrays.
    """
    leaves, structure = jax.tree.flatten(dict(result) if isinstance(result, Arrays) else result)
    arrays = [np.asarray(leaf) for leaf in leaves]
    layout = None if like is None else batch._layout(like)
    lengths = [batch._extras[at] for at in layout.lengths] if layout else []
    wanted = batch.index.shape if like is None else batch[like].shape
    depths = []
    for array in arrays:
        # The axes that it shares with the field: a result per word is cut like its characters.
        depth = sum(array.shape[:n] == wanted[:n] for n in range(1, len(wanted) + 1)) - 1
        if depth < min(len(wanted), max(array.ndim, 1), 2) - 1:
            fix = (
                "return one result per row" if depth < 0 else "name a field of that length as like"
            )
            raise ValueError(
                f"the function gave an array of shape {array.shape} for a batch of shape "
                f"{wanted[:2]}: {fix}"
            )
        depths.append(depth)
    left = layout is not None and layout.side == "left"
    for row, index in enumerate(batch.index.tolist()):
        if index >= 0:
            own = [sizes[row] for sizes in lengths]
            parts = [
                _cut(a[row], own[:depth], left) for a, depth in zip(arrays, depths, strict=True)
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
