"""Pickled readers of each release must open for ever. Their paths are relative to `v1`."""

import pickle
from pathlib import Path

import pytest

import text2array_jax as t2a

V1 = Path(__file__).parent / "v1"


def readers():
    """Each kind of reader, whole and in parts, and what wraps one."""
    whole = {name: t2a.read(f"files/a.{name}") for name in ("csv", "json", "jsonl", "conllu")}
    whole |= {name: t2a.read("files/en.txt", name) for name in ("lines", "paragraphs", "text")}
    whole |= {
        "tsv": t2a.read("files/a.tsv", names=["text", "y"], columns="y", skip_rows=1),
        "conll": t2a.read("files/a.conll", encoding="cp1252"),
        "parquet": t2a.read("files/a.parquet"),
        "midi": t2a.read("files/a.mid"),
        "named": t2a.read(["files/en.txt", "files/fr.txt"], file_field="file"),
        "parallel": t2a.read_parallel(en="files/en.txt", fr="files/fr.txt"),
    }
    parts = {f"parts of {name}": records.parts(1) for name, records in whole.items()}
    batches = t2a.BatchIterator(t2a.ShuffleIterator(whole["csv"], seed=1, buffer_size=2), 2)
    view = t2a.Vocab.from_samples(whole["parallel"]).stoi(whole["parallel"])
    places = [place for _, place in whole["jsonl"].located()]
    return whole | parts | {"batches": batches, "view": view, "places": places}


def contents(name, reader):
    if name == "places":
        return [Path(str(place)).name for place in reader]
    if name.startswith("parts"):
        return [list(part) for part in reader]
    return list(map(list, reader)) if name == "batches" else list(reader)


@pytest.fixture(autouse=True)
def _in_the_folder(monkeypatch):
    monkeypatch.chdir(V1)


def test_released_pickles_give_their_samples():
    old, new = pickle.loads((V1 / "readers.pickle").read_bytes()), readers()
    assert old.keys() == new.keys()
    for name in new:
        assert contents(name, old[name]) == contents(name, new[name]) != [], name
