"""The segment kernels against loops over each segment."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

LENGTH, SIZE = 7, 4
VALUES = np.random.default_rng(0).normal(size=(2, LENGTH, 3)).astype(np.float32)
POOLS = {
    "max": lambda cells: cells.max(axis=0),
    "mean": lambda cells: cells.mean(axis=0),
    "sum": lambda cells: cells.sum(axis=0),
    "first": lambda cells: cells[0],
    "last": lambda cells: cells[-1],
}
pool = jax.jit(t2a.segment_pool, static_argnums=(2, 3))
windows = jax.jit(t2a.segment_windows, static_argnums=2)


@st.composite
def segment_rows(draw):
    """Rising ids that may skip some, with padding anywhere."""
    row = st.lists(
        st.tuples(st.integers(1, SIZE + 1), st.booleans()), min_size=LENGTH, max_size=LENGTH
    )
    return np.array(
        [[at * real for at, real in sorted(draw(row), key=lambda p: p[0])] for _ in range(2)]
    )


def poisoned(segments):
    return np.where(segments[..., None] == 0, np.nan, VALUES).astype(np.float32)


@given(segment_rows(), st.sampled_from(list(POOLS)))
def test_pooling_reduces_each_segment_and_never_reads_padding(segments, how):
    wanted = np.zeros((2, SIZE, 3), np.float32)
    for row, k in itertools.product(range(2), range(SIZE)):
        if (cells := VALUES[row][segments[row] == k + 1]).size:
            wanted[row, k] = POOLS[how](cells)
    np.testing.assert_allclose(pool(poisoned(segments), segments, SIZE, how), wanted, atol=1e-6)


@pytest.mark.parametrize("how", POOLS)
def test_empty_segments_and_padding_have_a_finite_gradient(how):
    segments = np.array([[1, 1, 3, 3, 3, 0, 0], [0] * 7])
    gradient = jax.jit(jax.grad(lambda x: (t2a.segment_pool(x, segments, SIZE, how) ** 2).sum()))
    found = np.asarray(gradient(poisoned(segments)))
    assert np.isfinite(found).all()
    assert found[segments > 0].any()
    assert not found[segments == 0].any()


def test_a_maximum_keeps_nan_and_infinity_and_shares_its_gradient_among_ties():
    values, segments = np.float32([np.nan, 1, -np.inf, np.inf, 2, 2]), np.array([1, 1, 2, 3, 4, 4])
    np.testing.assert_array_equal(pool(values, segments, 4, "max"), [np.nan, -np.inf, np.inf, 2])
    gradient = jax.jit(jax.grad(lambda x: t2a.segment_pool(x, segments, 4, "max")[3]))(values)
    assert gradient.tolist() == [0, 0, 0, 0, 0.5, 0.5]


def test_narrow_dtypes_add_up_without_loss():
    ones = np.ones(600, int)
    assert pool(jnp.ones(600, jnp.bfloat16), ones, 1, "mean").tolist() == [1]
    assert pool(np.ones(600, bool), ones, 1, "sum").tolist() == [600]
    assert pool(np.full(600, 100, np.int8), ones, 1, "mean").tolist() == [100]


def test_rows_without_cells_pool_to_zeros():
    assert (
        pool(np.zeros((2, 0, 3)), np.zeros((2, 0), int), 2, "last").tolist() == [[[0] * 3] * 2] * 2
    )


@given(segment_rows(), st.integers(1, 4))
def test_a_window_holds_the_neighbours_in_its_segment(segments, width):
    wanted = np.zeros((2, LENGTH, width, 3), np.float32)
    for row, t, j in itertools.product(range(2), range(LENGTH), range(width)):
        at = t + j - (width - 1) // 2
        if 0 <= at < LENGTH and segments[row, at] == segments[row, t] != 0:
            wanted[row, t, j] = VALUES[row, at]
    np.testing.assert_array_equal(windows(poisoned(segments), segments, width), wanted)


def test_windows_of_an_even_width_are_those_of_a_same_convolution():
    kernel = np.random.default_rng(1).normal(size=(4, 3, 2)).astype(np.float32)
    wanted = jax.lax.conv_general_dilated(
        VALUES, kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")
    )
    found = np.einsum("btwi,wio->bto", windows(VALUES, np.ones((2, LENGTH), int), 4), kernel)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def cell(carry, x):
    total = 0.5 * carry["total"] + x
    return {"total": total, "count": carry["count"] + 1}, (total, carry["count"])


INIT = {"total": np.ones(3, np.float32), "count": 0}
scan = jax.jit(functools.partial(t2a.segment_scan, cell, INIT), static_argnames="reverse")


@given(segment_rows(), st.booleans())
def test_a_scan_starts_again_in_each_segment(segments, reverse):
    totals, counts = np.zeros_like(VALUES), np.zeros_like(segments)
    for row, k in itertools.product(range(2), range(1, SIZE + 2)):
        carry = INIT
        for t in np.flatnonzero(segments[row] == k)[:: -1 if reverse else 1]:
            carry, (totals[row, t], counts[row, t]) = cell(carry, VALUES[row, t])
    found = scan(poisoned(segments), segments, reverse=reverse)
    np.testing.assert_allclose(found[0], totals, atol=1e-6)
    np.testing.assert_array_equal(found[1], counts)


def test_whole_segments_are_masked_at_each_rows_rate():
    segments = np.tile(np.repeat(np.arange(2001), 3), (3, 1))
    rate = np.array([[0.0], [0.3], [1.0]])
    mask = jax.jit(functools.partial(t2a.mask_tokens, mask_id=-1))
    ids, chosen = mask(jax.random.key(0), segments, segments != 7, rate=rate, segment_ids=segments)
    by_word = np.asarray(chosen).reshape(3, -1, 3)
    assert (by_word == by_word[..., :1]).all()
    assert not by_word[:, [0, 7]].any()
    np.testing.assert_allclose(by_word.mean(axis=(1, 2)), rate[:, 0], atol=0.03)
    np.testing.assert_array_equal(ids, np.where(chosen, -1, segments))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: t2a.segment_pool([1], [1], 1, "min"), ValueError, "how must be one of"),
        (lambda: t2a.segment_pool([1, 2], [1], 1, "max"), ValueError, "one entry for each cell"),
        (lambda: t2a.segment_windows([1], [1], 0), ValueError, "width must be at least 1"),
        (lambda: t2a.segment_scan(cell, INIT, VALUES, [1]), ValueError, "xs must have one entry"),
        (
            lambda: t2a.mask_tokens(jax.random.key(0), [[1]], [[1]], mask_id=0, rate=np.ones(1)),
            TypeError,
            r"rate\[:, None\]",
        ),
        (
            lambda: t2a.mask_tokens(jax.random.key(0), [1], [1], mask_id=0, rate=np.full(1, 2)),
            ValueError,
            "between 0 and 1",
        ),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
