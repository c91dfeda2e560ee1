"""`source_index` leads back to the samples that were encoded."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

#: The field `n` is the reference: each sample's own number.
SCHEMA = t2a.Schema(
    text=t2a.Text(tokenizer=t2a.Hashed(50), max_len=4, overflow="skip"), n=t2a.Number(dtype="int32")
)


def samples_of(lengths):
    return [{"text": "word " * length, "n": n} for n, length in enumerate(lengths)]


def encode(samples, *path, **options):
    return SCHEMA.fit(samples_of([1])).encode(samples, *path, **options)


def check(data):
    assert data.source_index.dtype == np.int64
    assert data.source_index.tolist() == [sample["n"] for sample in data]


def test_the_first_of_three_is_skipped():
    data = encode(samples_of([5, 1, 2]))
    assert data.source_index.tolist() == [1, 2]
    assert data.fields == tuple(t2a.collate(data)) == ("text", "n")
    assert data.to_arrow().column_names == ["text", "n"]


def saved(data, folder):
    data.save(folder)
    return t2a.Dataset.load(folder, verify=True)


STEPS = {
    "slice": lambda data, _: data[::-2],
    "split": lambda data, _: data.split(0.7)[0],
    "join": lambda data, _: t2a.concatenate([data[1:], data]),
    "mix": lambda data, _: t2a.mix([data, data[:1]], [1, 1]) if len(data) else data,
    "windows": lambda data, _: t2a.windows(data, 2).select("text", "n"),
    "edit": lambda data, _: data.with_fields(more=range(len(data))),
    "pickle": lambda data, _: pickle.loads(pickle.dumps(data)),
    "save": saved,
}


@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=40),
    st.lists(st.sampled_from(sorted(STEPS)), max_size=4),
)
def test_it_survives_any_chain_of_steps(tmp_path_factory, lengths, steps):
    data = encode(samples_of(lengths))
    for step in steps:
        data = STEPS[step](data, tmp_path_factory.mktemp("step"))
    check(data)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("workers", [False, True])
@pytest.mark.parametrize("skipping", [False, True])
def test_parts_of_a_file_are_numbered_as_one(tmp_path, on_disk, workers, skipping):
    # Of four parts of the file, the first has nothing to skip and the second nothing to keep.
    lengths = [1] * 300 + [5] * 600 + [1, 5, 2] * 100 if skipping else [2] * 1200
    lines = [json.dumps(sample | {"filler": "x" * 900}) for sample in samples_of(lengths)]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    path = tmp_path / "out" if on_disk else None
    with ThreadPoolExecutor(2) as pool:
        data = encode(t2a.read(tmp_path / "a.jsonl"), path, executor=pool if workers else None)
    assert len(data) == sum(length < 5 for length in lengths)
    check(data)
    check(pickle.loads(pickle.dumps(data[::7])))
    if on_disk:
        assert len(list(path.glob("shards/*"))) > 3
        assert bool(list(path.rglob("*source_index*"))) == skipping


def test_a_rerun_keeps_the_places_in_finished_shards(tmp_path):
    samples = [sample | {"filler": "x" * 50_000} for sample in samples_of([1, 5, 2] * 70)]

    def interrupted():
        yield from samples[:-1]
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        encode(interrupted(), tmp_path)
    finished = {file: file.stat().st_ino for file in tmp_path.rglob("*source_index*")}
    check(encode(samples, tmp_path))
    assert finished
    assert all(file.stat().st_ino == inode for file, inode in finished.items())


def test_a_cut_off_file_is_named(tmp_path):
    encode(samples_of([5, 1]), tmp_path)
    [file] = tmp_path.rglob("*source_index*")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"source_index\.npy is cut off"):
        t2a.Dataset.load(tmp_path)


def test_converted_samples_count_from_0():
    check(t2a.Dataset.from_samples(samples_of([1] * 40))[5:])
    check(t2a.Dataset.from_arrays(n=range(9))[5:])
    check(t2a.Dataset.from_arrow(pa.table({"n": range(9)}))[5:])
    check(t2a.Dataset.from_arrow(encode(samples_of([1, 2])).to_arrow()))
    check(encode([]))


def test_it_is_refused_where_it_is_not_known(tmp_path):
    data = encode(samples_of([5, 1, 2]))
    packed = t2a.pack(data.with_fields(source=data.source_index), 4)
    assert packed[0]["source"] == [1, 2]
    for rows in (
        packed,
        packed[:1].select("n"),
        saved(packed, tmp_path),
        t2a.Dataset.from_samples(list(packed)),
    ):
        with pytest.raises(ValueError, match="a packed row holds several samples"):
            _ = rows.source_index
    released = t2a.Dataset.load(Path(__file__).parents[1] / "formats/v1/dataset")
    through_arrow = t2a.Dataset.from_arrow(data.to_arrow())
    joined = t2a.concatenate([data, through_arrow])
    for rows in (through_arrow, joined, released):
        with pytest.raises(ValueError, match=r"with_fields\(source="):
            _ = rows.source_index
