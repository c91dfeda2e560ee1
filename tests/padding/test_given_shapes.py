"""Single batches in a loader's shapes."""

import json
import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.strategies import sentences
from tests.tokens.test_subwords import BERT, subwords


def signature(batch):
    return jax.tree.structure(batch), [leaf.shape for leaf in jax.tree.leaves(batch)]


@given(sentences(min_size=1, max_size=12), st.booleans(), st.data())
def test_a_batch_takes_the_smallest_shape_that_holds_it(samples, flat, data):
    samples[0] = samples[0] | {"cs": [[1]], "ws": [1], "ts": [1]}
    pad = {"cs": t2a.Pad(flat=flat)}
    loader = t2a.DataLoader(samples, 3, shuffle=True, max_shapes=3, pad=pad, pad_last=True)
    some = data.draw(st.lists(st.sampled_from(samples), min_size=1, max_size=3))
    batch = t2a.collate(some, pad=pad, shapes=json.loads(json.dumps(loader.shapes)))
    assert signature(batch) in map(signature, loader.abstract_batches())
    tight = t2a.collate(some, pad=pad)
    for name, array in batch.items():
        assert array[batch.mask(name)].tolist() == tight[name][tight.mask(name)].tolist()
    holding = [
        own
        for own in loader.shapes
        if all(min(map(int.__sub__, own[n], a.shape)) >= 0 for n, a in tight.items())
    ]
    least = min(sum(map(math.prod, own.values())) for own in holding)
    assert sum(array.size for array in batch.values()) == least


def test_rows_come_from_the_shape_unless_given():
    shapes = [{"ws": (8, 2)}, {"ws": (2, 9)}]
    one = [{"ws": [1]}]
    assert t2a.collate(one, shapes=shapes)["ws"].shape == (8, 2)
    assert t2a.collate([{"ws": [1] * 3}], shapes=shapes, rows=5)["ws"].shape == (5, 9)


@pytest.mark.parametrize(("rows", "length", "shape"), [(1, 10, (2, 16)), (9, 1, (16, 2))])
def test_an_axis_that_is_too_long_grows_to_a_power_of_two(rows, length, shape):
    with pytest.warns(UserWarning, match="none of the given shapes holds"):
        batch = t2a.collate([{"ws": [1] * length}] * rows, shapes=[{"ws": (8, 2)}, {"ws": (2, 9)}])
    assert (batch["ws"].shape, batch["ws"].sum()) == (shape, rows * length)


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        ([], ValueError, "shapes is empty"),
        ({"ws": (1, 2)}, TypeError, "another loader's shapes"),
        ([{"other": (1, 2)}], ValueError, "must give field 'ws' a shape with 2 axes"),
    ],
)
def test_other_shapes_are_refused(shapes, error, message):
    with pytest.raises(error, match=message):
        t2a.collate([{"ws": [1]}], shapes=shapes)


def test_the_iterators_compile_once_for_each_shape(ewt):
    samples = [{"words": s["form"], "chars": list(map(list, s["form"]))} for s in ewt]
    ids = list(t2a.Vocab.from_samples(samples).stoi(samples))
    loader = t2a.DataLoader(ids, 32, shuffle=True, pad_last=True)
    batches = t2a.BatchIterator(t2a.ShuffleIterator(ids, seed=0), 32)
    traces = []
    step = jax.jit(lambda batch: traces.append(1) or batch.mask("words").sum())
    words = [
        step(own.to_array(shapes=loader.shapes, device=True)) for _ in range(5) for own in batches
    ]
    assert np.sum(words) == 5 * sum(len(sample["words"]) for sample in samples)
    assert len(traces) <= 8


def test_requests_to_a_loaded_schema_suit_compiled_functions(ewt, tmp_path):
    t2a.Schema(
        ids=t2a.Text("form", tokenizer=subwords(BERT)),
        chars=t2a.Text("form", tokenizer="chars", flat=True, aligned_with="ids"),
        tags=t2a.Label("upos", aligned_with="ids"),
    ).fit(ewt).save(tmp_path / "schema.json")
    schema = t2a.Schema.load(tmp_path / "schema.json")
    loader = t2a.DataLoader(schema.encode(ewt), 32, bucket_by="ids", pad_last=True)
    shapes = json.loads(json.dumps(loader.shapes))
    first = loader.abstract_batches()[0]
    count = jax.jit(lambda batch: batch.mask("tags").sum()).lower(first).compile()
    short = next(sample for sample in ewt if sample["form"] == ["Thanks"])
    assert count(schema([short], shapes=shapes, device=True)) == 1

    known, seen = list(map(signature, loader.abstract_batches())), []
    for sample in ewt[:200]:
        labelled = schema([sample], shapes=shapes)
        assert signature(labelled) in known
        request = schema([{"form": sample["form"]}], shapes=shapes)
        assert request.word_starts("ids").shape == request.word_starts("chars").shape
        assert request.word_starts("ids").shape == labelled["tags"].shape
        seen += [signature(request)] * (signature(request) not in seen)
    assert 1 < len(seen) <= 8


def test_subwords_and_flat_characters_agree_on_the_words_with_no_labels():
    samples = [{"w": ["ab"] * n} for n in (1, 2, 5)]
    schema = t2a.Schema(
        ids=t2a.Text("w", bos="<s>"),
        chars=t2a.Text("w", tokenizer="chars", flat=True, aligned_with="ids"),
    ).fit(samples)
    shapes = t2a.DataLoader(schema.encode(samples), 3).shapes
    other = t2a.DataLoader(schema.encode(samples[:2]), 3, shapes=shapes, pad_last=True)
    for batch in (schema(samples[:1], shapes=shapes), other.peek()):
        assert batch.word_starts("ids").shape == batch.word_starts("chars").shape == (3, 5)


def test_words_keep_their_width_beside_an_axis_that_is_as_wide_by_chance():
    schema = t2a.Schema(
        ids=t2a.Text("w", bos="<s>"), chars=t2a.Text("w", tokenizer="chars", flat=True)
    ).fit(samples := [{"w": ["abc"] * 2}, {"w": ["abc"] * 3}])
    loader = t2a.DataLoader(rows := t2a.pack(schema.encode(samples), 4), 1)
    assert signature(t2a.collate(rows[:1], shapes=loader.shapes)) == signature(loader.peek())
