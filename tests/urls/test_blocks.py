"""A stored Dataset as a list of blocks."""

import itertools

import numpy as np
import pytest

import text2array_jax as t2a
from tests import stores
from tests.integrations.support import assert_same_batch
from tests.schema.test_out_of_core import shrink
from tests.urls.helpers import lines, put, requests
from tests.urls.test_datasets import DATA, SAMPLES, SCHEMA, URL
from text2array_jax._src.storage import folders
from text2array_jax._src.storage.blocks import Blocks

WINDOWS = t2a.Schema(words=t2a.Text(max_len=8, overflow="window")).fit(SAMPLES)
WRITERS = {
    "skipped": lambda path: SCHEMA.encode(t2a.read(put("memory://a.jsonl", lines(SAMPLES))), path),
    "windows": lambda path: WINDOWS.encode(t2a.read(put("memory://a.jsonl", lines(SAMPLES))), path),
    "packed": lambda path: t2a.pack(DATA.select("words", "tags"), 32).save(path),
    "strings": lambda path: t2a.Dataset.from_samples(SAMPLES).save(path),
}


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr(folders, "SHARD_VALUES", 8000)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("kind", WRITERS)
def test_blocks_are_the_dataset_in_pieces(kind, remote, tmp_path, cache):
    path = "memory://data" if remote else tmp_path / "data"
    WRITERS[kind](path)
    data = t2a.Dataset.load(path)
    blocks, pieces = Blocks.of(data), []
    for number in range(len(blocks)):
        pieces.append(blocks.read(number))
        assert any(cache.iterdir()) == remote
        blocks.release(number)
        assert not any(cache.iterdir())
    assert len(pieces) > 1
    assert blocks.row_counts().tolist() == list(map(len, pieces))
    assert list(itertools.chain(*pieces)) == list(data)
    joined = t2a.concatenate(pieces)
    if kind != "packed":
        assert joined.source_index.tolist() == data.source_index.tolist()
    if kind != "strings":
        assert_same_batch(t2a.collate(joined), t2a.collate(data))


def test_only_a_whole_stored_dataset_has_blocks(tmp_path):
    DATA.save(tmp_path / "a")
    data = t2a.Dataset.load(tmp_path / "a")
    assert Blocks.of(data.select("tags")).read(0).fields == ("tags",)
    for other in (DATA, data[::-1], data[:5], data.with_fields(x=np.arange(len(data)))):
        assert Blocks.of(other) is None


def test_the_fingerprint_follows_the_values_and_not_the_path(tmp_path):
    def fingerprint(data, path):
        data.save(path)
        with requests() as made:
            found = Blocks.of(t2a.Dataset.load(path)).fingerprint()
        assert not [key for _, key in made if "shards" in key]
        return found

    data = DATA.select("tags")
    assert fingerprint(data, URL) == fingerprint(data, tmp_path / "a") == fingerprint(data, URL)
    assert fingerprint(data, URL) != fingerprint(data[1:], URL)


@pytest.mark.parametrize("shards", [5000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_loading_opens_no_shard(shards, monkeypatch):
    monkeypatch.setattr(stores.Simulated, "fetched", fetched := [])
    data = t2a.Dataset.load(f"simulated://{shards}x20000")
    blocks = Blocks.of(data)
    assert blocks.value_counts().sum() == shards * 20_000
    assert (len(blocks), blocks.row_counts().sum()) == (shards, len(data))
    assert blocks.fingerprint()
    assert set(fetched) == {f"{shards}x20000/dataset.json"}
    ids, offsets = stores.simulated_shard(20_000, 3)
    batch = t2a.collate(blocks.read(shards - 1)[:1])
    np.testing.assert_array_equal(batch["ids"][0], ids[: offsets[1]].astype("int32"), strict=True)
    assert len(set(fetched)) == 3
