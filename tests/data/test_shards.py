"""A Dataset of many shards reads like one in memory, whether or not they can be mapped as one."""

import gc
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import reference
from tests.data.test_storage import counting, datasets, descriptors_left, files, saved
from tests.integrations.support import assert_same_batches, assert_same_data
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.schema import work, writing
from text2array_jax._src.storage import folders, mapping, shards

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="lists maps through /proc")


def mapped(folder):
    """How many files in `folder` this process has mapped."""
    return Path("/proc/self/maps").read_text().count(str(folder.resolve()))


@pytest.fixture
def allow_maps(tmp_path, monkeypatch):
    """A function that sets the system's limit to leave room for so many more mapped files."""

    def allow(count):
        gc.collect()
        limit = tmp_path / "limit"
        limit.write_text(str(2 * (sum(mapping._FILES_IN_RANGE.values()) + count)))
        monkeypatch.setattr(mapping, "_MAP_LIMIT_FILE", limit)

    return allow


def shuffled(data, **options):
    return t2a.DataLoader(data, 16, shuffle=True, device=False, **options)


@settings(max_examples=settings().max_examples // 2)
@given(datasets().filter(len), st.sampled_from([1, 6, 1000]), st.data())
def test_any_rows_and_spans_equal_those_of_lists(data, measured, choices):
    rows = np.array(choices.draw(st.lists(st.integers(0, len(data) - 1), max_size=8)), np.int64)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "_MEASURED", measured)
        for name, field in saved(data, folder, 3)._table.items():
            column, values = field.values, [sample[name] for sample in data]
            wanted = [values[row] for row in rows]
            assert column.take(rows).tolist() == wanted
            sizes = [len(reference.leaves(value)) for value in values]
            assert column.measure(Ragged.sizes).tolist() == sizes
            if column.depth:
                extents = [reference.longest([value], column.depth) for value in values]
                assert column.measure(Ragged.extents).tolist() == extents
                lengths = column.lengths(rows)
                assert lengths.tolist() == list(map(len, wanted))
                halves = column.take(rows, (lengths // 2, lengths - lengths // 2))
                assert halves.tolist() == [value[len(value) // 2 :] for value in wanted]


@pytest.mark.parametrize("dtype", ["int8", ">i4", "bfloat16", "complex128"])
def test_files_that_end_at_any_byte(dtype, tmp_path):
    """Each shard has one row. With its header, one of each dtype fills a page exactly."""
    filling = (4096 - 128) // np.dtype(dtype).itemsize
    sizes = [filling - 1, filling, 0, filling + 1, 1]
    data = t2a.Dataset.from_arrays(x=[(np.arange(size) % 100).astype(dtype) for size in sizes])
    assert list(saved(data, tmp_path, 1)) == list(data)
    assert len(files(tmp_path, "*.values.npy")) == len(sizes)


@pytest.mark.parametrize("room", [0, 10_000], ids=["shard by shard", "side by side"])
def test_side_columns_of_encoded_shards(room, allow_maps, tmp_path, monkeypatch):
    def sample(n):
        words = [f"w{n * at % 11}" for at in range(1 + n % 9)]
        tags = ["_XY"[(n + at) % 3] for at in range(len(words))]
        title = "t " * (4 if 16 <= n < 90 or n % 7 == 0 else n % 3)  # some shards are left empty
        return {"words": words, "tags": tags, "heads": [0] + [1] * (n % 9), "title": title}

    samples = list(map(sample, range(400)))
    schema = t2a.Schema(
        words=t2a.Text(bos="<s>", max_len=5, overflow="window", stride=1),
        chars=t2a.Text("words", tokenizer="chars", aligned_with="words"),
        tags=t2a.Label(aligned_with="words", missing="_"),
        heads=t2a.Head(aligned_with="words"),
        title=t2a.Text(max_len=3, overflow="skip"),
    ).fit(samples)
    monkeypatch.setattr(writing, "SHARD_VALUES", 1)
    allow_maps(room)
    stored, wanted = schema.encode(samples, tmp_path / "data"), schema.encode(samples)
    assert len(files(tmp_path / "data", "shard.json")) > 2
    for found in (stored, pickle.loads(pickle.dumps(stored))):
        assert_same_data(found, wanted)
        assert found.source_index.tolist() == wanted.source_index.tolist()
        pad = {"words": t2a.Pad(max_len=3, overflow="truncate_left")}
        assert_same_batches(shuffled(found, pad=pad), shuffled(wanted, pad=pad))


def test_shards_of_other_dtypes_and_depths(tmp_path):
    rows = [[], [], [[1, 2], []], [[3]], [[0.5]], [[4]], [[5], [6]]]
    parts = []
    for number, row in enumerate(rows):
        folder, column = tmp_path / str(number), t2a.Dataset.from_arrays(x=[row])._table["x"].values
        files = folders.write_shard(folder, {"x": column}, None)["columns"]["x"]["files"]
        parts.append(shards.ShardColumn(str(folder), 1, False, files, False))
    column = shards.chain_shards(parts, "x")
    assert column.take(np.arange(len(rows))[::-1]).tolist() == rows[::-1]
    assert column.take(np.array([3])).dtype == np.float64
    assert column.measure(Ragged.extents).tolist() == [reference.longest([row], 2) for row in rows]


@on_linux
def test_maps_hold_no_descriptors_and_go_with_the_dataset(tmp_path):
    data = counting(200)
    loaded = saved(data, tmp_path, 12)
    assert mapped(tmp_path) == 0
    with descriptors_left(5):
        assert_same_batches(shuffled(loaded), shuffled(data))
    assert mapped(tmp_path) == len(files(tmp_path)) > 100
    del loaded
    gc.collect()
    assert mapped(tmp_path) == 0


@on_linux
def test_datasets_share_half_of_the_maps_that_the_system_allows(allow_maps, tmp_path):
    data, folder = counting(200), tmp_path / "data"
    first, second = saved(data, folder, 12), t2a.Dataset.load(folder)
    count = len(files(folder))
    allow_maps(2 * count - 1)
    assert list(first) == list(second) == list(data)
    assert mapped(folder) == count
    del first
    gc.collect()
    assert mapped(folder) == 0
    third = t2a.Dataset.load(folder)
    assert list(third) == list(data)
    assert mapped(folder) == count


@pytest.mark.parametrize("room", [0, 100], ids=["shard by shard", "side by side"])
def test_a_dataset_of_a_few_shards_outlives_its_folder(room, allow_maps, tmp_path):
    allow_maps(room)
    old = saved(counting(20), tmp_path / "data", 12)
    counting(5, start=7).save(tmp_path / "data")
    assert list(old) == list(counting(20))


EDGES = [0, 127, 128, 255, 256, -1, -128, -129, 32_767, 32_768, 65_535, 65_536, -32_769, 2**31 - 1]


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.lists(st.sampled_from(EDGES), min_size=1, max_size=3), min_size=1, max_size=8))
def test_ids_are_stored_in_the_narrowest_type_and_read_as_int32(rows):
    data = t2a.Dataset.from_arrays(ids=[np.array(row, np.int32) for row in rows])
    with tempfile.TemporaryDirectory() as folder:
        stored = saved(data, folder, 3)
        for ids in map(np.load, Path(folder).glob("shards/*/0.values.npy")):
            holding = [
                kind for kind in ("u1", "i1", "u2", "i2", "i4") if (ids.astype(kind) == ids).all()
            ]
            assert ids.itemsize == np.dtype(holding[0]).itemsize
        assert stored.lengths("ids").tolist() == list(map(len, rows))
        assert_same_batches(shuffled(stored), shuffled(data))
        assert stored.to_arrow().schema.types == data.to_arrow().schema.types
        assert t2a.collate(stored[::-1])["ids"].dtype == np.int32


@pytest.mark.parametrize("source", ["dataset", "file", "generator"])
def test_shards_grow_with_the_corpus(source, tmp_path, monkeypatch):
    samples = [{"text": f"w{n} " * 200} for n in range(2000)]
    schema = t2a.Schema(text=t2a.Text()).fit(samples)
    data = schema.encode(samples)
    (tmp_path / "in.txt").write_text("\n".join(sample["text"] for sample in samples))
    for module in (folders, writing):
        monkeypatch.setattr(module, "SHARD_VALUES", 100_000)
    monkeypatch.setattr(work, "_HELD_WEIGHT", 100_000)
    monkeypatch.setattr(work, "_PARTS", 1)

    def shard_count(folder):
        if source == "dataset":
            data.save(folder)
        else:
            schema.encode(
                t2a.read(tmp_path / "in.txt") if source == "file" else iter(samples), folder
            )
        assert_same_data(t2a.Dataset.load(folder), data)
        return len(list(folder.glob("shards/*")))

    usual = shard_count(tmp_path / "usual")
    monkeypatch.setattr(folders, "_GROWTH_STEP", 50_000)
    assert shard_count(tmp_path / "grown") < 0.6 * usual


def test_loading_many_local_shards_opens_none(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_CHECKED_SHARDS", 50)
    saved(counting(200), tmp_path, 3)
    shutil.rmtree(tmp_path / "shards")
    data = t2a.Dataset.load(tmp_path)
    assert len(data) == 200
    with pytest.raises(FileNotFoundError, match=r"shard file .*\.npy is missing"):
        data[0]
