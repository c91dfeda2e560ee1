"""Options that number or spell classes and tokens, and that a user may get subtly wrong."""

import collections
import functools

import numpy as np
import pytest

import text2array_jax as t2a

IDS = {"B-PER": 1, "I-PER": np.int64(2), "O": 0}


def test_the_values_of_a_dict_are_the_ids():
    fields = {"one": t2a.Label("x", classes=IDS), "set": t2a.MultiLabel("x", classes=IDS)}
    text = t2a.Text("x", tokenizer="whitespace", vocab=IDS)
    batch = t2a.Schema(fields, text=text)([{"x": "B-PER"}, {"x": "O"}])
    assert batch["one"].tolist() == batch["set"].argmax(1).tolist() == [1, 0]
    assert batch["text"].tolist() == [[1], [0]]


def test_other_dicts_keep_the_order_of_their_keys():
    with pytest.warns(UserWarning, match="values of classes are not the numbers 0 to 1"):
        assert t2a.Label(classes={"b": 2, "a": 1}).classes == ("b", "a")
    assert t2a.Text(vocab=collections.Counter("bbba")).vocab == ("b", "a")
    assert t2a.Label(classes={"b": "beta", "a": "alpha"}).classes == ("b", "a")


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (t2a.Label, "normalize"),
        (t2a.Text, "flat"),
        (t2a.Text, "presplit"),
        (t2a.Pad, "flat"),
        (functools.partial(t2a.DataLoader, [{"x": 1}], 1), "shuffle"),
        (functools.partial(t2a.BatchIterator, [{"x": 1}]), "drop_last"),
        (functools.partial(t2a.BucketIterator, [{"x": 1}], len), "sort_bucket"),
        (functools.partial(t2a.attention_mask, [[1]]), "causal"),
        (functools.partial(t2a.Subwords, "any"), "add_special_tokens"),
    ],
)
def test_no_boolean_option_takes_a_function(call, option):
    with pytest.raises(TypeError, match=f"{option} must be True or False"):
        call(**{option: str.upper})


@pytest.mark.parametrize("other", ["GOOD", "good.", "ｇｏｏｄ"])
def test_other_spellings_are_warned_of_or_merged(other):
    samples = [{"x": "good"}, {"x": other}, {"x": "good"}]
    with pytest.warns(UserWarning, match="differ only in spelling"):
        t2a.Schema(x=t2a.Label()).fit(samples)
    schema, data = t2a.Schema(x=t2a.Label(normalize=True)).fit_encode(samples)
    assert schema.decode("x", data.column("x")) == ["good"] * 3


def test_marks_and_listed_classes_are_no_spellings():
    samples = [{"x": mark} for mark in (".", "..", "...", "…", "A", "A+")]
    assert t2a.Schema(x=t2a.Label()).fit(samples).size("x") == 6
    listed = t2a.Schema(x=t2a.Label(classes=["a.", "a"], normalize=True))
    assert listed([{"x": "A"}, {"x": "A."}])["x"].tolist() == [1, 0]


def test_sep_makes_a_list_of_a_string_of_labels():
    samples = [{"w": "in Ulm", "t": "O  B-LOC "}, {"w": "so far", "t": None}, {"w": "", "t": ""}]
    tags = t2a.Label(aligned_with="w", sep=" ", missing=[None])
    batch = t2a.Schema(w=t2a.Text(), t=tags).fit(samples)(samples)
    assert np.where(batch.mask("t"), batch["t"], -1).tolist() == [[1, 0], [-1, -1], [-1, -1]]
    with pytest.raises(ValueError, match='give it a list, or set sep=" "'):
        t2a.Schema(w=t2a.Text(), t=t2a.Label(aligned_with="w")).fit_encode(samples[:1])


def test_a_set_of_labels_for_each_word():
    samples = [
        {"w": ["she", "runs", "!"], "f": ["Case=Nom|Number=Sing", "Number=Sing", "_"]},
        {"w": ["so"]},
    ]
    feats = t2a.MultiLabel(sep="|", aligned_with="w", missing=["_", None])
    schema, data = t2a.Schema(w=t2a.Text(), f=feats).fit_encode(samples)
    batch = t2a.collate(t2a.pack(data, 5))
    assert batch["f"].astype(int).tolist() == [[[1, 1], [0, 1], [0, 0], [0, 0], [0, 0]]]
    assert batch.mask("f").all(-1).tolist() == [[True, True, False, False, False]]
    assert schema.decode("f", data[0]["f"]) == [["Case=Nom", "Number=Sing"], ["Number=Sing"], []]
    with pytest.warns(UserWarning, match="for one class.*aligned_with"):
        t2a.Schema(f=t2a.MultiLabel(sep="|")).fit_encode(samples[:1])


def test_eos_ends_a_row_even_where_it_is_also_the_pad():
    smol = t2a.Subwords("HuggingFaceTB/SmolLM2-135M-Instruct")
    eos = t2a.Schema(x=t2a.Text(tokenizer=smol)).special_ids("x")["eos"]
    for options, wanted in [({}, ""), ({"side": "left"}, "Hello there")]:
        schema = t2a.Schema(x=t2a.Text(tokenizer=smol, **options))
        assert schema.decode("x", [eos, 19556, 665, eos], join=True) == wanted
    begins = t2a.Schema(x=t2a.Text(tokenizer=smol, bos="<|im_end|>"))
    assert begins.decode("x", [eos, 19556, 665, eos], join=True) == "Hello there"


@pytest.mark.parametrize("missing", [(), [None]])
def test_numbers_take_the_depth_of_the_samples_that_have_values(missing):
    samples = [{"x": []}] * 40 + [{"x": [[1, 2]]}] + [{"x": []}] * 400
    _, data = t2a.Schema(x=t2a.Number(missing=missing)).fit_encode(samples)
    assert list(data) == samples
