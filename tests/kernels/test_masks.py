from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import text2array_jax as t2a
from tests.kernels.strategies import flags, segment_rows
from text2array_jax._src.kernels.masks import (
    attention_mask_in,
    length_mask_in,
    segment_positions_in,
)

namespaces = pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])


def slow_attention_mask(queries, keys, causal=False, window=None, prefix=None):
    mask = np.zeros((len(queries), 1, queries.shape[1], keys.shape[1]), bool)
    for b, _, i, j in np.ndindex(mask.shape):
        near = (not causal or j <= i) and (window is None or abs(i - j) <= window)
        lifted = prefix is not None and prefix[b, j]
        mask[b, 0, i, j] = queries[b, i] == keys[b, j] != 0 and (near or lifted)
    for row in mask.reshape(-1, keys.shape[1]):
        row[0] |= not row.any()
    return mask


@namespaces
@pytest.mark.parametrize("side", ["right", "left"])
def test_length_mask_marks_the_real_cells_at_any_depth(xp, side):
    lengths = np.array([[0, 1, 4], [3, 9, 2]], np.uint8)
    mask = length_mask_in(xp, lengths, 4, side)
    assert mask.dtype == bool
    for index, length in np.ndenumerate(lengths):
        row = ([True] * length + [False] * 4)[:4]
        assert mask[index].tolist() == (row if side == "right" else row[::-1])


def test_causal_mask_is_the_mask_of_a_full_row():
    full = attention_mask_in(np, [1] * 5, causal=True)[0]
    assert_array_equal(t2a.causal_mask(5), full, strict=True)


@namespaces
@given(segments=segment_rows())
def test_positions_count_the_earlier_tokens_of_the_segment(xp, segments):
    expected = [
        [row[:t].count(segment) if segment else 0 for t, segment in enumerate(row)]
        for row in segments.tolist()
    ]
    assert_array_equal(segment_positions_in(xp, segments), np.int32(expected), strict=True)


@namespaces
@given(
    segments=segment_rows(),
    causal=st.booleans(),
    window=st.none() | st.integers(0, 4),
    prefix=st.none() | flags(),
)
def test_attention_mask_matches_its_definition(xp, segments, causal, window, prefix):
    options = {"causal": causal, "window": window, "prefix": prefix}
    expected = slow_attention_mask(segments, segments, **options)
    assert_array_equal(attention_mask_in(xp, segments, **options), expected, strict=True)


@namespaces
@given(queries=segment_rows(), keys=segment_rows(5))
def test_cross_attention_mask_matches_its_definition(xp, queries, keys):
    assert_array_equal(attention_mask_in(xp, queries, keys), slow_attention_mask(queries, keys))


def test_packed_samples_do_not_see_each_other():
    segments = np.array([[1, 1, 2, 2, 2, 0]])
    assert jax.jit(t2a.segment_positions)(segments).tolist() == [[0, 1, 0, 1, 2, 0]]
    mask = np.asarray(jax.jit(t2a.attention_mask)(segments))[0, 0]
    assert not mask[:2, 2:].any()
    assert not mask[2:5, :2].any()


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("heads", [3, 2], ids=["more heads than rows", "as many heads as rows"])
def test_attention_over_a_padded_batch_equals_each_sample_alone(side, causal, heads):
    real = np.asarray(t2a.length_mask([9, 4], 9, side=side))
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 9, heads, 4)).astype(np.float32)
    attend = jax.jit(jax.nn.dot_product_attention, static_argnames="is_causal")
    together = np.asarray(attend(q, k, v, mask=t2a.attention_mask(real, causal=causal)))
    for b, kept in enumerate(real):
        alone = attend(q[b, kept], k[b, kept], v[b, kept], is_causal=causal)
        assert_allclose(together[b, kept], alone, atol=1e-5)


def test_softmax_with_minus_infinity_stays_finite_on_a_left_padded_row():
    def loss(scores):
        mask = t2a.attention_mask([[0, 0, 1, 1], [0, 0, 0, 0]], causal=True)
        return (jax.nn.softmax(jnp.where(mask, scores, -jnp.inf)) ** 2).sum()

    value, gradient = jax.jit(jax.value_and_grad(loss))(np.arange(32.0).reshape(2, 1, 4, 4))
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    "kernel",
    [
        partial(t2a.length_mask, size=3, side="left"),
        t2a.segment_positions,
        partial(t2a.attention_mask, causal=True, window=1),
    ],
)
def test_jit_and_vmap_change_nothing(kernel):
    segments = np.array([[1, 1, 2, 2, 2, 3, 0, 0, 0], [0, 0, 0, 1, 1, 1, 1, 1, 1]])
    assert_array_equal(jax.jit(jax.vmap(kernel))(segments), kernel(segments.tolist()), strict=True)


@namespaces
def test_rows_without_cells_give_empty_results(xp):
    assert length_mask_in(xp, [0, 0], 0, "left").shape == (2, 0)
    assert segment_positions_in(xp, [[], []]).shape == (2, 0)
    assert attention_mask_in(xp, [[], []], causal=True).shape == (2, 1, 0, 0)
    assert attention_mask_in(xp, [[1], [1]], [[], []]).shape == (2, 1, 1, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: t2a.length_mask([1], 2, side="top"), ValueError, "'right' or 'left'"),
        (lambda: t2a.length_mask([1.5], 2), TypeError, "lengths must hold integers"),
        (lambda: jax.jit(t2a.length_mask)(1, 2), TypeError, "static_argnames"),
        (lambda: t2a.causal_mask(2.5), TypeError, "size must be an int"),
        (lambda: t2a.segment_positions(1), ValueError, "one entry per token"),
        (lambda: t2a.attention_mask([[1]], [[1], [1]]), ValueError, "last axis only"),
        (lambda: t2a.attention_mask([1], [1, 1], causal=True), ValueError, "as many keys"),
        (lambda: t2a.attention_mask([1], window=-1), ValueError, "window must be at least 0"),
        (lambda: t2a.attention_mask([[1, 1]], causal=True, prefix=[1]), ValueError, "prefix"),
    ],
)
def test_errors_name_the_fault(call, error, message):
    with pytest.raises(error, match=message):
        call()
