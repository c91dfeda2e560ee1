"""A state of the first release with Streams must lead to the same rows for ever."""

import json
import pickle

import pytest

import text2array_jax as t2a
from tests.formats.test_formats import V1
from tests.streams.helpers import documents, on_host, rows_of

FOLDER = V1 / "stream"
PACKINGS = {"padded": {}, "best fit": {"pack": 6}, "concat": {"pack": 9, "strategy": "concat"}}


def make_loader(packing):
    sources = {
        "stored": t2a.Dataset.load(FOLDER / "dataset"),
        "files": t2a.read(FOLDER / "documents.jsonl"),
        "memory": t2a.Dataset.from_samples(documents(20, 201)),
        "samples": documents(20, 301),
    }
    weights = {"stored": 0.4, "files": 0.3, "memory": 0.2, "samples": 0.1}
    return on_host(t2a.Stream(sources, weights, seed=5, buffer_size=70, **PACKINGS[packing]), 5)


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_state_leads_to_the_same_rows(packing):
    saved = json.loads((FOLDER / "runs.json").read_text())[packing]
    unbroken, resumed = make_loader(packing), make_loader(packing)
    list(unbroken.steps(saved["state"]["step"]))
    assert unbroken.state_dict() == saved["state"]
    resumed.load_state_dict(saved["state"])
    assert rows_of(resumed.steps(12)) == saved["rows"]


def test_a_pickled_loader():
    loader = on_host(t2a.Stream(documents(20), pack=6, buffer_size=70))
    list(loader.steps(3))
    opened = pickle.loads((FOLDER / "loader.pickle").read_bytes())
    assert rows_of(opened.steps(9)) == rows_of(loader.steps(9))
