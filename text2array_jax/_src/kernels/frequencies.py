"""The frequencies of sinusoidal and rotary positions, and their long-context scalings.

They are computed on the host in float64 and rounded once to float32.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.export
import numpy as np
from numpy.typing import NDArray

from text2array_jax._src.kernels.checks import check_scalar, static_int

BASE = 10_000.0


class RopeFrequencies(NamedTuple):
    """A long-context scaling, for ``rope(frequencies=...)``. It is a pytree.

    Attributes:
        frequencies: ``[D / 2]``, the angle in radians by which each pair turns per position.
        scale: A factor on the rotated queries and keys, so its square on the attention scores.

    Example:
        >>> t2a.linear_frequencies(4, 2.0, base=100.0).frequencies.tolist()
        [0.5, 0.05...]
    """

    frequencies: NDArray[np.float32] | jax.Array
    scale: float | jax.Array = 1.0


jax.export.register_namedtuple_serialization(
    RopeFrequencies, serialized_name="text2array_jax.RopeFrequencies"
)


def plain_frequencies(dim: int, base: float) -> Any:
    """``base ** (-2i / dim)`` for each pair ``i``: a NumPy array, unless ``base`` is a JAX one."""
    if static_int("dim", dim, 2) % 2:
        raise ValueError(f"dim must be even, as features come in pairs (got {dim})")
    check_scalar("base", base, 1)
    return base ** (-np.arange(0, dim, 2) / dim)


def linear_frequencies(dim: int, factor: float, *, base: float = BASE) -> RopeFrequencies:
    """Position interpolation: divide every frequency ``base ** (-2i / dim)`` by ``factor``.

    Args:
        dim: The size ``D`` of one head.
        factor: How many times longer the context becomes.
        base: The model's rotary base.

    Returns:
        Frequencies of shape ``[D / 2]`` and a scale of 1, for :func:`rope`.

    Examples:
        >>> print(t2a.linear_frequencies(4, 2.0).frequencies)
        [0.5   0.005]
    """
    return RopeFrequencies(_slow_down(plain_frequencies(dim, base), factor, share=1.0))


def yarn_frequencies(
    dim: int,
    factor: float,
    *,
    original_length: int,
    base: float = BASE,
    beta_fast: float = 32.0,
    beta_slow: float = 1.0,
) -> RopeFrequencies:
    """YaRN: interpolate the slow pairs, keep the fast ones, and sharpen attention.

    Pair ``i`` gets ``f * (1 - s) + f / factor * s``. The share ``s`` rises linearly with ``i``,
    from 0 at the last pair that turns ``beta_fast`` times in ``original_length`` positions to 1 at
    the first that turns at most ``beta_slow`` times.

    Args:
        dim: The size ``D`` of one head.
        factor: How many times longer the context becomes.
        original_length: The context length before scaling.
        base: The model's rotary base.
        beta_fast: Pairs that turn more often than this are kept.
        beta_slow: Pairs that turn less often than this are interpolated in full.

    Returns:
        Frequencies of shape ``[D / 2]`` and the scale ``1 + ln(factor) / 10``, for :func:`rope`.

    Examples:
        >>> scaling = t2a.yarn_frequencies(64, 4.0, original_length=2048)
        >>> scaling.frequencies.shape, round(scaling.scale, 5)
        ((32,), 1.13863)
    """
    plain = plain_frequencies(dim, base)
    _check_band(original_length, "beta_slow", beta_slow, "beta_fast", beta_fast)

    def pair_that_turns(times: float) -> float:
        return dim / 2 * math.log(original_length / (math.tau * times), base)

    first = max(math.floor(pair_that_turns(beta_fast)), 0)
    last = min(math.ceil(pair_that_turns(beta_slow)), dim - 1)
    share = (np.arange(dim // 2) - first) / max(last - first, 1)
    return RopeFrequencies(_slow_down(plain, factor, share), 1 + math.log(factor) / 10)


def llama3_frequencies(
    dim: int,
    factor: float,
    *,
    original_length: int,
    base: float = BASE,
    low_freq_factor: float = 1.0,
    high_freq_factor: float = 4.0,
) -> RopeFrequencies:
    """Llama 3 scaling: interpolate the slow pairs and keep the fast ones.

    A pair of frequency ``f`` turns ``n = f * original_length / (2 pi)`` times in the original
    context. It gets ``f * (1 - s) + f / factor * s``, where ``s`` is
    ``(high_freq_factor - n) / (high_freq_factor - low_freq_factor)``, clipped to ``[0, 1]``.

    Args:
        dim: The size ``D`` of one head.
        factor: How many times longer the context becomes.
        original_length: The context length before scaling.
        base: The model's rotary base.
        low_freq_factor: Pairs that turn less often than this are interpolated in full.
        high_freq_factor: Pairs that turn more often than this are kept.

    Returns:
        Frequencies of shape ``[D / 2]`` and a scale of 1, for :func:`rope`.

    Examples:
        >>> print(t2a.llama3_frequencies(4, 8.0, original_length=512).frequencies)
        [1.      0.00125]
    """
    plain = plain_frequencies(dim, base)
    low, high = low_freq_factor, high_freq_factor
    _check_band(original_length, "low_freq_factor", low, "high_freq_factor", high)
    turns = plain * original_length / math.tau
    return RopeFrequencies(_slow_down(plain, factor, share=(high - turns) / (high - low)))


def _slow_down(plain: Any, factor: float, share: Any) -> NDArray[np.float32]:
    check_scalar("factor", factor, 1)
    share = np.clip(share, 0, 1)
    return np.asarray(plain * (1 - share) + plain / factor * share, np.float32)


def _check_band(length: int, low_name: str, low: float, high_name: str, high: float) -> None:
    static_int("original_length", length, 1)
    if not 0 < low < high:
        raise ValueError(f"{low_name} must be between 0 and {high_name}, {high} (got {low})")
