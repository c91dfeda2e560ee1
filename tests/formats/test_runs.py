"""Runs that a release stopped must go on for ever, whatever their data and settings."""

import json
import pickle

import pyarrow.parquet
import pytest

import text2array_jax as t2a
from tests import reference
from tests.formats.test_formats import SAMPLES, V1, schema

SENTENCES = [
    {"w": [f"w{i * j % 9}" for j in range(1 + i * 5 % 11)], "n": i, "v": [0.5] * (i % 3)}
    for i in range(40)
]
TAGGED = [sample | {"t": sample["w"], "c": list(map(list, sample["w"]))} for sample in SENTENCES]


def loaders():
    """Loaders whose plans and checksums each depend on something else."""
    wrapped = t2a.Text(bos="<s>", eos="</s>", max_len=10)
    alone = t2a.Schema(w=wrapped, v=t2a.Number()).fit(TAGGED).encode(TAGGED)
    fields = {"w": wrapped, "t": t2a.Label(aligned_with="w"), "c": t2a.Text(), "n": t2a.Number()}
    tagged = t2a.Schema(fields).fit(TAGGED).encode(TAGGED)
    left = {"w": t2a.Pad(-1, multiple_of=4, max_len=8, side="left")}
    shapes = t2a.DataLoader(alone, 4, bucket_by="w", max_shapes=2).shapes
    fixed = {"w": t2a.Pad(length=12), "v": t2a.Pad(length=2)}
    repeated = t2a.DataLoader(alone, 2, pad=fixed)
    deep = t2a.Schema(c=t2a.Text(), d=t2a.Label("c", aligned_with="c")).fit(TAGGED).encode(TAGGED)
    runs = {
        "equal shapes": (alone, {"batch_size": 4, "shapes": repeated.shapes}),
        "inner cap": (deep, {"batch_size": 4, "pad": {"c": t2a.Pad(max_len=(None, 50))}}),
        "strings": (TAGGED, {"batch_size": 4, "bucket_by": ("w", "c"), "drop_last": True}),
        "word starts": (alone, {"batch_size": 4, "bucket_by": "w", "max_shapes": 3}),
        "padded": (alone, {"batch_size": 4, "bucket_by": "w", "pad": left}),
        "given shapes": (alone[:30], {"batch_size": 4, "bucket_by": "w", "shapes": shapes}),
        "aligned": (tagged, {"max_tokens": 40, "bucket_by": "w", "pad": left}),
        "packed": (t2a.pack(tagged, 24), {"batch_size": 2}),
        "windows": (t2a.windows(TAGGED, {"w": 4}, 3), {"batch_size": 8, "max_shapes": None}),
    }
    return {
        name: t2a.DataLoader(data, shuffle=True, seed=3, device=False, **options)
        for name, (data, options) in runs.items()
    }


@pytest.mark.parametrize("name", list(loaders()))
def test_a_released_state_gives_the_rest_of_its_epoch(name):
    run, loader = json.loads((V1 / "runs.json").read_text())[name], loaders()[name]
    loader.load_state_dict(run["state"])
    assert [batch.index.tolist() for batch in loader] == run["rest"]


def test_a_packed_table_keeps_its_segments():
    stored = t2a.Dataset.from_arrow(pyarrow.parquet.read_table(V1 / "packed.parquet"))
    found, wanted = t2a.collate(stored), t2a.collate(t2a.pack(schema().encode(SAMPLES), 20))
    reference.assert_same_batches([found], [wanted])
    assert found.segment_ids("both").tolist() == wanted.segment_ids("both").tolist()
    assert found.word_starts("q").tolist() == wanted.word_starts("q").tolist()


def test_pickles_of_a_dataset_on_disk(monkeypatch):
    monkeypatch.chdir(V1)
    data = schema().encode(SAMPLES)
    old = pickle.loads((V1 / "on_disk.pickle").read_bytes())
    new = [data, t2a.windows(data, {"both": 4}), list(data)]
    reference.assert_same_batches(map(t2a.collate, old), map(t2a.collate, new))


def test_subwords_with_a_prompt_keep_their_ids():
    loaded = t2a.Schema.load(V1 / "prompted.json")
    [sample] = loaded.encode([{"q": "Capital?", "a": "Lima"}])
    assert sample["ids"] == [33, 2, 31, 1, 17, 20, 24, 0]
    assert sample["loss"] == [False] * 5 + [True] * 3
