"""Positional encodings that are added to features, or rotate them."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from text2array_jax._src.kernels.checks import ArrayLike, integers, spreads_over, static_int
from text2array_jax._src.kernels.frequencies import BASE, RopeFrequencies, plain_frequencies
from text2array_jax._src.kernels.modes import any_mode


@any_mode("positions")
def sinusoidal(positions: ArrayLike, dim: int, *, base: float = BASE) -> jax.Array:
    """Encode positions as sines and cosines.

    With ``a = position * base ** (-2i / dim)``, feature ``2i`` is ``sin(a)`` and feature
    ``2i + 1`` is ``cos(a)``.

    Args:
        positions: Numbers of any shape ``[...]``.
        dim: The number of features, which must be even.
        base: The longest wavelength is about ``2 pi * base``.

    Returns:
        float32 of shape ``[..., dim]``.

    Examples:
        >>> print(np.asarray(t2a.sinusoidal([0, 1], 4)).round(2))
        [[0.   1.   0.   1.  ]
         [0.84 0.54 0.01 1.  ]]
    """
    angles = _angles(positions, plain_frequencies(dim, base))
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1).reshape(*angles.shape[:-1], dim)


@any_mode("positions")
def learned_positions(table: ArrayLike, positions: ArrayLike) -> jax.Array:
    """Look up ``table[positions]``, without the clamping of JAX's indexing.

    Args:
        table: Floats of shape ``[L, D]``, one row per position.
        positions: Integers of any shape ``[...]``.

    Returns:
        Shape ``[..., D]``. A traced position outside the table, as under ``jit``, gives NaN.

    Raises:
        IndexError: A position that is not traced lies outside the table.

    Examples:
        >>> table = jnp.array([[0.5], [1.5]])
        >>> print(t2a.learned_positions(table, [1, 0]).ravel())
        [1.5 0.5]
        >>> print(jax.jit(t2a.learned_positions)(table, jnp.array([1, 2])).ravel())
        [1.5 nan]
    """
    table = jnp.asarray(table)
    if table.ndim != 2:
        raise ValueError(f"table must have shape [L, D], a row per position (got {table.shape})")
    if not jnp.issubdtype(table.dtype, jnp.floating):
        raise TypeError(f"table must hold floats (got {table.dtype}): convert it with astype")
    with jax.ensure_compile_time_eval():
        index = integers(np if isinstance(positions, np.ndarray) else jnp, "positions", positions)
        if index.size and not isinstance(index, jax.core.Tracer):
            low, high = int(index.min()), int(index.max())
            if low < 0 or high >= len(table):
                raise IndexError(
                    f"positions must be between 0 and {len(table) - 1}, the table's last row (got "
                    f"{low} to {high}): cap the field with max_len, or use a longer table"
                )
    index = jnp.asarray(index, jnp.int32)
    return table.at[jnp.where(index < 0, len(table), index)].get(mode="fill", fill_value=jnp.nan)


@any_mode("x")
def rope(
    x: ArrayLike,
    positions: ArrayLike,
    *,
    base: float = BASE,
    layout: Literal["half", "interleaved"] = "half",
    frequencies: RopeFrequencies | ArrayLike | None = None,
    seq_axis: int | None = None,
) -> jax.Array:
    """Rotate queries or keys, so that their dot products depend on relative position.

    Pair ``i`` of features, ``(u, v)``, becomes ``(u cos a - v sin a, u sin a + v cos a)``, where
    ``a = position * base ** (-2i / D)``. Angles are float32 whatever the dtype of ``x``.

    Args:
        x: ``[B, T, D]``, ``[T, D]`` or one vector ``[D]``; with ``seq_axis``, any shape that ends
            in ``D``, such as ``[B, T, N, D]`` or ``[B, N, T, D]``. ``D`` must be even.
        positions: ``[B, T]``, or ``[T]`` for all rows alike.
        base: The longest wavelength is about ``2 pi * base``.
        layout: ``"half"`` pairs feature ``i`` with ``i + D / 2``; ``"interleaved"`` pairs ``2i``
            with ``2i + 1``.
        frequencies: In place of ``base``: the result of :func:`linear_frequencies`,
            :func:`yarn_frequencies` or :func:`llama3_frequencies`, whose scale is applied too, or
            an array of shape ``[D / 2]``.
        seq_axis: The axis of ``x`` that is ``T``. Required from four axes on.

    Returns:
        The shape and dtype of ``x``; float32 if ``x`` holds integers.

    Notes:
        - ``"half"`` is the layout of Llama in transformers, and ``"interleaved"`` that of GPT-J.
        - ``seq_axis`` is 1 for ``[B, T, N, D]``, 2 for ``[B, N, T, D]``, and 0 for ``[T, N, D]``
          under ``vmap``.

    Examples:
        >>> print(np.asarray(t2a.rope([[1, 0, 0, 0]], [1])).round(2))
        [[0.54 0.   0.84 0.  ]]
        >>> q = jnp.ones((2, 5, 8, 16), jnp.bfloat16)
        >>> t2a.rope(q, jnp.arange(5), seq_axis=1).dtype
        dtype(bfloat16)
    """
    if layout not in ("half", "interleaved"):
        raise ValueError(f"layout must be 'half' or 'interleaved' (got {layout!r})")
    x = jnp.asarray(x)
    if x.ndim == 0 or x.shape[-1] % 2:
        raise ValueError(f"the last axis of x must be even, to form pairs (got shape {x.shape})")
    rates, scale = _scaling(x.shape[-1], base, frequencies)
    angles = _angles(_line_up(jnp.asarray(positions), x.shape, seq_axis), rates)
    cos, sin = jnp.cos(angles) * scale, jnp.sin(angles) * scale

    half = x.shape[-1] // 2
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    pair_axis, pair_shape = (-2, (2, half)) if layout == "half" else (-1, (half, 2))
    u, v = jnp.unstack(wide.reshape(x.shape[:-1] + pair_shape), axis=pair_axis)
    rotated = jnp.stack([u * cos - v * sin, u * sin + v * cos], axis=pair_axis).reshape(x.shape)
    return rotated.astype(x.dtype) if jnp.issubdtype(x.dtype, jnp.floating) else rotated


def _angles(positions: ArrayLike, frequencies: ArrayLike) -> jax.Array:
    positions = jnp.asarray(positions)
    if positions.dtype == bool:
        raise TypeError("positions must be numbers (got bools): pass segment_positions(mask)")
    return positions.astype(jnp.float32)[..., None] * jnp.asarray(frequencies, jnp.float32)


def _scaling(
    dim: int, base: float, given: RopeFrequencies | ArrayLike | None
) -> tuple[jax.Array, float | jax.Array]:
    if given is None:
        given = plain_frequencies(dim, base)
    elif base != BASE:
        raise ValueError("frequencies replaces base: pass base to the function that makes them")
    values, scale = given if isinstance(given, RopeFrequencies) else (given, 1.0)
    frequencies = jnp.asarray(values)
    if frequencies.shape != (dim // 2,):
        raise ValueError(
            f"frequencies must have shape ({dim // 2},), one per pair of features (got "
            f"{frequencies.shape}): make them with dim={dim}, or rotate a slice of x"
        )
    return frequencies, scale


def _line_up(positions: jax.Array, shape: tuple[int, ...], seq_axis: int | None) -> jax.Array:
    """Reshape ``positions`` to broadcast against ``shape[:-1]``: batch axes first, then ``T``."""
    rank = len(shape)
    if rank == 1 and positions.ndim == 0:
        return positions
    if seq_axis is None and rank > 3:
        raise ValueError(
            f"x has shape {shape}, so its sequence axis is ambiguous: pass seq_axis=1 for "
            "[B, T, N, D] or seq_axis=2 for [B, N, T, D]"
        )
    axis = -2 if seq_axis is None else static_int("seq_axis", seq_axis, -rank)
    axis += rank if axis < 0 else 0
    if not 0 <= axis < rank - 1:
        raise ValueError(
            f"x must have a sequence axis before its features (got shape {shape} and "
            f"seq_axis={seq_axis}): for a single vector, pass a single position"
        )
    batch = positions.shape[:-1]
    if positions.shape[-1:] != (shape[axis],) or not spreads_over(batch, shape[:axis]):
        raise ValueError(
            f"positions must have shape [T] or [B, T], where T = {shape[axis]} is axis {axis} of x "
            f"(got {positions.shape} for x of shape {shape}): check seq_axis"
        )
    return jnp.expand_dims(positions, [a for a in range(len(batch), rank - 1) if a != axis])
