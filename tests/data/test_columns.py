"""Segments, padding and vocabularies follow a field wherever its values go."""

import copy
import pickle

import jax
import pyarrow.parquet as pq
import pytest

import text2array_jax as t2a
from tests.integrations.support import importing_orbax

with importing_orbax():
    import grain

PACKED = t2a.pack(t2a.Dataset.from_arrays(ids=[[5, 6], [7, 8, 9]], y=[0, 1]), 6)
SEGMENTS = [[1, 1, 2, 2, 2, 0]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda row: {**row, "w": 1.0},
        lambda row: row | {"w": 1.0},
        lambda row: {"ids": row["ids"]},
        lambda row: {"ids": row["ids"].copy()},
        lambda row: copy.deepcopy(dict(row)),
        lambda row: pickle.loads(pickle.dumps(dict(row))),
    ],
)
def test_a_packed_value_carries_its_segments(edit):
    through_grain = grain.MapDataset.source(PACKED).map(edit).batch(1, batch_fn=t2a.collate)
    rows = [edit(PACKED[0])]
    for batch in (t2a.collate(rows), through_grain[0], t2a.DataLoader(rows, 1).peek()):
        assert batch.segment_ids("ids").tolist() == SEGMENTS


def test_a_packed_value_is_a_list_to_jax():
    assert jax.tree.map(lambda n: n + 1, dict(PACKED[0])) == {"ids": [6, 7, 8, 9, 10], "y": [1, 2]}


def test_a_packed_value_may_be_renamed_but_not_mixed_with_plain_ones():
    assert t2a.collate([{"x": PACKED[0]["ids"]}]).segment_ids("x").tolist() == SEGMENTS
    for build, plain in ((t2a.collate, 1), (t2a.Dataset.from_samples, 16)):
        with pytest.raises(ValueError, match="segments are not known"):
            build([{"x": [1]}] * plain + [{"x": PACKED[0]["ids"]}])


@pytest.mark.parametrize(
    "first_batch",
    [
        lambda table: t2a.DataLoader(table, 1).peek(),
        lambda table: t2a.collate(table),
        lambda table: next(iter(t2a.BatchIterator(t2a.ShuffleIterator(table)))).to_array(),
        lambda table: t2a.collate(t2a.Dataset.from_samples(table)),
    ],
)
def test_the_table_of_a_packed_dataset_serves_as_that_dataset(first_batch):
    batch = first_batch(PACKED.to_arrow())
    assert (list(batch), batch.segment_ids("ids").tolist()) == (["ids", "y"], SEGMENTS)


def test_reading_its_parquet_file_is_refused(tmp_path):
    pq.write_table(PACKED.to_arrow(), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"packed Dataset.*from_arrow"):
        list(t2a.read(tmp_path / "a.parquet"))
    assert list(t2a.read(tmp_path / "a.parquet", columns="y")) == [{"y": [0, 1]}]


def encoded(text, **options):
    options = {"vocab": ["a", "b"], "side": "left"} | options
    return t2a.Schema(x=t2a.Text(**options)).encode([{"x": text}])


def test_rows_of_two_datasets_keep_their_padding():
    rows = [encoded("a b a", max_len=2)[0], encoded("b")[0]]
    assert t2a.collate(rows)["x"].tolist() == [[0, 1], [2, 1]]
    assert t2a.Dataset.from_samples(rows).stats()["x"].truncated == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"side": "right"}),
        ({}, {"vocab": ["a", "b", "c"]}),
        ({}, {"vocab": ["b", "a"]}),
        ({"vocab": None, "tokenizer": t2a.Hashed(10)}, {"tokenizer": t2a.Hashed(100_000)}),
    ],
)
@pytest.mark.parametrize("stored", [False, True])
def test_other_ids_or_padding_are_refused(one, other, stored, tmp_path):
    first, second = encoded("a", **one), encoded("a", **one | other)
    if stored:
        first.save(tmp_path)
        first, second = t2a.Dataset.load(tmp_path), t2a.Dataset.from_arrow(second.to_arrow())
    for join in (
        lambda: t2a.mix([first, second], [1, 1]),
        lambda: t2a.collate([first[0], second[0]]),
        lambda: t2a.DataLoader([first[0]] * 16 + [second[0]], 1),
    ):
        with pytest.raises(ValueError, match="field 'x' has another vocabulary or padding"):
            join()


def test_a_dataset_mixes_with_its_own_rows():
    data = encoded("a b")
    for parts in ([data, list(data)], [list(data), data]):
        assert t2a.mix(parts, [1, 1]).stats()["x"].most_common == [("a", 2), ("b", 2)]


def test_packed_datasets_mix_whether_or_not_a_sample_was_split():
    schema = t2a.Schema(x=t2a.Text(vocab=["a"], bos="<s>"))
    parts = [t2a.pack(schema.encode([{"x": ["a"] * n}]), 4) for n in (2, 6)]
    batch = t2a.collate(t2a.mix(parts, [1, 2]))
    assert sorted(batch.segment_ids("x").sum(axis=1).tolist()) == [3, 3, 4]


@pytest.mark.parametrize("name", ["ids#segments", "ids#cut", "ids#starts", "ids#words"])
def test_a_field_may_have_any_name(name, tmp_path):
    samples = [{"ids": ["a", "b", "a"], name: ["b"]}, {"ids": ["b"], name: ["a", "a"]}]
    text = t2a.Text(vocab=["a", "b"], bos="<s>", max_len=3)
    schema = t2a.Schema(
        {"ids": text, name: text, "w": t2a.Text("ids", vocab=["a", "b"], aligned_with="ids")}
    )
    for data in (schema.encode(samples), schema.encode(samples, tmp_path / "encoded")):
        assert t2a.collate(data).lengths(name).tolist() == [2, 3]
        packed = t2a.pack(data, 8)
        packed.save(tmp_path / "packed")
        for same in (packed, t2a.Dataset.load(tmp_path / "packed"), packed.to_arrow()):
            batch = t2a.collate(same)
            assert batch[name][0, :5].tolist() == [4, 1, 4, 0, 0]
            assert batch.segment_ids("ids").tolist() == [[1, 1, 1, 2, 2, 0, 0, 0]]
