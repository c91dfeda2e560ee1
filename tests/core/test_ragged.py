import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import reference, strategies
from text2array_jax._src.core import seeds
from text2array_jax._src.core.nested import to_ragged
from text2array_jax._src.core.ragged import Ragged, ranges, row_of


@st.composite
def columns(draw):
    depth = draw(st.integers(1, 3))
    values = draw(st.lists(strategies.nested(strategies.ids, depth), min_size=1, max_size=6))
    return values, to_ragged(values, "f", str).deepened(depth).compact()


@given(columns(), st.data())
def test_take_and_concat(column, data):
    values, ragged = column
    rows = data.draw(st.lists(st.integers(0, len(values) - 1), max_size=8))
    taken = ragged.take(np.array(rows, int))
    assert taken.tolist() == [values[row] for row in rows]
    assert Ragged.concat([taken, ragged]).tolist() == taken.tolist() + values


@pytest.mark.parametrize("dtype", ["uint16", ">i4", object])
def test_long_rows_are_taken_like_short_ones(dtype):
    values = [[list(range(n, 2 * n))] * (n // 3) for n in (900, 0, 1200)]
    ragged = to_ragged(values, "f", str)
    ragged.values = ragged.values.astype(dtype)
    taken = ragged.take(np.array([2, 1, 0, 2]))
    assert taken.tolist() == [values[row] for row in (2, 1, 0, 2)]
    assert taken.dtype == dtype
    assert not np.shares_memory(ragged.take(np.array([0])).values, ragged.values)


@given(columns())
def test_measures(column):
    values, ragged = column
    assert ragged.extents().tolist() == [reference.longest([v], ragged.depth) for v in values]
    assert ragged.sizes().tolist() == [len(reference.leaves(v)) for v in values]
    owners = [row for row, v in enumerate(values) for _ in reference.leaves(v)]
    assert [row_of(ragged.offsets, at) for at in range(len(owners))] == owners


@pytest.mark.parametrize("least", [0, 1])
@pytest.mark.parametrize("count", [0, 5, 70_000])
def test_ranges(count, least):
    starts, lengths = np.random.default_rng(0).integers(least, 6, (2, count))
    wanted = [i for start, n in zip(starts, lengths, strict=True) for i in range(start, start + n)]
    assert ranges(starts, lengths).tolist() == wanted


@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 70_000])
def test_a_permutation_holds_each_index_once(count):
    assert np.array_equal(np.sort(seeds.permutation(count, 1, 2)), np.arange(count))


def test_permutations_are_uniform():
    firsts = np.bincount([seeds.permutation(5, 0, epoch)[0] for epoch in range(5000)])
    assert np.abs(firsts - 1000).max() < 100
