"""Transforms give the same samples wherever a Dataset lives, and lose no value or count."""

import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.data.test_storage import saved

LEAVES = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.booleans(),
    st.text("aé字🙂", max_size=3),
]


@st.composite
def tables(draw):
    """A field `ids`, and others that are scalar or as long as it is, to any depth."""
    lengths = draw(st.lists(st.integers(0, 6), min_size=1, max_size=6))
    fields = {"ids": [list(range(length)) for length in [3, *lengths]]}
    for name in "abc":
        value, depth = draw(st.sampled_from(LEAVES)), draw(st.integers(0, 2))
        entry = st.lists(value, max_size=3) if depth == 2 else value
        fields[name] = [
            draw(st.lists(entry, min_size=len(ids), max_size=len(ids)) if depth else value)
            for ids in fields["ids"]
        ]
    return fields


def through_arrow(data):
    return t2a.Dataset.from_arrow(data.to_arrow())


def on_disk(data, folder, shard_values=7):
    return saved(data, tempfile.mkdtemp(dir=folder), shard_values)


def some_step(draw, done):
    """A transform that may follow those `done`, and its name."""
    seed, size = draw(st.integers(0, 3)), draw(st.integers(1, 5))
    part = draw(st.slices(8))
    options = {
        "strategy": draw(st.sampled_from(["best_fit", "concat"])),
        "overflow": draw(st.sampled_from(["split", "truncate", "truncate_left", "skip"])),
    }
    steps = {
        "slice": lambda data: data[part],
        "split": lambda data: data.split(0.6, seed=seed)[seed % 2],
        "mix": lambda data: t2a.mix([data, data[::-1]], [1, 2], size=2 * size, seed=seed),
        "pack": lambda data: t2a.pack(data, size, seed=seed, **options),
        "windows": lambda data: t2a.windows(data, size, 1 + seed % size),
    }
    spent = {"pack", "windows"} if "pack" in done else {"windows"} & set(done)
    name = draw(st.sampled_from([name for name in steps if name not in spent]))
    return name, steps[name]


def outcome(data):
    batch = t2a.collate(data, pad={"ids": t2a.Pad(max_len=2, overflow="truncate_left")})
    segments = batch.segment_ids("ids").tolist() if len(data) else None
    padded = {name: array.tolist() for name, array in batch.items()}
    return repr((list(data), padded, segments, data.stats().skipped, data.stats()["ids"]))


@settings(max_examples=settings.default.max_examples * 2 // 3)
@given(tables(), st.data())
def test_a_chain_gives_the_same_in_memory_from_disk_and_through_arrow(fields, drawn):
    memory, done = t2a.Dataset.from_arrays(fields), []
    with tempfile.TemporaryDirectory() as folder:
        others = [on_disk(memory, folder), through_arrow(memory), memory]
        for _ in range(drawn.draw(st.integers(1, 4))):
            name, step = some_step(drawn.draw, done)
            done.append(name)
            memory, others = step(memory), [step(data) for data in others]
            moves = [through_arrow, lambda data: on_disk(data, folder, 1000)]
            others[-1] = drawn.draw(st.sampled_from(moves))(others[-1])
            assert list(map(outcome, others)) == [outcome(memory)] * 3
            if not len(memory):
                break


def test_stored_strings_are_packed_whole(tmp_path):
    data = t2a.Dataset.from_arrays(ids=[[1, 2], [3]], lang=["english", "french"])
    for stored in (on_disk(data, tmp_path), through_arrow(data)):
        assert t2a.pack(stored, 4)[0]["lang"] == ["english", "french"]


def test_a_name_that_would_come_back_as_a_string_is_refused(tmp_path):
    data = t2a.Dataset.from_arrays({0: [1]})
    for store in (data.to_arrow, lambda: data.save(tmp_path)):
        with pytest.raises(TypeError, match=r"string as its name \(got 0\)"):
            store()


def test_skipped_samples_are_counted_once(tmp_path):
    schema = t2a.Schema(x=t2a.Text(vocab=["a", "b"], max_len=1, overflow="skip"))
    one, other = ([{"x": word}] * 4 + [{"x": "a a"}] * 3 for word in "ab")
    for data in (schema.encode(one), schema.encode(one, tmp_path / "encoded")):
        first, second = data.split(0.5)
        halves = [through_arrow(first), on_disk(second, tmp_path)]
        assert [half.stats().skipped for half in halves] == [3, 3]
        assert t2a.mix(halves, [1, 1]).stats().skipped == 3
        assert t2a.mix([data, schema.encode(other)], [1, 1]).stats().skipped == 6


def test_no_integer_is_rounded_between_parts():
    large = 2**53 + 1
    with pytest.raises(OverflowError, match=f"field 'x' holds {large}"):
        t2a.Dataset.from_samples([{"x": large}] * 16 + [{"x": 0.5}])
    parts = [t2a.Dataset.from_arrays(x=np.array([large], kind)) for kind in ("i8", "u8")]
    with pytest.raises(OverflowError, match=f"holds {large} in dataset 0"):
        t2a.mix(parts, [1, 1])
    assert t2a.Dataset.from_samples([{"x": 2**60}] * 16 + [{"x": 0.5}])[0] == {"x": 2**60}
