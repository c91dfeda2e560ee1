"""Joining, selecting and adding fields, and splitting by class."""

import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.integrations.support import assert_same_batch, assert_same_data

SAMPLES = [{"text": " ".join("abcdefg"[: 1 + i * 3 % 7]), "label": "xyz"[i % 3]} for i in range(12)]
TEXT = t2a.Text("text", eos="</s>", max_len=6, side="left")
SCHEMA = t2a.Schema(ids=TEXT, label=t2a.Label()).fit(SAMPLES)
DATA = SCHEMA.encode(SAMPLES)


@pytest.fixture(params=["memory", "view", "disk", "arrow", "pickled", "packed"])
def data(request, tmp_path):
    return {
        "memory": lambda: DATA,
        "view": lambda: DATA[::-1],
        "disk": lambda: SCHEMA.encode(SAMPLES, tmp_path / "encoded"),
        "arrow": lambda: t2a.Dataset.from_arrow(DATA.to_arrow()),
        "pickled": lambda: pickle.loads(pickle.dumps(DATA)),
        "packed": lambda: t2a.pack(DATA, 13),
    }[request.param]()


def test_joining_the_parts_gives_the_whole(data, tmp_path):
    joined = t2a.concatenate(iter([data[:1], data[:0], data[1:]]))
    assert_same_data(joined, data)
    joined.save(tmp_path / "joined")
    assert_same_data(t2a.Dataset.load(tmp_path / "joined"), data)


def test_a_column_holds_each_sample_s_value(data):
    for name in data.fields:
        assert [value.tolist() for value in data.column(name)] == [row[name] for row in data]
    assert data.column("ids")[0].dtype == np.int32
    with pytest.raises(ValueError, match="read-only"):
        data.column("ids")[0][0] = 1


def test_columns_of_scalars_strings_and_nested_lists():
    data = t2a.Dataset.from_arrays(n=[1.5, 2], s=["a", "bc"], deep=[[[1], [2, 3]], []])
    np.testing.assert_array_equal(data.column("n"), np.array([1.5, 2]), strict=True)
    assert data[::-1].column("s").tolist() == ["bc", "a"]
    assert [[w.tolist() for w in row] for row in data.column("deep")] == [[[1], [2, 3]], []]
    assert (data[:0].column("n").shape, data[:0].column("deep")) == ((0,), [])


def test_a_selected_field_is_padded_as_before(data):
    whole, part = t2a.collate(data), t2a.collate(data.select("ids"))
    assert list(part) == ["ids"]
    np.testing.assert_array_equal(part["ids"], whole["ids"])
    np.testing.assert_array_equal(part.segment_ids("ids"), whole.segment_ids("ids"))
    assert data.select("label", "ids").fields == ("label", "ids")
    assert data.select("ids").stats()["ids"] == data.stats()["ids"]


def test_a_new_field_lines_up_with_one_that_is_as_long(data, tmp_path):
    more = data.with_fields(half=[ids / 2 for ids in data.column("ids")], n=range(len(data)))
    more.save(tmp_path / "more")
    for own in (more, t2a.Dataset.load(tmp_path / "more")):
        for batch in (t2a.collate(own[1:3]), t2a.DataLoader(own, 3, device=False).peek()):
            np.testing.assert_array_equal(2 * batch["half"], batch["ids"] * batch.mask("ids"))
            np.testing.assert_array_equal(batch.segment_ids("half"), batch.segment_ids("ids"))
    assert more.column("n").tolist() == list(range(len(data)))
    assert_same_data(more.select(*data.fields), data)


def test_a_field_added_to_packed_rows_can_be_unpacked():
    rows = t2a.pack(DATA, 13)
    added = rows.with_fields(half=[ids / 2 for ids in rows.column("ids")]).select("half")
    loader = t2a.DataLoader(added, 2, device=False)
    found = loader.collect(lambda batch: 2 * batch["half"], like="half", unpack=True)
    assert [own.tolist() for own in found] == [sample["ids"] for sample in DATA]


def test_a_replaced_field_keeps_its_padding_and_vocabulary(data):
    same = data.with_fields(ids=[ids.tolist() for ids in data.column("ids")])
    assert_same_data(same, data)
    assert len(t2a.concatenate([same, data])) == 2 * len(data)


def test_a_dataset_brings_its_field_s_padding(data):
    renamed = data.with_fields(other=data.select("ids")).select("other")
    assert_same_batch(
        t2a.collate(renamed.with_fields(ids=renamed).select("ids")), t2a.collate(data.select("ids"))
    )


def test_an_edit_that_ends_an_alignment_changes_no_other_field():
    samples = [{"words": ["a", "b"], "tags": ["X", "Y"]}, {"words": ["c"], "tags": ["X"]}]
    schema = t2a.Schema(words=t2a.Text(), tags=t2a.Label(aligned_with="words")).fit(samples)
    data = schema.encode(samples)
    for edited in (
        data.with_fields(words=[[2], [3, 4, 2]]),
        data.with_fields(words=schema.encode(samples[::-1]).select("words")),
    ):
        batch = t2a.collate(edited)
        for name in data.fields:
            rows = [row[keep].tolist() for row, keep in zip(batch[name], batch.mask(name))]  # noqa: B905
            assert rows == [sample[name] for sample in edited]
        assert list(edited.select("tags")) == list(data.select("tags"))


def test_values_of_another_kind_are_a_new_field():
    flags = DATA.with_fields(label=DATA.column("label") == 1)
    assert flags.stats()["label"].most_common == [(False, 8), (True, 4)]


def test_no_existing_value_is_copied():
    ids = np.zeros((100, 100_000), np.int32)
    ids.flags.writeable = False
    data = t2a.Dataset.from_arrays(ids=ids, n=range(100))
    tracemalloc.start()
    try:
        edited = data.with_fields(m=range(100)).select("ids", "m")
        joined = t2a.concatenate([edited, edited[::2]]).with_fields(k=range(150))
        parts = joined.split(0.5, stratify="m")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < ids.nbytes / 100
    assert sum(map(len, parts)) == 150
    assert np.shares_memory(edited.column("ids")[7], ids)


OTHER = t2a.Schema(ids=TEXT, label=t2a.Label()).fit([{"text": "q", "label": c} for c in "xyz"])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: t2a.concatenate([DATA, OTHER.encode(SAMPLES)]), ValueError, "'ids' has another"),
        (lambda: t2a.concatenate([DATA, DATA.select("ids")]), ValueError, "dataset 1 has the"),
        (lambda: t2a.concatenate([DATA, t2a.pack(DATA, 9)]), ValueError, "'ids' is packed in"),
        (lambda: t2a.concatenate([]), ValueError, "at least one"),
        (lambda: t2a.concatenate(DATA), TypeError, "put it in a list"),
        (lambda: DATA.column("id"), KeyError, "did you mean 'ids'"),
        (lambda: DATA.select("labels"), KeyError, "did you mean 'label'"),
        (lambda: DATA.select(), TypeError, "takes field names"),
        (lambda: DATA.select([0, 1]), TypeError, "index the Dataset"),
        (lambda: DATA.with_fields(w=[1]), ValueError, "'w' has 1 values, but the Dataset has 12"),
        (lambda: DATA.with_fields(w=1), TypeError, "'w' must have one value per sample"),
        (lambda: DATA.with_fields(w=DATA), ValueError, "select.. one of them"),
        (lambda: t2a.pack(DATA, 99).with_fields(ids=[[1]]), ValueError, "'ids' is packed"),
        (lambda: DATA.split(0.5, stratify="ids"), ValueError, "'ids' holds several values"),
        (lambda: DATA.split(0.5, stratify=[1]), ValueError, "each of the 12 samples"),
    ],
)
def test_bad_input_names_the_fix(call, error, words):
    with pytest.raises(error, match=words):
        call()


@given(st.lists(st.sampled_from("aaaabbcde"), max_size=40), st.floats(0, 1), st.integers(0, 9))
def test_each_class_is_split_by_the_fraction(labels, fraction, seed):
    data = t2a.Dataset.from_arrays(label=labels, n=range(len(labels)))
    first, rest = data.split(fraction, seed=seed, stratify="label")
    assert len(first) == round(fraction * len(labels))
    numbers = [part.column("n").tolist() for part in (first, rest)]
    assert numbers[1] == [n for n in range(len(labels)) if n not in numbers[0]]
    found = Counter(first.column("label"))
    assert all(abs(found[c] - fraction * n) < 1 + 1e-9 for c, n in Counter(labels).items())
    assert list(data.split(fraction, seed=seed, stratify=labels)[0]) == list(first)


def test_the_seed_chooses_the_samples_and_which_class_rounds_up():
    data = t2a.Dataset.from_arrays(label=[0, 0, 0, 1, 1, 1])
    parts = [data.split(0.5, seed=seed, stratify="label")[0] for seed in range(20)]
    assert {int(part.column("label").sum()) for part in parts} == {1, 2}
    assert {int(at) for part in parts for at in part.source_index} == set(range(6))
