import math
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import text2array_jax as t2a


def slow_bucket(offset, bidirectional, num_buckets, max_distance):
    count = num_buckets // 2 if bidirectional else num_buckets
    distance = abs(offset) if bidirectional else max(-offset, 0)
    exact, bucket = count // 2, distance
    if distance >= exact:
        growth = math.log(distance / exact) / math.log(max_distance / exact)
        bucket = min(exact + math.floor(growth * (count - exact) + 1e-9), count - 1)
    return bucket + (count if bidirectional and offset > 0 else 0)


@pytest.mark.parametrize(
    ("heads", "exponents"), [(1, [-8]), (4, [-2, -4, -6, -8]), (6, [-2, -4, -6, -8, -1, -3])]
)
def test_alibi_is_minus_slope_times_distance(heads, exponents):
    positions = np.array([[0, 1, 0, 1], [0, 0, 1, 200]], np.uint8)
    bias = np.asarray(jax.jit(partial(t2a.alibi, num_heads=heads))(positions))
    assert (bias.shape, bias.dtype) == ((2, heads, 4, 4), np.float32)
    for (b, n, i, j), value in np.ndenumerate(bias):
        distance = abs(int(positions[b, i]) - int(positions[b, j]))
        assert_allclose(value, -(2.0 ** exponents[n]) * distance)


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize(("buckets", "distance"), [(32, 128), (4, 3), (15, 100), (32, 17)])
def test_buckets_match_their_formula(bidirectional, buckets, distance):
    options = {"bidirectional": bidirectional, "num_buckets": buckets, "max_distance": distance}
    found = jax.jit(partial(t2a.relative_buckets, **options))(np.arange(301))
    expected = [slow_bucket(key - 150, **options) for key in range(301)]
    assert_array_equal(np.asarray(found)[150], np.int32(expected), strict=True)


@pytest.mark.parametrize(
    "kernel", [partial(t2a.alibi, num_heads=2), partial(t2a.relative_buckets, bidirectional=True)]
)
def test_jit_and_vmap_change_nothing(kernel):
    positions = np.array([[0, 1, 0, 1], [0, 0, 1, 200]])
    assert_array_equal(jax.jit(jax.vmap(kernel))(positions), kernel(positions.tolist()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: t2a.alibi([0], 0), "num_heads must be at least 1"),
        (lambda: t2a.alibi(5, 2), "one entry per token"),
        (lambda: t2a.relative_buckets([0], bidirectional=True, num_buckets=3), "at least 4"),
        (lambda: t2a.relative_buckets([0], bidirectional=False, max_distance=16), "at least 17"),
    ],
)
def test_errors_name_the_fault(call, message):
    with pytest.raises(ValueError, match=message):
        call()
