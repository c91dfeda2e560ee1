"""Padding masks, positions within segments and attention masks.

The ``*_in`` functions take the array namespace, ``numpy`` or ``jax.numpy``, so that host-side
code shares them without starting a JAX backend.
"""

from types import ModuleType
from typing import Any, Literal, cast

import jax
import jax.numpy as jnp
import numpy as np

from text2array_jax._src.core.checks import check_bools
from text2array_jax._src.kernels.checks import (
    ArrayLike,
    axis_size,
    cells,
    integers,
    sequences,
    static_int,
)
from text2array_jax._src.kernels.modes import any_mode


def length_mask(
    lengths: ArrayLike, size: int, *, side: Literal["right", "left"] = "right"
) -> jax.Array:
    """Mark the real cells of padded rows.

    Cell ``t`` is real if ``t < length``, or with left padding if ``t >= size - length``.

    Args:
        lengths: Integers of any shape ``[...]``.
        size: The padded length ``T``.
        side: Where the padding is.

    Returns:
        Bools of shape ``[..., T]``.

    Examples:
        >>> print(t2a.length_mask([2, 1], 3, side="left"))
        [[False  True  True]
         [False False  True]]
    """
    return cast(jax.Array, length_mask_in(jnp, lengths, size, side))


def causal_mask(size: int) -> jax.Array:
    """Let query ``i`` see key ``j`` if ``j <= i``.

    This knows nothing of padding or packing; :func:`attention_mask` does.

    Args:
        size: The sequence length ``T``.

    Returns:
        Bools of shape ``[T, T]``.

    Examples:
        >>> print(t2a.causal_mask(2))
        [[ True False]
         [ True  True]]
    """
    return jnp.tri(axis_size(size), dtype=bool)


def segment_positions(segment_ids: ArrayLike) -> jax.Array:
    """Count each token's position from the start of its segment.

    A position is the number of earlier tokens in the segment, and 0 on padding. Padding inside a
    segment, as between a padded prompt and its continuation, is not counted::

        segment_ids  1 1 2 2 2 0
        positions    0 1 0 1 2 0

    Args:
        segment_ids: ``[..., T]``, 0 on padding. A bool mask is one segment per row.

    Returns:
        int32 of shape ``[..., T]``.

    Examples:
        >>> print(t2a.segment_positions([[1, 1, 2, 2, 2, 0], [0, 0, 0, 1, 1, 1]]))
        [[0 1 0 1 2 0]
         [0 0 0 0 1 2]]
    """
    return cast(jax.Array, segment_positions_in(jnp, segment_ids))


def attention_mask(
    segment_ids: ArrayLike,
    key_segment_ids: ArrayLike | None = None,
    *,
    causal: bool = False,
    window: int | None = None,
    prefix: ArrayLike | None = None,
) -> jax.Array:
    """Say which keys each query may attend to.

    A real query ``i`` sees key ``j`` if both have the same segment id, and either ``prefix[j]`` is
    set or ``causal`` and ``window`` allow it. A query left with no key, such as padding, sees key
    0, which keeps every softmax and its gradient finite.

    ``causal`` and ``window`` need as many keys as queries. To decode with a cache, mask the whole
    sequence and slice out the new queries.

    Args:
        segment_ids: ``[..., T]``, 0 on padding. A bool mask is one segment per row.
        key_segment_ids: ``[..., S]``, for cross-attention. The default is ``segment_ids``.
        causal: Require ``j <= i``.
        window: Require ``|i - j| <= window``.
        prefix: Bools of shape ``[..., S]``: keys seen from their whole segment, such as the prompt
            of a prefix language model, or global tokens beside a window.

    Returns:
        Bools of shape ``[..., 1, T, S]``, True where attention is allowed. The axis of size 1
        stands for the heads, as ``jax.nn.dot_product_attention`` and Flax expect.

    Examples:
        >>> print(t2a.attention_mask([[1, 2, 2, 0]], causal=True)[0, 0].astype(int))
        [[1 0 0 0]
         [0 1 0 0]
         [0 1 1 0]
         [1 0 0 0]]
    """
    mask = attention_mask_in(
        jnp, segment_ids, key_segment_ids, causal=causal, window=window, prefix=prefix
    )
    return cast(jax.Array, mask)


@any_mode()
def length_mask_in(xp: ModuleType, lengths: ArrayLike, size: int, side: str) -> Any:
    """:func:`length_mask` in the array namespace ``xp``."""
    if side not in ("right", "left"):
        raise ValueError(f"side must be 'right' or 'left' (got {side!r})")
    columns = xp.arange(axis_size(size), dtype=xp.int32)
    limits = integers(xp, "lengths", lengths)[..., None]
    return (columns if side == "right" else columns[::-1]) < limits


@any_mode("segment_ids")
def segment_positions_in(xp: ModuleType, segment_ids: ArrayLike) -> Any:
    """:func:`segment_positions` in the array namespace ``xp``."""
    segments = sequences(xp, "segment_ids", segment_ids, bools=True)
    real = segments != 0
    columns = xp.arange(segments.shape[-1], dtype=xp.int32)
    last_real_id = xp.take_along_axis(segments, _running_max(xp, columns * real), axis=-1)
    starts = segments != xp.roll(last_real_id, 1, axis=-1)
    tokens_before = xp.cumsum(real, axis=-1, dtype=xp.int32) - real
    return (tokens_before - _running_max(xp, tokens_before * (starts & real))) * real


@any_mode("segment_ids", heads=True)
def attention_mask_in(
    xp: ModuleType,
    segment_ids: ArrayLike,
    key_segment_ids: ArrayLike | None = None,
    *,
    causal: bool = False,
    window: int | None = None,
    prefix: ArrayLike | None = None,
) -> Any:
    """:func:`attention_mask` in the array namespace ``xp``."""
    check_bools(causal=causal)
    queries = keys = sequences(xp, "segment_ids", segment_ids, bools=True)
    if key_segment_ids is not None:
        keys = sequences(xp, "key_segment_ids", key_segment_ids, bools=True)
    if keys.shape[:-1] != queries.shape[:-1]:
        raise ValueError(
            "segment_ids and key_segment_ids must differ in their last axis only (got shapes "
            f"{queries.shape} and {keys.shape}): take both from the same batch"
        )
    if (causal or window is not None) and keys.shape != queries.shape:
        raise ValueError(
            "causal and window compare columns, so need as many keys as queries (got "
            f"{keys.shape[-1]} and {queries.shape[-1]}): leave them out for cross-attention, or "
            "mask the whole sequence and slice out the queries"
        )

    i = xp.arange(queries.shape[-1], dtype=xp.int32)[:, None]
    j = xp.arange(keys.shape[-1], dtype=xp.int32)
    in_reach = j <= i if causal else True
    if window is not None:
        in_reach = in_reach & (abs(i - j) <= static_int("window", window, 0))
    if prefix is not None:
        always_seen = cells(xp, "prefix", prefix, "the keys", keys.shape) != 0
        in_reach = in_reach | always_seen[..., None, :]
    mask = (queries[..., None] == keys[..., None, :]) & (queries != 0)[..., None] & in_reach
    mask = mask | (~mask.any(axis=-1, keepdims=True) & (j == 0))
    return mask[..., None, :, :]


def _running_max(xp: ModuleType, values: Any) -> Any:
    if xp is np:
        return np.maximum.accumulate(values, axis=-1)
    return jax.lax.cummax(values, axis=values.ndim - 1)
