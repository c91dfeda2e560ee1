"""Random changes to token ids. None of them touches a cell outside ``eligible``."""

from typing import Any

import jax
import jax.numpy as jnp

from text2array_jax._src.kernels.checks import (
    ArrayLike,
    cells,
    check_scalar,
    integers,
    same_shape,
    sequences,
    spreads_over,
    static_int,
    token_id,
)
from text2array_jax._src.kernels.modes import any_mode


@any_mode("ids")
def mask_tokens(
    key: jax.Array,
    ids: ArrayLike,
    eligible: ArrayLike,
    *,
    mask_id: int | jax.Array,
    rate: float | jax.Array = 0.15,
    low: int | jax.Array | None = None,
    high: int | jax.Array | None = None,
    segment_ids: ArrayLike | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Hide tokens for a masked language model.

    Each eligible token is chosen with probability ``rate`` and becomes ``mask_id``. With ``low``
    and ``high`` the rule is BERT's: 80% of the chosen become ``mask_id``, 10% become a uniform id
    in ``[low, high)``, and 10% stay as they are.

    Args:
        key: A JAX random key.
        ids: Integers of any shape.
        eligible: Bools of the same shape: the cells that may be chosen.
        mask_id: The id of the mask token.
        rate: The probability of being chosen: a number, or an array that has as many axes as
            ``ids`` and broadcasts to them, such as ``[B, 1]``.
        low: The first random id, usually the first after the special tokens.
        high: One past the last random id, usually the size of the vocabulary.
        segment_ids: The same shape, to choose whole runs of one id along the last axis, such as
            the words of ``batch.segment_ids(name, inner=True)``. A run has the rate of its first
            cell, and segment 0 is never chosen.

    Returns:
        The new ids, and bools that mark the chosen cells for the loss; both shaped like ``ids``.

    Examples:
        >>> key = jax.random.key(0)
        >>> print(*t2a.mask_tokens(key, [2, 9, 3], [False, True, False], mask_id=4, rate=1.0))
        [2 4 3] [False  True False]
    """
    tokens: jax.Array = integers(jnp, "ids", ids)
    choice_key, fate_key, id_key = jax.random.split(key, 3)
    drawn = _draw(choice_key, rate, tokens.shape)
    allowed = cells(jnp, "eligible", eligible, "ids", tokens.shape) != 0
    chosen = allowed & (drawn if segment_ids is None else _whole_runs(drawn, segment_ids))
    hidden = token_id("mask_id", mask_id, tokens)
    if low is not None and high is not None:
        fate = jax.random.uniform(fate_key, tokens.shape, jnp.float32)
        unmasked = jnp.where(fate < 0.9, _random_ids(id_key, tokens, low, high), tokens)
        hidden = jnp.where(fate < 0.8, hidden, unmasked)
    elif low is not None or high is not None:
        raise ValueError(
            f"low and high go together (got low={low}, high={high}): pass both for the 80/10/10 "
            "rule, or neither to mask every chosen token"
        )
    return jnp.where(chosen, hidden, tokens), chosen


@any_mode("ids")
def replace_tokens(
    key: jax.Array,
    ids: ArrayLike,
    eligible: ArrayLike,
    *,
    rate: float | jax.Array,
    low: int | jax.Array,
    high: int | jax.Array,
) -> jax.Array:
    """Replace each eligible token, with probability ``rate``, by a uniform id in ``[low, high)``.

    The id drawn may be the one that was there. For word dropout, let the range hold only the id
    of the unknown token.

    Args:
        key: A JAX random key.
        ids: Integers of any shape.
        eligible: Bools of the same shape: the cells that may change.
        rate: The probability of being replaced.
        low: The first random id.
        high: One past the last random id.

    Returns:
        The shape and dtype of ``ids``.

    Examples:
        >>> key = jax.random.key(0)
        >>> print(t2a.replace_tokens(key, [7, 8, 0], [True, True, False], rate=1.0, low=1, high=2))
        [1 1 0]
    """
    tokens: jax.Array = integers(jnp, "ids", ids)
    choice_key, id_key = jax.random.split(key)
    drawn = _draw(choice_key, rate, tokens.shape)
    allowed = cells(jnp, "eligible", eligible, "ids", tokens.shape) != 0
    return jnp.where(allowed & drawn, _random_ids(id_key, tokens, low, high), tokens)


@any_mode("ids")
def shuffle_tokens(
    key: jax.Array,
    ids: ArrayLike,
    eligible: ArrayLike,
    *,
    window: int = 3,
    segment_ids: ArrayLike | None = None,
) -> jax.Array:
    """Shuffle the eligible tokens locally, moving none more than ``window`` places.

    The eligible tokens of each segment are sorted by ``t + u``, where ``t`` is the column and
    ``u`` is uniform in ``[0, window + 1)``. The order does not depend on ``ids``, so the same key
    moves an aligned field, such as tags, in step.

    Args:
        key: A JAX random key.
        ids: Integers of shape ``[..., T]``.
        eligible: Bools of the same shape: the cells that may trade places.
        window: The furthest a token moves, counting cells that are not eligible too.
        segment_ids: The same shape, for packed rows: no token leaves its segment, and segment 0
            stays still.

    Returns:
        The shape and dtype of ``ids``.

    Examples:
        >>> ids = jnp.array([2, 5, 6, 7, 8, 3])
        >>> shuffled = t2a.shuffle_tokens(jax.random.key(0), ids, ids > 3).tolist()
        >>> shuffled[0], sorted(shuffled[1:5]), shuffled[5]
        (2, [5, 6, 7, 8], 3)
    """
    tokens: jax.Array = sequences(jnp, "ids", ids)
    reach = static_int("window", window, 0) + 1.0
    pools = cells(jnp, "eligible", eligible, "ids", tokens.shape) != 0
    if segment_ids is not None:
        pools = pools * cells(jnp, "segment_ids", segment_ids, "ids", tokens.shape)
    noise = jax.random.uniform(key, tokens.shape, jnp.float32, maxval=reach) * (pools != 0)
    columns = jax.lax.broadcasted_iota(jnp.int32, tokens.shape, tokens.ndim - 1)
    # Tokens trade places within a pool: in their new order, they go back into its cells.
    *_, moved = jax.lax.sort((pools, columns + noise, tokens), num_keys=2)
    _, slots = jax.lax.sort((pools, columns))
    return jax.lax.sort((slots, moved))[1]


def _draw(key: jax.Array, rate: float | jax.Array, shape: tuple[int, ...]) -> jax.Array:
    _check_rate(rate, shape)
    return jax.random.uniform(key, shape, jnp.float32) < rate


def _whole_runs(drawn: jax.Array, segment_ids: ArrayLike) -> jax.Array:
    """Each run of one id is drawn if its first cell is. Segment 0 never is."""
    segments: jax.Array = sequences(jnp, "segment_ids", segment_ids, bools=True)
    same_shape("segment_ids", segments, "ids", drawn.shape)
    starts = jnp.arange(segments.shape[-1]) * (segments != jnp.roll(segments, 1, axis=-1))
    first = jax.lax.cummax(starts, axis=starts.ndim - 1)
    return (segments != 0) & jnp.take_along_axis(drawn, first, axis=-1)


def _check_rate(rate: Any, shape: tuple[int, ...]) -> None:
    sizes = getattr(rate, "shape", ())
    if not sizes:
        return check_scalar("rate", rate, 0, 1)
    if len(sizes) != len(shape) or not spreads_over(sizes, shape):
        raise TypeError(
            f"rate must be one number, or an array with the axes of the ids, {shape}, of which "
            f"any may be 1 (got the shape {sizes}): for one rate a row, pass rate[:, None]"
        )
    if not isinstance(rate, jax.core.Tracer) and not ((rate >= 0) & (rate <= 1)).all():
        raise ValueError(f"rate must be between 0 and 1 (got {rate.min()} to {rate.max()})")


def _random_ids(
    key: jax.Array, tokens: jax.Array, low: int | jax.Array, high: int | jax.Array
) -> jax.Array:
    token_id("low", low, tokens)
    if not isinstance(low, jax.core.Tracer) and not isinstance(high, jax.core.Tracer):
        token_id("high - 1", static_int("high", high, int(low) + 1) - 1, tokens)
    return jax.random.randint(key, tokens.shape, low, high).astype(tokens.dtype)
