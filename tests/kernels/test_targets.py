from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import text2array_jax as t2a
from tests.kernels.strategies import LENGTH, SHAPE, flags, segment_rows

IDS = np.arange(10, 10 + np.prod(SHAPE), dtype=np.uint8).reshape(SHAPE)
mapped_targets = jax.jit(jax.vmap(t2a.next_token_targets))
mapped_shift = jax.jit(jax.vmap(partial(t2a.shift_right, start_id=3)))


def test_no_target_crosses_from_one_packed_sample_to_the_next():
    targets, weights = t2a.next_token_targets([[5, 6, 7, 8, 9, 0]], [[1, 1, 2, 2, 2, 0]])
    assert targets.tolist() == [[6, 0, 8, 9, 0, 0]]
    assert weights.tolist() == [[1, 0, 1, 1, 0, 0]]


def test_a_loss_mask_may_hold_weights():
    _, weights = t2a.next_token_targets([5, 6, 7], [True] * 3, [9, 0.5, 2])
    assert weights.tolist() == [0.5, 2, 0]


@given(segments=segment_rows(), loss_mask=flags())
def test_targets_match_their_definition(segments, loss_mask):
    targets, weights = np.zeros_like(IDS), np.zeros(SHAPE, np.float32)
    for b, t in np.ndindex(SHAPE):
        if t + 1 < LENGTH and segments[b, t] == segments[b, t + 1] != 0:
            targets[b, t], weights[b, t] = IDS[b, t + 1], loss_mask[b, t + 1]
    for kernel in t2a.next_token_targets, mapped_targets:
        found = kernel(IDS, segments, loss_mask)
        assert_array_equal(found[0], targets, strict=True)
        assert_array_equal(found[1], weights, strict=True)


@given(segments=segment_rows())
def test_shift_right_matches_its_definition(segments):
    expected = IDS.copy()
    for b, t in zip(*np.nonzero(segments), strict=True):
        expected[b, t] = IDS[b, t - 1] if t and segments[b, t - 1] == segments[b, t] else 3
    assert_array_equal(t2a.shift_right(IDS, segments, start_id=3), expected, strict=True)
    assert_array_equal(mapped_shift(IDS, segments), expected, strict=True)


@pytest.mark.parametrize("axis", [None, 1, -1, (0, 1)])
@given(mask=flags())
def test_masked_mean_lines_the_mask_up_from_the_left_when_axes_are_equal(axis, mask):
    values = np.random.default_rng(0).normal(size=(*SHAPE, LENGTH)).astype(np.float32)
    hidden = np.repeat(~mask[:, :, None], LENGTH, axis=2)
    expected = np.ma.filled(np.ma.array(values, mask=hidden).mean(axis), 0)
    values[hidden] = np.nan
    assert_allclose(t2a.masked_mean(values, mask, axis), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("mask", "mean", "gradient"),
    [
        ([False, False, False], 0, [0, 0, 0]),
        ([True, True, False], 3, [0.5, 0.5, 0]),
        ([0.125, 0.375, 0], 4, [0.25, 0.75, 0]),
    ],
)
def test_masked_mean_and_its_gradient_ignore_what_does_not_count(mask, mean, gradient):
    found = jax.jit(jax.value_and_grad(t2a.masked_mean))(np.array([1, 5, np.inf]), np.array(mask))
    assert (found[0], found[1].tolist()) == (mean, gradient)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_masked_mean_sums_narrow_floats_in_float32(dtype):
    mean = jax.jit(t2a.masked_mean)(np.full(100_000, 3, dtype), np.ones(100_000, bool))
    assert (mean, mean.dtype) == (3, dtype)


def test_masked_mean_of_bools_is_a_rate():
    hits, mask = np.array([[True, False, True]] * 2), np.array([[1, 1, 0], [1, 0, 0]])
    assert jax.vmap(t2a.masked_mean)(hits, mask).tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: t2a.next_token_targets([[1, 2]], [1, 1]), ValueError, "segment_ids must have"),
        (lambda: t2a.next_token_targets([1, 2], [1, 1], [1]), ValueError, "loss_mask must have"),
        (lambda: t2a.next_token_targets([1.0], [1]), TypeError, "ids must hold integers"),
        (lambda: t2a.shift_right(IDS, IDS, start_id=256), OverflowError, "does not fit uint8"),
        (lambda: t2a.shift_right(IDS, IDS, start_id=None), TypeError, "start_id"),
        (lambda: t2a.masked_mean(np.ones((2, 3)), [1, 1, 0]), ValueError, "leading axes"),
        (lambda: t2a.masked_mean([1.0], [[True]]), ValueError, "leading axes"),
    ],
)
def test_errors_name_the_fault(call, error, message):
    with pytest.raises(error, match=message):
        call()
