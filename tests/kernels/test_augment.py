from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import text2array_jax as t2a
from tests.kernels.strategies import LENGTH, SHAPE, flags, segment_rows

COLUMNS = np.broadcast_to(np.arange(LENGTH, dtype=np.int32), SHAPE)
ELIGIBLE = np.arange(500) % 5 > 0
shuffle = jax.jit(t2a.shuffle_tokens, static_argnames="window")


def key(seed=0):
    return jax.random.key(seed)


def over_many_keys(kernel, **options):
    """Run ``kernel`` on 200 rows of the id 7, under jit and vmap with its options traced."""

    @jax.jit
    def run(keys, options):
        ids = np.full(500, 7, np.uint8)
        return jax.vmap(lambda key: kernel(key, ids, ELIGIBLE, **options))(keys)

    return jax.device_get(run(jax.random.split(key(), 200), options))


def test_at_rate_one_exactly_the_eligible_token_is_masked():
    eligible = [False, True, False, False, False]
    ids, chosen = jax.jit(partial(t2a.mask_tokens, mask_id=4, rate=1))(
        key(), [2, 9, 3, 0, 0], eligible
    )
    assert (ids.tolist(), chosen.tolist()) == ([2, 4, 3, 0, 0], eligible)


def test_masking_follows_the_80_10_10_rule():
    ids, chosen = over_many_keys(t2a.mask_tokens, mask_id=4, low=250, high=256)
    assert ids.dtype == np.uint8
    assert not chosen[:, ~ELIGIBLE].any()
    assert (ids[~chosen] == 7).all()
    assert chosen[:, ELIGIBLE].mean() == pytest.approx(0.15, abs=0.005)
    fates = ids[chosen]
    shares = [(fates == 4).mean(), (fates >= 250).mean(), (fates == 7).mean()]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.012)
    assert set(fates.tolist()) == {4, 7, *range(250, 256)}


def test_replacing_hits_its_rate_and_draws_evenly():
    ids = over_many_keys(t2a.replace_tokens, rate=0.3, low=10, high=13)
    assert (ids[:, ~ELIGIBLE] == 7).all()
    shares = [(ids[:, ELIGIBLE] == value).mean() for value in (7, 10, 11, 12)]
    assert shares == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.005)


@pytest.mark.parametrize("window", [0, 2])
@given(seed=st.integers(0, 1000), fixed=flags(), segments=segment_rows())
def test_shuffling_keeps_tokens_near_and_in_their_segment(window, seed, fixed, segments):
    origins = np.asarray(shuffle(key(seed), COLUMNS, ~fixed, window=window, segment_ids=segments))
    assert_array_equal(np.sort(origins), COLUMNS, strict=True)
    assert abs(origins - COLUMNS).max() <= window
    assert_array_equal(np.take_along_axis(segments, origins, axis=1), segments)
    still = fixed | (segments == 0)
    assert_array_equal(origins[still], COLUMNS[still])


def test_shuffling_under_jit_and_vmap_uses_its_key_and_its_whole_window():
    columns = np.arange(500)
    run = jax.jit(jax.vmap(partial(t2a.shuffle_tokens, ids=columns, eligible=ELIGIBLE)))
    origins = np.asarray(run(jax.random.split(key(), 50)))
    assert len(np.unique(origins, axis=0)) == 50
    assert (np.sort(origins) == columns).all()
    assert (origins == columns)[:, ~ELIGIBLE].all()
    assert set((origins - columns).ravel().tolist()) == set(range(-3, 4))


def test_rows_without_cells_pass_through():
    assert shuffle(key(), np.zeros((2, 0), int), np.zeros((2, 0), bool)).shape == (2, 0)


@pytest.mark.parametrize(
    ("kernel", "options", "error", "message"),
    [
        (t2a.mask_tokens, {"mask_id": 1, "low": 2}, ValueError, "low and high go together"),
        (t2a.mask_tokens, {"mask_id": 1, "high": 2}, ValueError, "low and high go together"),
        (t2a.mask_tokens, {"mask_id": 1, "rate": 15}, ValueError, "between 0 and 1"),
        (t2a.mask_tokens, {"mask_id": 1, "rate": np.ones(5)}, TypeError, "one number"),
        (t2a.mask_tokens, {"mask_id": 256}, OverflowError, "widen the ids"),
        (t2a.replace_tokens, {"rate": 1, "low": 5, "high": 5}, ValueError, "high must be at least"),
        (t2a.replace_tokens, {"rate": 1, "low": 5, "high": 257}, OverflowError, "widen the ids"),
        (t2a.shuffle_tokens, {"window": -1}, ValueError, "window must be at least 0"),
        (t2a.shuffle_tokens, {"segment_ids": [1]}, ValueError, "segment_ids must have the shape"),
    ],
)
def test_errors_name_the_fault(kernel, options, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(partial(kernel, **options), key(), np.uint8([5, 6]), [True, True])
