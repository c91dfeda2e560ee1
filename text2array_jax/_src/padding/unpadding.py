"""Undoing the padding of results that were computed from a batch."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from text2array_jax._src.core.samples import Array
from text2array_jax._src.padding.arrays import Arrays, Layout

#: The structure of a result, and its leaves: arrays, or nested lists of them.
Result: TypeAlias = tuple[Any, list[Any]]

_OTHER_SHAPE = (
    "name a field of that shape as like, or one for each output of a dict, as in "
    'like={"slots": "words"}; batch.pool turns results for subwords into results for words'
)


def per_row(result: Any, batch: Arrays, like: str | None) -> Iterator[tuple[int, Result]]:
    """Each real row's index, with the structure of ``result`` and that row of each of its leaves.

    ``batch`` is on the host. An array is cut on as many axes as both it and the field have, so
    what is cut never depends on sizes that happen to match. A list holds one entry per row.
    """
    tree = dict(result) if isinstance(result, Arrays) else result
    leaves, structure = jax.tree.flatten(tree, lambda node: isinstance(node, list))
    layout = None if like is None else batch._layout(like)
    lengths = [batch._extras[at] for at in layout.lengths] if layout else []
    wanted = batch[like].shape if like is not None else batch.index.shape
    arrays = [
        leaf if isinstance(leaf, list) and not lengths else np.asarray(leaf) for leaf in leaves
    ]
    shapes = [(len(array),) if isinstance(array, list) else array.shape for array in arrays]
    for shape in shapes:
        if not shape or shape[: len(wanted)] != wanted[: len(shape)]:
            rows = shape[:1] == wanted[:1]
            fix = _OTHER_SHAPE if rows else "return one result per row"
            raise ValueError(f"the function gave the shape {shape} for a batch of {wanted}: {fix}")
    left, flat = layout is not None and layout.side == "left", layout is not None and layout.flat
    for row, index in enumerate(batch.index.tolist()):
        if index >= 0:
            of_row = [sizes[row] for sizes in lengths]
            parts = [
                _cut(array[row], of_row, left, flat=True)
                if flat and len(shape) >= len(wanted)
                else _cut(array[row], of_row[: len(shape) - 1], left)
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


def places(batch: Arrays, name: str) -> Array:
    """``[B, T, 2]``: each entry's position in its padded row, and in its sample."""
    positions = batch.positions(name)
    return np.stack(np.broadcast_arrays(np.arange(positions.shape[1]), positions), axis=-1)


def with_words_as(batch: Arrays, name: str, other: str) -> Arrays:
    """``batch``, with a field ``name`` that has a 0 for each word of the field ``other``."""
    layout = batch._layout(other)
    shape, words = batch[other].shape, Layout(layout.lengths, layout.side)
    if layout.starts:
        starts, counts, side = layout.starts
        shape, words = batch._extras[starts].shape, Layout((*layout.lengths[:-1], counts), side)
    elif layout.flat:
        shape = batch._extras[layout.lengths[-1]].shape
        words = Layout(layout.lengths[:-1], words.side)
    extended = batch | {name: np.zeros(shape, np.int32)}
    extended._layouts = {**extended._layouts, name: words}
    return extended
