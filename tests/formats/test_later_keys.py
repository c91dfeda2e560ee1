"""Files with the keys that format 1 gained after the first release must open for ever, too."""

import pickle

import numpy as np
import pytest

import text2array_jax as t2a
from tests.formats.test_formats import V1
from tests.integrations.support import assert_same_data

LATER = V1 / "later"
SAMPLES = [
    {
        "text": "Café C++ shut at 10",
        "tags": ["N", "n", "V", "_", "N"],
        "heads": [3, 1, 0, 5, 3],
        "score": 0.5,
        "topics": "food;time",
    },
    {"text": "Go!", "tags": ["V", "P"], "heads": [0, "?"], "score": -9, "topics": ""},
]


def schema(**cutting):
    return t2a.Schema(
        text=t2a.Text(
            tokenizer=t2a.Words(keep=["C++"]), normalize=("accents", "digits"), **cutting
        ),
        tags=t2a.Label(aligned_with="text", missing="_", normalize=True, unknown="missing"),
        heads=t2a.Head(aligned_with="text", missing="?"),
        score=t2a.Number(missing=-9),
        topics=t2a.MultiLabel(sep=";"),
    ).fit(SAMPLES)


def windowing():
    return schema(bos="<s>", max_len=4, overflow="window", stride=1)


def targets(batch, name):
    """A field's values, with None for padding and for missing targets."""
    return np.where(batch.mask(name), batch[name], None).tolist()


def test_schema():
    loaded = t2a.Schema.load(LATER / "schema.json")
    assert loaded.fields == windowing().fields
    assert loaded.vocab == windowing().vocab
    assert_same_data(loaded.encode(SAMPLES), t2a.Dataset.load(LATER / "windows"))
    new = loaded([SAMPLES[1] | {"text": "Cafè 27", "tags": ["v", "unseen"]}])
    assert loaded.decode("text", new["text"]) == [["Cafe", "00"]]
    assert targets(new, "tags") == [[2, None]]


def test_missing_targets_and_heads():
    stored = t2a.Dataset.load(LATER / "targets", verify=True)
    assert_same_data(stored, schema().encode(SAMPLES))
    batch = t2a.collate(stored)
    assert targets(batch, "tags") == [[0, 0, 2, None, 0], [2, 1, None, None, None]]
    assert targets(batch, "heads") == [[2, 0, 2, 4, 2], [0, None, None, None, None]]
    assert targets(batch, "score") == [0.5, None]
    assert batch["topics"].tolist() == [[True, True], [False, False]]
    left = t2a.collate(stored, pad={"text": t2a.Pad(side="left"), "heads": t2a.Pad(side="left")})
    assert targets(left, "heads")[1] == [None, None, None, 3, None], "a head moves with its word"


@pytest.mark.parametrize("source", ["folder", "pickle"])
def test_windows_in_two_shards(source, monkeypatch):
    monkeypatch.chdir(LATER)  # the pickle holds relative paths
    if source == "folder":
        stored = t2a.Dataset.load("windows", verify=True)
    else:
        stored = pickle.loads((LATER / "windows.pickle").read_bytes())
    wanted = windowing().encode(SAMPLES)
    assert_same_data(stored, wanted)
    assert [row["window_start"] for row in stored] == [0, 1, 2, 0]
    assert [row["window_source"] for row in stored] == stored.source_index.tolist() == [0, 0, 0, 1]
    heads = [[2, 0, 2], [None, 1, None], [0, 2, 0], [0, None, None]]
    assert targets(t2a.collate(stored), "heads") == heads, "a head outside its window is missing"
    loader = t2a.DataLoader(stored, 2, device=False)
    joined = loader.collect(lambda batch: batch["text"], like="text", unpack=True)
    assert windowing().decode("text", joined, join=True) == ["Cafe C++ shut at 00", "Go !"]
