"""Relative positions that enter attention as a bias on its scores."""

import bisect
import functools

import jax
import jax.numpy as jnp
import numpy as np

from text2array_jax._src.core.checks import check_bools
from text2array_jax._src.kernels.checks import ArrayLike, sequences, static_int
from text2array_jax._src.kernels.modes import any_mode


@any_mode("positions", heads=True)
def alibi(positions: ArrayLike, num_heads: int) -> jax.Array:
    """The ALiBi attention bias, ``-slope * |i - j|`` for positions ``i`` and ``j``.

    With ``n`` the largest power of two up to ``num_heads``, the slopes are ``2 ** (-8k / n)`` for
    ``k = 1, ..., n``, and for the heads that remain ``k = 1/2, 3/2, ...``. The bias hides nothing:
    use it with :func:`attention_mask`.

    Args:
        positions: Integers of shape ``[..., T]``.
        num_heads: The number of heads ``N``.

    Returns:
        float32 of shape ``[..., N, T, T]``.

    Examples:
        >>> print(t2a.alibi([[0, 1, 2]], 8)[0, 0])
        [[ 0.  -0.5 -1. ]
         [-0.5  0.  -0.5]
         [-1.  -0.5  0. ]]
    """
    num_heads = static_int("num_heads", num_heads, 1)
    n = 1 << (num_heads.bit_length() - 1)
    k = np.concatenate([np.arange(n) + 1, np.arange(num_heads - n) + 0.5])
    slopes = jnp.asarray(2 ** (-8 * k / n), jnp.float32)
    return slopes[:, None, None] * -abs(_key_minus_query(positions))[..., None, :, :]


@any_mode("positions")
def relative_buckets(
    positions: ArrayLike, *, bidirectional: bool, num_buckets: int = 32, max_distance: int = 128
) -> jax.Array:
    """T5's bucket for each pair of query and key, to index a learned table of biases.

    Each direction has ``n`` buckets. With ``e = n // 2``, a distance ``d < e`` is bucket ``d`` and
    a longer one is ``e + floor((n - e) * log(d / e) / log(max_distance / e))``, at most ``n - 1``.

    Args:
        positions: Integers of shape ``[..., T]``.
        bidirectional: If True, keys after the query take the second half of the buckets. If False,
            as in a decoder, they share bucket 0.
        num_buckets: The number of buckets in both directions together.
        max_distance: Distances from here on share the last bucket.

    Returns:
        int32 of shape ``[..., T, T]``, queries before keys. For a table of shape
        ``[num_buckets, N]``, the bias is ``jnp.moveaxis(table[buckets], -1, -3)``.

    Examples:
        >>> print(t2a.relative_buckets([0, 1, 200], bidirectional=True))
        [[ 0 17 31]
         [ 1  0 31]
         [15 15  0]]
    """
    check_bools(bidirectional=bidirectional)
    directions = 2 if bidirectional else 1
    count = static_int("num_buckets", num_buckets, 2 * directions) // directions
    max_distance = static_int("max_distance", max_distance, count // 2 + 1)
    ahead = _key_minus_query(positions)
    distances = abs(ahead) if bidirectional else jnp.maximum(-ahead, 0)
    starts = np.array(_bucket_starts(count, max_distance), np.int32)
    bucket_of = jnp.asarray(np.searchsorted(starts, np.arange(starts[-1] + 1), "right"), jnp.int32)
    buckets = bucket_of[jnp.minimum(distances, starts[-1])]
    return jnp.where(ahead > 0, buckets + count, buckets) if bidirectional else buckets


def _key_minus_query(positions: ArrayLike) -> jax.Array:
    """Key position minus query position, ``[..., T, T]``."""
    signed = jnp.asarray(sequences(jnp, "positions", positions), jnp.int32)
    return signed[..., None, :] - signed[..., :, None]


@functools.cache
def _bucket_starts(count: int, max_distance: int) -> tuple[int, ...]:
    """The shortest distance in each bucket but the first.

    Powers of integers stand in for the logarithms, whose rounding at a bucket's edge could differ
    from one device to the next.
    """
    exact = count // 2
    wide = count - exact
    edges = (max_distance**k * exact ** (wide - k) for k in range(wide))
    starts = (bisect.bisect_left(range(max_distance), e, key=lambda d: d**wide) for e in edges)
    return (*range(1, exact), *starts)
