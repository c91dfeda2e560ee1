import cmath
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import text2array_jax as t2a

layouts = pytest.mark.parametrize("layout", ["half", "interleaved"])
POSITIONS = np.array([[0, 1, 0], [0, 0, 1], [5, 6, 7]])


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def slow_rope(x, positions, layout, base=10_000.0):
    """Multiply each pair, as a complex number, by a unit one."""
    out = np.zeros(x.shape)
    dim = x.shape[-1]
    for cell, position in np.ndenumerate(positions):
        for i in range(dim // 2):
            pair = [i, i + dim // 2] if layout == "half" else [2 * i, 2 * i + 1]
            z = complex(*x[cell][pair]) * cmath.exp(1j * position * base ** (-2 * i / dim))
            out[cell][pair] = z.real, z.imag
    return out


def test_sinusoidal_matches_its_formula():
    encoded = np.asarray(jax.jit(jax.vmap(partial(t2a.sinusoidal, dim=6, base=50.0)))(POSITIONS))
    assert (encoded.shape, encoded.dtype) == ((3, 3, 6), np.float32)
    for (b, t, d), value in np.ndenumerate(encoded):
        wave = math.cos if d % 2 else math.sin
        assert value == pytest.approx(wave(POSITIONS[b, t] / 50 ** (d // 2 * 2 / 6)), abs=1e-6)


def test_a_mask_is_not_taken_for_positions():
    with pytest.raises(TypeError, match="segment_positions"):
        t2a.sinusoidal([True, False], 2)


def test_learned_positions_are_rows_and_receive_gradients():
    table = normal(8, 2)
    assert_array_equal(t2a.learned_positions(table, POSITIONS), table[POSITIONS])
    gradient = jax.grad(lambda table: t2a.learned_positions(table, POSITIONS).sum())(table)
    assert_array_equal(gradient[:, 0], np.bincount(POSITIONS.ravel()))


@pytest.mark.parametrize("positions", [[0, 3], [-1], np.array([2**32])])
def test_known_positions_outside_the_table_raise_even_under_jit(positions):
    with pytest.raises(IndexError, match="between 0 and 2"):
        t2a.learned_positions(normal(3, 2), positions)
    with pytest.raises(IndexError, match="max_len"):
        jax.jit(lambda table: t2a.learned_positions(table, positions))(normal(3, 2))


def test_traced_positions_outside_the_table_give_nan():
    found = jax.jit(t2a.learned_positions)(normal(3, 2), np.array([-1, 0, 2, 3]))
    assert np.isnan(found).all(axis=1).tolist() == [True, False, False, True]


def test_rope_layouts_pair_different_features():
    cos, sin = math.cos(1), math.sin(1)
    assert_allclose(t2a.rope([1, 0, 0, 0], 1), [cos, 0, sin, 0], atol=1e-6)
    assert_allclose(t2a.rope([1, 0, 0, 0], 1, layout="interleaved"), [cos, sin, 0, 0], atol=1e-6)


@layouts
@pytest.mark.parametrize("seq_axis", [1, 2, -2, -3])
@pytest.mark.parametrize("positions", [POSITIONS, POSITIONS[2]], ids=["per row", "shared"])
def test_rope_finds_the_sequence_axis_when_all_axes_are_equal(layout, seq_axis, positions):
    x = normal(3, 3, 3, 6)
    per_cell = np.expand_dims(np.broadcast_to(positions, (3, 3)), 3 - seq_axis % 4)
    expected = slow_rope(x, np.broadcast_to(per_cell, (3, 3, 3)), layout, base=50.0)
    found = t2a.rope(x, positions, base=50.0, layout=layout, seq_axis=seq_axis)
    assert_allclose(found, expected, atol=1e-5)


@layouts
def test_rope_under_jit_vmap_and_grad(layout):
    x, rope = normal(3, 3, 6), partial(t2a.rope, layout=layout)
    assert_allclose(
        jax.jit(jax.vmap(rope))(x, POSITIONS), slow_rope(x, POSITIONS, layout), atol=1e-5
    )
    gradient = jax.jit(jax.grad(lambda v: (rope(v, POSITIONS) * x).sum()))(x)
    assert_allclose(gradient, slow_rope(x, -POSITIONS, layout), atol=1e-5)


def test_rope_takes_a_traced_base():
    x = normal(3, 3, 6)
    found = jax.jit(t2a.rope)(x, POSITIONS, base=50.0)
    assert_allclose(found, slow_rope(x, POSITIONS, "half", base=50.0), atol=1e-5)


def test_rope_in_bfloat16_loses_only_the_final_rounding():
    x, positions = normal(3, 64).astype(jnp.bfloat16), np.array([4095, 4096, 4097])
    found = jax.jit(t2a.rope)(x, positions)
    assert found.dtype == jnp.bfloat16
    expected = slow_rope(x.astype(np.float64), positions, "half")
    assert_allclose(np.asarray(found, np.float64), expected, rtol=2**-8, atol=5e-4)


def test_linear_scaling_divides_positions():
    x, scaling = normal(3, 3, 6), t2a.linear_frequencies(6, 4.0)
    assert_allclose(
        t2a.rope(x, POSITIONS, frequencies=scaling), slow_rope(x, POSITIONS / 4, "half"), atol=1e-5
    )


def test_rope_applies_the_scale_of_yarn_also_through_jit():
    x, scaling = normal(3, 3, 6), t2a.yarn_frequencies(6, 4.0, original_length=512)
    unscaled = t2a.rope(x, POSITIONS, frequencies=scaling.frequencies.tolist())
    scaled = jax.jit(t2a.rope)(x, POSITIONS, frequencies=scaling)
    assert_allclose(scaled, unscaled * 1.13863, atol=1e-5)


@pytest.mark.parametrize("scaling", [t2a.yarn_frequencies, t2a.llama3_frequencies])
def test_banded_scalings_keep_fast_pairs_and_divide_slow_ones(scaling):
    plain = t2a.linear_frequencies(64, 1.0).frequencies
    ratios = scaling(64, 4.0, original_length=2048).frequencies / plain
    assert (ratios[0], ratios[-1]) == (1, 0.25)
    assert (np.diff(ratios) <= 0).all()
    assert len(set(ratios)) > 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: t2a.sinusoidal([0], 5), "dim must be even"),
        (lambda: t2a.sinusoidal([0], 4, base=0), "base must be at least 1"),
        (lambda: t2a.learned_positions([0.0, 1.0], [0]), r"shape \[L, D\]"),
        (lambda: t2a.rope(normal(2, 3), [0, 1]), "must be even"),
        (lambda: t2a.rope(normal(2, 2, 2, 2), [0, 1]), "pass seq_axis=1"),
        (lambda: t2a.rope(normal(2, 2), [0, 1], seq_axis=1), "before its features"),
        (lambda: t2a.rope(normal(2, 2), [0, 1], layout="pairs"), "'half' or 'interleaved'"),
        (lambda: t2a.rope(normal(2, 3, 2), [0, 1]), "T = 3"),
        (lambda: t2a.rope(normal(3, 2), 0), "T = 3"),
        (lambda: t2a.rope(normal(3, 2), POSITIONS), "positions must have shape"),
        (lambda: t2a.rope(normal(2, 3, 2), POSITIONS), "positions must have shape"),
        (lambda: t2a.rope(normal(4), 0, frequencies=[1.0]), "dim=4"),
        (lambda: t2a.rope(normal(2), 0, frequencies=[1.0], base=5.0), "replaces base"),
        (lambda: t2a.linear_frequencies(4, 0.5), "factor must be at least 1"),
        (lambda: t2a.yarn_frequencies(4, 2, original_length=8, beta_slow=40), "beta_fast"),
        (lambda: t2a.llama3_frequencies(4, 2, original_length=0), "original_length"),
    ],
)
def test_errors_name_the_fault(call, message):
    with pytest.raises(ValueError, match=message):
        call()
