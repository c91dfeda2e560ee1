import itertools

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.plans import reference
from text2array_jax._src.plans import shapes


def cells(lengths, widths):
    return sum(min(width for width in widths if width >= length) for length in lengths)


@given(st.lists(st.integers(0, 14), min_size=1, max_size=25), st.integers(1, 5))
def test_one_axis_equals_brute_force(lengths, most):
    data = t2a.Dataset.from_arrays(x=[[0] * n for n in lengths])
    widths = [own["x"][1] for own in t2a.DataLoader(data, 1, bucket_by="x", max_shapes=most).shapes]
    others = [c for k in range(most) for c in itertools.combinations(set(lengths), k)]
    assert len(widths) <= most
    assert cells(lengths, widths) == min(cells(lengths, [*c, max(lengths)]) for c in others)


@given(st.lists(st.tuples(*[st.integers(0, 30)] * 3), min_size=1, max_size=40), st.integers(1, 6))
def test_boxes_hold_every_point_and_beat_one_box(rows, most):
    points, counts, inverse = shapes.histogram(list(np.array(rows).T), len(rows), ())
    assert points[inverse].tolist() == list(map(list, rows))
    cost = shapes.Cost(((0,), (0, 1), (2,)))
    boxes = shapes.choose(points, counts, cost, most)
    assert len(boxes) <= most
    assert shapes.holds(boxes, points).any(axis=1).all()
    total = cost.cells(boxes[shapes.smallest(boxes, points)]) @ counts
    assert total <= cost.cells(points.max(axis=0)) * len(rows)


def test_sizes_of_a_large_dataset_are_raised_only_a_little():
    axes = [np.arange(40_000) % 3001, np.arange(40_000) % 997]
    points, counts, inverse = shapes.histogram(axes, 40_000, ())
    raised, sizes = points[inverse], np.column_stack(axes)
    assert len(points) == len(counts) < 10_000
    assert ((sizes <= raised) & (raised <= sizes * 17 / 16)).all()


@st.composite
def problems(draw):
    """Points, their counts and a cost. Few sizes make ties, and large ones need wide integers."""
    axes, rng = draw(st.integers(2, 12)), np.random.default_rng(draw(st.integers(0, 99)))
    tops = draw(st.lists(st.sampled_from([1, 3, 20, 300, 70_000]), min_size=axes, max_size=axes))
    points = rng.integers(0, tops, (draw(st.integers(1, 120)), axes))
    fields = draw(st.lists(st.lists(st.integers(0, axes - 1), max_size=3).map(tuple), max_size=12))
    by = draw(st.lists(st.integers(0, axes - 1), unique=True))
    budget = draw(st.sampled_from([None, (2 * tops[0], 0)]))
    size = None if budget else draw(st.integers(1, 8))
    counts = rng.integers(1, draw(st.sampled_from([2, 9])), len(points))
    return points, counts, (tuple(fields), size, budget, tuple(by))


@given(problems(), st.integers(1, 8))
def test_boxes_are_those_of_plan_version_1(problem, most):
    points, counts, cost = problem
    assume((np.ptp(points, axis=0) > 0).sum() != 1)
    wanted = reference.choose(points, counts, reference.Cost(*cost), most)
    found = shapes.choose(points, counts, shapes.Cost(*cost), most)
    np.testing.assert_array_equal(found, wanted, strict=True)
