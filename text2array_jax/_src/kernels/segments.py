"""Pooling, windows and scans that stay inside segments: the words of flat rows, or packed samples.

``segment_ids`` has shape ``[..., T]`` and is 0 on padding. Values have that shape, then any more.
"""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from text2array_jax._src.core.checks import check_bools
from text2array_jax._src.kernels.checks import ArrayLike, axis_size, sequences, static_int
from text2array_jax._src.kernels.modes import any_mode, split_like, varying_like

Pooling = Literal["max", "mean", "sum", "first", "last"]


def segment_pool(values: ArrayLike, segment_ids: ArrayLike, size: int, how: Pooling) -> jax.Array:
    """Reduce each segment to one entry.

    Entry ``k`` pools the cells of segment ``k + 1``, and is 0 if there are none::

        values       3 1 4 1 5 9
        segment_ids  1 1 3 3 3 0
        "max"        3 0 5

    Args:
        values: ``[..., T, ...]``.
        segment_ids: ``[..., T]``. Cells with 0, or with more than ``size``, count for nothing.
        size: How many segments a row has room for.
        how: ``"max"``, ``"mean"``, ``"sum"``, ``"first"`` or ``"last"``.

    Returns:
        ``[..., size, ...]``, in the dtype of ``values``. A mean is a float, and a sum of bools is
        a count.

    Examples:
        >>> print(t2a.segment_pool([[3, 1, 4, 1, 5, 9]], [[1, 1, 3, 3, 3, 0]], 3, "max"))
        [[3 0 5]]
    """
    if how not in get_args(Pooling):
        raise ValueError(f"how must be one of {get_args(Pooling)} (got {how!r})")
    segments = sequences(jnp, "segment_ids", segment_ids, bools=True).astype(jnp.int32)
    return _pool_rows(_per_cell("values", values, segments), segments, axis_size(size), how)


@any_mode("segments", length="size")
def _pool_rows(values: jax.Array, segments: jax.Array, size: int, how: str) -> jax.Array:
    """This takes JAX arrays, so that host data too gets Auto axes while a mesh is set."""
    pool = functools.partial(_pool_row, size=size, how=how)
    pooled: jax.Array = _by_row(pool, segments)(values, segments)
    return pooled


def _pool_row(values: jax.Array, segments: jax.Array, size: int, how: str) -> jax.Array:
    if values.shape[0] == 0 or size == 0:  # then there is nothing to look up
        return jnp.zeros((size, *values.shape[1:]), values.dtype)
    ids = segments - 1  # JAX leaves out what is not in range(size)
    if how == "max":
        return _largest(values, ids, size)
    counts = _like(jax.ops.segment_sum(jnp.ones_like(ids), ids, size), values)
    if how in ("sum", "mean"):  # narrow dtypes would overflow or lose their low digits
        is_float = jnp.issubdtype(values.dtype, jnp.inexact)
        wide = jnp.promote_types(values.dtype, jnp.float32 if is_float else jnp.int32)
        total = jax.ops.segment_sum(values.astype(wide), ids, size)
        total = total / jnp.maximum(counts, 1) if how == "mean" else total
        return total.astype(values.dtype) if is_float else total
    pick = jax.ops.segment_min if how == "first" else jax.ops.segment_max
    chosen = pick(jnp.arange(ids.shape[0]), ids, size)
    return _zeroed(values.take(chosen, axis=0, mode="clip"), counts > 0)


def _largest(values: jax.Array, ids: jax.Array, size: int) -> jax.Array:
    """The maximum of each segment, whose gradient the cells that reach it share equally.

    JAX's own gradient of ``segment_max`` is the same, but slower to compile and to run.
    """
    fixed = jax.lax.stop_gradient(values)
    top = jax.ops.segment_max(fixed, ids, size)
    reaches = ~(fixed < top.take(ids, axis=0, mode="clip"))  # so a NaN counts too
    ties = jax.ops.segment_sum(reaches.astype(jnp.int32), ids, size)
    if jnp.issubdtype(values.dtype, jnp.floating):
        moves = jax.ops.segment_sum(_zeroed(_tangent_only(values), reaches), ids, size)
        top += moves / jnp.maximum(ties, 1).astype(values.dtype)
    return _zeroed(top, ties > 0)


#: Zeros, with the derivative of the identity.
_tangent_only = jax.custom_jvp(lambda values: varying_like(jnp.zeros_like(values), values))
_tangent_only.defjvps(lambda tangent, *_: tangent)


@any_mode("segment_ids")
def segment_windows(values: ArrayLike, segment_ids: ArrayLike, width: int) -> jax.Array:
    """Give each cell its neighbours, as a ``SAME`` convolution over its segment alone sees them.

    Entry ``j`` of cell ``t`` is cell ``t + j - (width - 1) // 2`` if that is in the same segment,
    and else 0. So a linear layer over the windows is such a convolution.

    Args:
        values: ``[..., T, ...]``.
        segment_ids: ``[..., T]``, 0 on padding, whose windows are all 0.
        width: The cells in a window.

    Returns:
        ``[..., T, width, ...]``, in the dtype of ``values``.

    Examples:
        >>> print(t2a.segment_windows([5, 6, 7], [1, 1, 2], 3))
        [[0 5 6]
         [5 6 0]
         [0 7 0]]
    """
    segments = sequences(jnp, "segment_ids", segment_ids, bools=True)
    width, axis = static_int("width", width, 1), segments.ndim - 1

    def windows(array: jax.Array) -> jax.Array:
        margins = [(0, 0)] * array.ndim
        margins[axis] = (width - 1) // 2, width // 2
        padded, length = jnp.pad(array, margins), array.shape[axis]
        shifted = [jax.lax.slice_in_dim(padded, j, j + length, axis=axis) for j in range(width)]
        return jnp.stack(shifted, axis + 1)

    inside = (windows(segments) == segments[..., None]) & (segments != 0)[..., None]
    return _zeroed(windows(_per_cell("values", values, segments)), inside)


@any_mode()
def segment_scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any,
    segment_ids: ArrayLike,
    *,
    reverse: bool = False,
) -> Any:
    """Run ``jax.lax.scan`` along each row, starting from ``init`` again in each segment.

    ``f`` runs on zeros in the padding, so its gradient must be finite for them.

    Args:
        f: Takes the carry and one cell of ``xs``, with no batch axes, and gives the new carry and
            an output. An RNN cell is such a function.
        init: The carry at the start of a segment, with no batch axes.
        xs: An array of shape ``[..., T, ...]``, or a pytree of them. So a list is no array.
        segment_ids: ``[..., T]``, 0 on padding. There ``f`` is given zeros, and its results are
            dropped.
        reverse: Go from the end of each segment to its start.

    Returns:
        The outputs, each ``[..., T, ...]`` and 0 on padding.

    Examples:
        >>> add = lambda total, x: (total + x, total + x)
        >>> print(t2a.segment_scan(add, 0, jnp.array([[1, 2, 3, 4, 5]]), [[1, 1, 2, 2, 0]]))
        [[1 3 3 7 0]]
    """
    check_bools(reverse=reverse)
    segments = sequences(jnp, "segment_ids", segment_ids, bools=True).astype(jnp.int32)

    time = segments.ndim - 1

    def by_row(array: Any) -> jax.Array:
        """Explicit mesh axes stay so, for the parameters that ``f`` closes over."""
        return split_like(array, segments, time)

    def either(condition: jax.Array, one: Any, other: Any) -> Any:
        return jax.tree.map(lambda a, b: jnp.where(_like(condition, a), a, b), one, other)

    def step(state: Any, cell: Any) -> Any:
        (carry, current), (x, segment) = state, cell
        real = segment != 0
        x = jax.tree.map(lambda leaf: _zeroed(leaf, real), x)
        carry, output = _by_row(f, segments)(either(segment == current, carry, start), x)
        output = jax.tree.map(lambda leaf: _zeroed(jnp.asarray(leaf), real), output)
        return either(real, (jax.tree.map(by_row, carry), segment), state), output

    def for_each_row(leaf: Any) -> jax.Array:
        return by_row(jnp.broadcast_to(leaf, (*segments.shape[:time], *jnp.shape(leaf))))

    def time_first(leaf: Any) -> jax.Array:
        return jnp.moveaxis(by_row(_per_cell("xs", leaf, segments)), time, 0)

    def time_back(leaf: jax.Array) -> jax.Array:
        return split_like(jnp.moveaxis(leaf, 0, time), segments, time + 1)

    cells = jax.tree.map(time_first, (xs, segments))
    start, none = varying_like(jax.tree.map(for_each_row, (init, jnp.int32(0))), cells)
    return jax.tree.map(time_back, jax.lax.scan(step, (start, none), cells, reverse=reverse)[1])


def starts_at_in(xp: ModuleType, starts: Any, size: int) -> Any:
    """int32 ``[..., size]``: how many of each row's ``starts`` are at each cell.

    A start may be ``size``, and is then left out.
    """
    if xp is np:
        rows = math.prod(starts.shape[:-1])
        cells = starts + (size + 1) * np.arange(rows).reshape(*starts.shape[:-1], 1)
        counts = np.bincount(cells.ravel(), minlength=rows * (size + 1)).astype(np.int32)
        return counts.reshape(*starts.shape[:-1], size + 1)[..., :size]
    return _by_row(lambda row: jax.ops.segment_sum(jnp.ones_like(row), row, size), starts)(starts)


def _by_row(function: Callable[..., Any], segments: Any) -> Callable[..., Any]:
    """``function`` of one row, for arguments with the batch axes of ``segments``."""
    for _ in segments.shape[:-1]:
        function = jax.vmap(function)
    return function


def _per_cell(name: str, values: ArrayLike, segments: jax.Array) -> jax.Array:
    array = jnp.asarray(values)
    if array.shape[: segments.ndim] != segments.shape:
        raise ValueError(
            f"{name} must have one entry for each cell of {segments.shape} (got the shape "
            f"{array.shape}): take them and the segments from the same field"
        )
    return array


def _like(array: jax.Array, other: jax.Array) -> jax.Array:
    """``array`` with axes of size 1 at its end, up to the rank of ``other``."""
    return jnp.expand_dims(array, range(array.ndim, other.ndim))


def _zeroed(values: jax.Array, keep: jax.Array) -> jax.Array:
    return jnp.where(_like(keep, values), values, jnp.zeros((), values.dtype))
