import collections
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests import reference, strategies


def pad(values, *args, **options):
    return t2a.collate([{"f": value} for value in values], *args, **options)


@given(strategies.samples(max_depth=4), st.integers(0, 2))
def test_unpadding_returns_the_input_and_masks_count_real_cells(samples, filler):
    batch = t2a.collate(samples, rows=len(samples) + filler)
    for name in samples[0]:
        values = [sample[name] for sample in samples]
        assert reference.unpad(batch, name) == values
        assert batch[name][batch.mask(name)].tolist() == reference.leaves(values)


@given(strategies.samples(), st.data())
def test_every_option_against_the_reference(samples, data):
    values = [sample["f0"] for sample in samples]
    depth = reference.depth_of(values) - 1
    options = data.draw(strategies.pads(depth))
    caps = [
        min(filter(None, own), default=None)
        for own in zip(options.max_len, options.length, strict=True)
    ]
    kept = [reference.cut(value, caps, options.overflow == "truncate_left") for value in values]
    shape = reference.longest(kept, depth)
    for axis, size in enumerate(shape):
        rounded = size + -size % (options.multiple_of[axis] or 1)
        shape[axis] = options.length[axis] or min(rounded, caps[axis] or rounded)
    left = options.side == "left"
    batch = pad(values, pad={"f": options})
    assert batch["f"].tolist() == [reference.pad(v, shape, options.value, left) for v in kept]
    assert reference.unpad(batch, "f", left) == kept


@pytest.mark.parametrize(
    ("values", "shape"), [([[1, 2], []], (2, 2)), ([[[1, 2]], []], (2, 1, 2)), ([[], []], (2, 0))]
)
def test_an_empty_list_fits_any_depth(values, shape):
    assert pad(values)["f"].shape == shape


def test_empty_lists_suit_any_options():
    assert pad([[], []], pad={"f": t2a.Pad(length=(3, 4))})["f"].shape == (2, 3, 4)
    assert pad([[], []], 0.5, rows=3)["f"].dtype == np.float64
    assert pad([np.zeros(0, np.float32), []])["f"].dtype == np.float32


def test_a_dataset_of_empty_lists_suits_given_shapes():
    data, options = t2a.Dataset.from_arrays(f=[[], []]), {"f": t2a.Pad(0.5)}
    batch = t2a.collate(data, pad=options, shapes=[{"f": (2, 1, 2)}])
    assert batch["f"].tolist() == [[[0.5, 0.5]], [[0.5, 0.5]]]


def test_a_dataset_column_keeps_its_rank_and_dtype():
    data = t2a.Dataset.from_arrays(f=[np.ones((1, 2), np.float32), []])
    for batch in (t2a.collate(data[1:]), t2a.collate([data[1]])):
        assert (batch["f"].shape, batch["f"].dtype) == ((1, 0, 0), np.float32)


def test_whole_missing_lists_are_padded():
    assert pad([[[1], [2]], [[3]]], -1)["f"].tolist() == [[[1], [2]], [[3], [-1]]]


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, jnp.bfloat16])
def test_arrays_keep_their_dtype(xp, dtype):
    array = pad([xp.ones((2, 3), dtype), xp.ones((1, 3), dtype)], 2)["f"]
    assert (array.shape, array.dtype) == ((2, 2, 3), dtype)
    assert array[1].tolist() == [[1, 1, 1], [2, 2, 2]]
    assert pad([xp.ones((), dtype), xp.ones((), dtype)])["f"].dtype == dtype


@pytest.mark.parametrize("values", [[[True], [False, True]], [[True], [False]]])
def test_bools_stay_bools(values):
    array = pad(values, -1)["f"]
    assert array.dtype == bool
    assert array.sum() == sum(map(sum, values))


@pytest.mark.parametrize("fill", [0.5, np.nan, np.int64(-1)])
def test_float_pads(fill):
    np.testing.assert_array_equal(
        pad([[0.25, 0.75], [0.5]], fill)["f"], [[0.25, 0.75], [0.5, fill]]
    )


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [(int, 0.5), (int, np.nan), (np.uint8, -1), (np.float16, 1e9), (int, "x"), (int, 2**70)],
)
def test_a_pad_that_the_dtype_cannot_hold(dtype, fill):
    with pytest.raises(ValueError, match=r"field 'f'.*cannot hold the pad value"):
        pad([np.ones(2, dtype), np.ones(1, dtype)], fill)


def test_the_order_of_pad_values():
    vocab = {"f": t2a.StringStore(["a", "<pad>"])}
    data = t2a.Dataset.from_samples([{"f": ["a", "a"]}, {"f": ["a"]}], vocab)
    assert t2a.collate(data)["f"][1, 1] == 1
    assert t2a.collate(list(data))["f"][1, 1] == 1
    assert t2a.collate(data, 0)["f"][1, 1] == 0
    assert t2a.collate(data, {"f": 7}, pad={"f": t2a.Pad(max_len=5)})["f"][1, 1] == 7
    assert t2a.collate(data, 7, pad={"f": t2a.Pad(8)})["f"][1, 1] == 8
    assert pad([[1, 2], [3]], collections.defaultdict(int, f=5))["f"][1, 1] == 5


def test_masks_come_from_lengths():
    assert pad([[5, 6, 2], [7, 2]], 2).mask("f").tolist() == [[1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([[1], [2**32 + 5]], {"device": True}),
        ([[1.0], [1e300]], {"device": True}),
        ([[1], [2**64]], {}),
        ([1, 2**63], {}),
        ([[0.5], [2**64]], {}),
        ([[0.5], [2**53 + 1]], {}),
        ([[1], [300]], {"pad": {"f": t2a.Pad(dtype="int8")}}),
    ],
)
def test_overflow(values, options):
    with pytest.raises(OverflowError, match="field 'f' of sample 1"):
        pad(values, **options)


@pytest.mark.parametrize(
    "values",
    [
        [1, None],
        [[1], None],
        [[1], [None]],
        [1, {1}],
        [[1], {1: 2}],
        [[1], (n for n in [1])],
        [[1], [1, "a"]],
        [["a"], ["a", 1]],
        [[1], 2],
        [2, [1]],
        ["a", ["a"]],
        [np.ones(1), np.ones((1, 1))],
    ],
)
def test_bad_values(values):
    with pytest.raises((TypeError, ValueError), match=r"field 'f'.*sample 1"):
        pad(values)


@pytest.mark.parametrize("value", [None, {1}, {1: 2}, object()])
def test_a_bad_first_value(value):
    with pytest.raises(TypeError, match="field 'f' of sample 0"):
        pad([value])


def test_strings_are_padded_and_stay_on_the_host():
    batch = pad([["a", "b"], np.array(["cc"])], -1, device=True)
    assert isinstance(batch["f"], np.ndarray)
    assert batch["f"].tolist() == [["a", "b"], ["cc", ""]]
    assert batch.mask("f").tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("samples", [[{"a": 1}, {"a": 1, "b": 2}], [{"a": 1, "b": 2}, {"a": 1}]])
@pytest.mark.parametrize(
    "build", [t2a.collate, lambda s: t2a.Dataset.from_samples([s[0]] * 16 + s[1:])]
)
def test_a_missing_field(samples, build):
    with pytest.raises(KeyError, match="some samples have no field 'b'"):
        build(samples)


@pytest.mark.parametrize("build", [t2a.collate, lambda samples: t2a.DataLoader(samples, 32)])
def test_a_huge_array_is_refused_before_it_is_made(build):
    samples = [{"f": [[1]]} for _ in range(32)]
    samples[7] = {"f": [[1] * 20_000] + [[1]] * 1999}
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"sample 7.*max_len.*max_bytes"):
        build(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
    assert t2a.collate(samples, pad={"f": t2a.Pad(max_len=(None, 3))})["f"].shape == (32, 2000, 3)


def test_other_ways_to_be_too_large():
    with pytest.raises(ValueError, match=r"sample 0.*max_len"):
        pad([[[0] * 10**5] * 10**5])
    with pytest.raises(ValueError, match=r"strings.*sample 1"):
        pad([["a"] * 100, ["b" * 100]], max_bytes=10_000)


@pytest.mark.parametrize(
    "fill", [lambda a: [a], lambda a: [1, a], lambda a: [a] * 1000, lambda a: [[], a, a]]
)
def test_a_list_that_contains_itself(fill):
    cycle = []
    cycle += fill(cycle)
    with pytest.raises(ValueError, match=r"field 'f' of sample 0 has nesting deeper"):
        pad([cycle])


def test_shared_lists_and_deep_nesting_are_fine():
    shared = [1, 2]
    assert pad([[shared, shared]])["f"].tolist() == [[[1, 2], [1, 2]]]
    deep = 1
    for _ in range(63):
        deep = [deep]
    assert pad([deep])["f"].ndim == 64
    with pytest.raises(ValueError, match="nesting deeper"):
        pad([[deep]])


def test_overflow_error_names_the_sample():
    with pytest.raises(ValueError, match="sample 1 has length 3 on axis 2"):
        pad([[[1]], [[1, 2, 3]]], pad={"f": t2a.Pad(length=(1, 2), overflow="error")})


@pytest.mark.parametrize("options", [{"pad": {"g": t2a.Pad()}}, {"pad_with": {"g": 1}}])
def test_options_for_an_unknown_field_warn(options):
    with pytest.warns(UserWarning, match="'g'") as seen:
        pad([[1]], **options)
    assert seen[0].filename == __file__


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: t2a.Pad(max_len=0), "max_len must be at least 1"),
        (lambda: t2a.Pad(length=2.5), "length must be an integer"),
        (lambda: t2a.Pad(dtype=str), "dtype must be a number"),
        (lambda: pad([["a"]], {"f": t2a.Pad("_")}), "cannot hold the pad value"),
        (lambda: pad([1]) | pad([1, 2]), "the same rows"),
        (lambda: t2a.Pad(side="top"), "side must be one of"),
        (lambda: pad([[1]], pad={"f": t2a.Pad(max_len=(1, 2))}), "1 ragged axis"),
        (lambda: pad([[1]], pad={"f": 0}), "must map field names to Pad"),
        (lambda: pad([[1], [2]], rows=1), "rows must be at least 2"),
        (lambda: pad([[1]], device="cpu"), "device must be"),
        (lambda: t2a.collate([(1, 2)]), "names="),
        (lambda: t2a.collate({"f": 1}), "put one sample in a list"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_devices_and_shardings():
    second = jax.devices()[1]
    assert pad([[1]], device=second)["f"].devices() == {second}
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data", None))
    batch = pad([[1], [2, 3], [4]], rows=4, device=sharding)
    assert {leaf.addressable_shards[0].data.shape[0] for leaf in jax.tree.leaves(batch)} == {2}
    with pytest.raises(ValueError, match="rows=4"):
        pad([[1], [2, 3], [4]], device=sharding)
