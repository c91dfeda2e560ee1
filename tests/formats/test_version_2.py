"""Version 2 of a Dataset's folder, which stores ids in narrow types. Never change those files."""

import pickle
from pathlib import Path

import numpy as np

import text2array_jax as t2a

V2 = Path(__file__).parent / "v2"
#: One shard each, of uint8, uint16 and int32. The long row was skipped.
IDS = [[[1, 255], [], [1, 2, 3, 4]], [[256, 65_535]], [[-1], [70_000]]]
KEPT = [ids for shard in IDS for ids in shard if len(ids) < 4]


def test_a_folder_and_its_pickle(monkeypatch):
    monkeypatch.chdir(V2)
    stored = sorted(np.load(file).dtype.name for file in V2.glob("dataset/shards/*/0.values.npy"))
    assert stored == ["int32", "uint16", "uint8"]
    pickled = pickle.loads((V2 / "on_disk.pickle").read_bytes())
    for data in (t2a.Dataset.load("dataset", verify=True), pickled):
        assert [sample["ids"] for sample in data] == KEPT
        assert data.source_index.tolist() == [0, 1, 3, 4, 5]
        assert t2a.collate(data[:1])["ids"].dtype == np.int32


def test_a_pickle_of_a_token_file(monkeypatch):
    monkeypatch.chdir(V2)
    data = pickle.loads((V2 / "tokens.pickle").read_bytes())
    assert [sample["ids"] for sample in data] == [[5, 0], [6, 7]]
