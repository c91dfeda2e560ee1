"""Files from before axes were explicit must give the batches that they gave then.

``batches.json`` holds each case's loader state, and the leaves and the static part of the batches
after it. The static part is what an exported function checks its arguments against.
"""

import json
import pickle

import jax
import pyarrow.parquet
import pytest

import text2array_jax as t2a
from tests.formats.test_formats import V1

FOLDER = V1 / "axes"
SAMPLES = [
    {
        "w": [f"w{i * j % 5}" + "x" * (j % 3) for j in range(1 + i * 3 % 7)],
        "t": [["A", "B", "_"][(i + j) % 3] for j in range(1 + i * 3 % 7)],
        "h": list(range(1 + i * 3 % 7)),
        "q": "a b " * (i % 3),
        **({"y": i / 2} if i % 3 else {}),
    }
    for i in range(7)
]


def cases():
    """Each Dataset, with the options of its loader."""
    subwords = t2a.Schema.load(V1 / "subwords.json").fields["x"].tokenizer
    targets = {"t": t2a.Label(aligned_with="w", missing="_"), "h": t2a.Head(aligned_with="w")}
    targets["y"] = t2a.Number(missing=None)

    def encoded(**fields):
        return t2a.Schema(fields).fit(SAMPLES).encode(SAMPLES)

    chars = t2a.Text("w", tokenizer="chars", flat=True, aligned_with="w")
    flat = encoded(w=t2a.Text(), c=chars, **targets)
    windowed = encoded(w=t2a.Text(bos="<s>", max_len=4, overflow="window", stride=2), **targets)
    pair = t2a.Pair("q", "w", tokenizer=subwords, max_len=4)
    left = {"w": t2a.Pad(max_len=4, overflow="truncate_left", side="left")}
    return {
        "flat": (flat, {"bucket_by": "w", "max_shapes": 2}),
        "windowed": (windowed, {}),
        "packed": (t2a.pack(flat, 6), {}),
        "paired": (encoded(p=pair, types=t2a.TypeIds("p")), {"max_shapes": 2}),
        "missing": (encoded(w=t2a.Text(tokenizer=subwords), **targets), {"pad": left}),
    }


def loader_of(data, options):
    return t2a.DataLoader(data, 2, shuffle=True, device=False, **options)


def described(loader):
    flattened = map(jax.tree.flatten, loader)
    batches = [([x.tolist() for x in leaves], tree.node_data()[1]) for leaves, tree in flattened]
    return json.loads(json.dumps(batches))


SOURCES = {
    "encoded again": lambda name: cases()[name][0],
    "folder": lambda name: t2a.Dataset.load(FOLDER / name, verify=True),
    "pickle": lambda name: pickle.loads((FOLDER / "datasets.pickle").read_bytes())[name],
    "parquet": lambda name: t2a.Dataset.from_arrow(
        pyarrow.parquet.read_table(FOLDER / f"{name}.parquet")
    ),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["flat", "windowed", "packed", "paired", "missing"])
def test_a_state_gives_the_same_batches(name, source):
    run = json.loads((FOLDER / "batches.json").read_text())[name]
    loader = loader_of(SOURCES[source](name), cases()[name][1])
    loader.load_state_dict(run["state"])
    assert described(loader) == run["rest"]


@pytest.mark.parametrize("name", ["windowed", "packed"])
def test_stored_rows_are_unpacked(name):
    loader = t2a.DataLoader(SOURCES["folder"](name), 2, device=False)
    tags = loader.collect(lambda batch: batch["t"], like="t", unpack=True)
    assert [x.tolist() for x in tags] == [[int(t == "B") for t in s["t"]] for s in SAMPLES]


NESTED = [{"w": [["a"] * (1 + (i + j) % 6) for j in range(1 + i % 3)]} for i in range(24)]


def nested(max_len=None):
    schema = t2a.Schema(w=t2a.Text(max_len=max_len), t=t2a.Label("w", aligned_with="w"))
    return schema.fit(NESTED).encode(NESTED)


def nested_loader(max_len=None, **options):
    return loader_of(nested(max_len), {"pad": {"w": t2a.Pad(multiple_of=(None, 4))}, **options})


@pytest.mark.parametrize("bucket_by", [None, "w"])
def test_a_first_state_resumes_though_inner_axes_are_now_shared(bucket_by):
    run = json.loads((FOLDER / "nested.json").read_text())[str(bucket_by)]
    loader = nested_loader(bucket_by=bucket_by)
    loader.load_state_dict(run["state"])
    assert [batch.index.tolist() for batch in loader] == run["rest"]


def test_corrected_truncation_is_named():
    with pytest.raises(ValueError, match="truncation has since been corrected"):
        nested_loader((None, 2)).load_state_dict(
            json.loads((FOLDER / "nested.json").read_text())["cut"]["state"]
        )
    old = t2a.Dataset.load(FOLDER / "first_nested")
    with pytest.raises(ValueError, match=r"'w' and 't' are aligned, but differ.*encode it again"):
        t2a.concatenate([old, nested((None, 2))])


def test_the_first_windows_are_not_unpacked_one_by_one():
    rows = t2a.pack(t2a.Dataset.load(FOLDER / "first_windows"), 8)
    with pytest.raises(ValueError, match="make it again"):
        t2a.DataLoader(rows, 2).collect(lambda batch: batch["x"], like="x", unpack=True)
