"""Files of each released format version must open for ever. Never change those in a folder `v*`."""

import json
import pickle
from pathlib import Path

import pytest

import text2array_jax as t2a
from tests import reference

V1 = Path(__file__).parent / "v1"
SAMPLES = [
    {"q": "Is it raining?", "a": "Yes, a lot.", "tags": ["V", "P", "V", "."], "y": 3, "z": "0,5"},
    {"q": "Why?", "a": "Clouds.", "tags": ["A", "."], "y": 1, "z": "2"},
    {"q": "Is it?", "a": "No.", "tags": ["V", "P", "."], "y": 3, "z": "1"},
]


def schema():
    return t2a.Schema(
        q=t2a.Text(lower=True, bos="<s>", max_len=4, side="left"),
        chars=t2a.Text("q", tokenizer=(t2a.Words("?"), "chars"), aligned_with="q"),
        tags=t2a.Label(aligned_with="q"),
        hashed=t2a.Text("a", tokenizer=t2a.Hashed(100)),
        both=t2a.Text("a", prompt="q", sep="|", tokenizer=str.split, share="q"),
        loss=t2a.AnswerMask("both"),
        y=t2a.Label(),
        z=t2a.Number(),
    ).fit(SAMPLES)


def loader(data):
    return t2a.DataLoader(data, 1, shuffle=True, seed=5, bucket_by="q", device=False)


def objects():
    """One of everything that pickles."""
    data, vocab = schema().encode(SAMPLES), t2a.Vocab.from_samples(SAMPLES)
    strings = t2a.Dataset.from_samples(SAMPLES)
    return {
        "vocab": vocab,
        "pad": t2a.Pad(1, max_len=(2, None), dtype="int8"),
        "schema": schema(),
        "dataset": data[::-1],
        "mixed": t2a.mix([strings, t2a.Dataset.from_arrow(strings.to_arrow())], [1, 1]),
        "packed": t2a.pack(data, 20),
        "rows": list(t2a.pack(data, 20)),
        "arrays": t2a.collate(t2a.pack(data, 20)),
        "batch": t2a.Batch(SAMPLES),
        "view": vocab.stoi(SAMPLES),
        "batches": t2a.BatchIterator(t2a.ShuffleIterator(data, seed=1), max_tokens=20),
        "buckets": t2a.BucketIterator(SAMPLES, len, shuffle_bucket=True, seed=1),
        "loader": loader(data),
        "stats": data.stats(),
        "report": loader(data).report(),
    }


def test_vocab():
    vocab = t2a.Vocab.load(V1 / "vocab.json")
    assert vocab == t2a.Vocab.from_samples(SAMPLES)
    assert vocab["tags"].counts == {"V": 3, ".": 3, "P": 2, "A": 1}


def test_schema_and_dataset():
    stored = t2a.Dataset.load(V1 / "dataset", verify=True)
    loaded = t2a.Schema.load(V1 / "schema.json", tokenizers={"split": str.split})
    assert loaded.fields == schema().fields
    reference.assert_same_batches([t2a.collate(stored), loaded(SAMPLES)], [schema()(SAMPLES)] * 2)
    assert t2a.collate(stored).word_starts("q")[1].tolist() == [0, 2, 3]
    assert stored.stats() == schema().encode(SAMPLES).stats()


def test_subwords():
    loaded = t2a.Schema.load(V1 / "subwords.json")
    assert loaded([{"x": "abb c"}, {"x": "a"}])["x"].tolist() == [[2, 3, 3, 1], [2, 0, 0, 0]]


def test_loader_state():
    restored = loader(t2a.Dataset.load(V1 / "dataset"))
    restored.load_state_dict(json.loads((V1 / "state.json").read_text()))
    wanted = list(loader(schema().encode(SAMPLES)).iter_epoch(2))[1:]
    reference.assert_same_batches(restored, wanted)


def test_loader_state_by_steps():
    restored, unbroken = (loader(t2a.Dataset.load(V1 / "dataset")) for _ in range(2))
    restored.load_state_dict(json.loads((V1 / "state.json").read_text()))
    wanted = [*unbroken.iter_epoch(2), *unbroken][1:]
    reference.assert_same_batches(restored.steps(len(wanted)), wanted)


@pytest.mark.parametrize("name", list(objects()))
def test_pickles(name):
    new = objects()[name]
    old = pickle.loads((V1 / "objects.pickle").read_bytes())[name]
    assert b"_src" not in pickle.dumps(new)
    assert type(old) is type(new)
    if name in ("vocab", "pad", "stats", "report"):
        assert old == new
        return
    as_batches = {
        "schema": lambda schema: [schema(SAMPLES)],
        "arrays": lambda arrays: [arrays],
        "loader": list,
        "batches": lambda batches: map(t2a.collate, batches),
        "buckets": lambda batches: map(t2a.collate, batches),
    }.get(name, lambda samples: [t2a.collate(samples)])
    reference.assert_same_batches(as_batches(old), as_batches(new))


def test_iterator_state():
    saved = json.loads((V1 / "iterator.json").read_text())
    shuffled = t2a.ShuffleIterator([{"n": n} for n in range(9)], seed=3)
    batches = t2a.BucketIterator(shuffled, lambda s: s["n"] % 2, 2, seed=4, shuffle_batches=True)
    batches.load_state_dict(saved["state"])
    assert [[sample["n"] for sample in batch] for batch in batches] == saved["rest"]
