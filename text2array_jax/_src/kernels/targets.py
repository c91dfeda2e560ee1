"""Inputs, targets and averages for language-model losses."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from text2array_jax._src.kernels.checks import (
    ArrayLike,
    cells,
    same_shape,
    sequences,
    spreads_over,
    token_id,
)
from text2array_jax._src.kernels.modes import any_mode


@any_mode("ids")
def next_token_targets(
    ids: ArrayLike, segment_ids: ArrayLike, loss_mask: ArrayLike | None = None
) -> tuple[jax.Array, jax.Array]:
    """Give each token the next one as its target, never across segments.

    Where cells ``t`` and ``t + 1`` are in one segment, ``targets[t] = ids[t + 1]`` and
    ``weights[t] = loss_mask[t + 1]``. Elsewhere both are 0::

        ids          5 6 7 8 9 0
        segment_ids  1 1 2 2 2 0
        targets      6 0 8 9 0 0
        weights      1 0 1 1 0 0

    Args:
        ids: Integers of shape ``[..., T]``.
        segment_ids: The same shape, 0 on padding. A bool mask is one segment per row.
        loss_mask: The same shape: bools that mark, or numbers that weigh, the tokens to be
            predicted. It lines up with ``ids``, and is shifted here. The default is all.

    Returns:
        Targets in the dtype of ``ids`` and float32 weights, both ``[..., T]``.

    Examples:
        >>> print(*t2a.next_token_targets([5, 6, 7, 8, 9, 0], [1, 1, 2, 2, 2, 0]))
        [6 0 8 9 0 0] [1. 0. 1. 1. 0. 0.]
    """
    tokens = sequences(jnp, "ids", ids)
    segments = cells(jnp, "segment_ids", segment_ids, "ids", tokens.shape)
    weights = jnp.ones(tokens.shape, jnp.float32)
    if loss_mask is not None:
        weights = jnp.asarray(loss_mask, jnp.float32)
        same_shape("loss_mask", weights, "ids", tokens.shape)
    continues = _continues(segments)
    targets, weights = jnp.where(continues, tokens, 0), jnp.where(continues, weights, 0)
    return jnp.roll(targets, -1, axis=-1), jnp.roll(weights, -1, axis=-1)


@any_mode("ids")
def shift_right(ids: ArrayLike, segment_ids: ArrayLike, *, start_id: int | jax.Array) -> jax.Array:
    """Make a decoder's inputs from its targets, within each segment.

    Cell ``t`` gets ``ids[t - 1]`` if that is in its segment, and otherwise ``start_id``. Padding
    is unchanged::

        ids          5 6 7 8 9 0
        segment_ids  1 1 2 2 2 0
        result       3 5 3 7 8 0     start_id=3

    Args:
        ids: Integers of shape ``[..., T]``.
        segment_ids: The same shape, 0 on padding. A bool mask is one segment per row.
        start_id: The first input of every segment.

    Returns:
        The shape and dtype of ``ids``.

    Examples:
        >>> print(t2a.shift_right([5, 6, 7, 8, 9, 0], [1, 1, 2, 2, 2, 0], start_id=3))
        [3 5 3 7 8 0]
    """
    tokens: jax.Array = sequences(jnp, "ids", ids)
    segments = cells(jnp, "segment_ids", segment_ids, "ids", tokens.shape)
    start = token_id("start_id", start_id, tokens)
    shifted = jnp.where(_continues(segments), jnp.roll(tokens, 1, axis=-1), start)
    return jnp.where(segments != 0, shifted, tokens)


@any_mode()
def masked_mean(
    values: ArrayLike, mask: ArrayLike, axis: int | Sequence[int] | None = None
) -> jax.Array:
    """Average the values that count: ``sum(mask * values) / sum(mask)``.

    Where nothing counts, the mean and its gradient are 0. A NaN or infinity in a cell that does
    not count is ignored. Sums are taken in at least float32.

    Args:
        values: Numbers of any shape, such as ``[B, T]`` or ``[B, T, D]``.
        mask: Bools or weights over the *leading* axes of ``values``, such as ``[B, T]`` for
            ``[B, T, D]``. An axis of size 1 is repeated.
        axis: The axis or axes of ``values`` to average over. The default is all.

    Returns:
        The shape of ``values`` without ``axis``, in its dtype; float32 for integers and bools.

    Examples:
        >>> print(t2a.masked_mean([[1.0, 3.0, np.nan]], [[True, True, False]]))
        2.0
        >>> t2a.masked_mean(jnp.ones((2, 5, 8)), t2a.length_mask([5, 3], 5), axis=1).shape
        (2, 8)
    """
    values, mask = jnp.asarray(values), jnp.asarray(mask)
    if not spreads_over(mask.shape, values.shape):
        raise ValueError(
            f"mask must match the leading axes of values, {values.shape} (got {mask.shape}): "
            "give it an axis of size 1 for each leading axis that it lacks"
        )
    wide = jnp.promote_types(values.dtype, jnp.float32)
    weights = jnp.expand_dims(mask.astype(wide), range(mask.ndim, values.ndim))
    weights = weights * jnp.ones_like(values, wide)  # the shape and the sharding of values
    total = (jnp.where(weights != 0, values.astype(wide), 0) * weights).sum(axis)
    count = weights.sum(axis)
    mean = total / jnp.where(count != 0, count, 1)
    return mean.astype(values.dtype) if jnp.issubdtype(values.dtype, jnp.floating) else mean


def _continues(segments: jax.Array) -> jax.Array:
    """True on real cells that are in the same segment as the cell to their left."""
    has_left = jnp.arange(segments.shape[-1]) > 0
    return (segments != 0) & (segments == jnp.roll(segments, 1, axis=-1)) & has_left
