"""Alignment covers every axis, down to the words, that two fields have."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import reference
from text2array_jax import Label, Number, Schema, Text

documents = st.lists(st.lists(st.sampled_from(["a", "bb", "ccc"]), max_size=4), max_size=3)
caps = st.none() | st.integers(1, 3)


def test_unequal_inner_lists_are_refused():
    samples = [{"w": [["a"]], "t": [["X"]]}, {"w": [["a", "b"], ["c"]], "t": [["X"], ["Y", "Z"]]}]
    schema = Schema(w=Text(), t=Label(aligned_with="w")).fit(samples)
    with pytest.raises(ValueError, match="'t' of sample 1 has 1 entries on axis 2, but 'w' has 2"):
        schema.encode(samples)


@given(st.lists(documents), st.tuples(caps, caps), st.booleans(), st.booleans())
def test_nested_fields_are_cut_alike(values, most, left, by_pad):
    values = [[["a"]], *values]
    samples = [{"w": own, "n": [list(map(len, words)) for words in own]} for own in values]
    limits = {"max_len": most, "overflow": "truncate_left" if left else "truncate"}
    schema = Schema(
        w=Text() if by_pad else Text(**limits),
        c=Text("w", tokenizer="chars", aligned_with="w"),
        n=Number(dtype="int8", aligned_with="w"),
    ).fit(samples)
    data = schema.encode(samples)
    loader = t2a.DataLoader(
        data, len(data), pad={"w": t2a.Pad(**limits)} if by_pad else None, device=False
    )
    batch, wanted = loader.peek(), [reference.cut(own["n"], most, left) for own in samples]
    assert reference.unpad(batch, "n") == wanted
    spelled = reference.unpad(batch, "c")
    assert [[list(map(len, words)) for words in own] for own in spelled] == wanted
    assert batch["w"].shape == batch["n"].shape == batch["c"].shape[:3]
    assert loader.report().truncated["n"] == loader.report().truncated["w"]


def test_nested_subwords_are_cut_at_a_word_with_their_tags():
    bert = t2a.Subwords("google-bert/bert-base-cased")
    schema = Schema(w=Text(tokenizer=bert, max_len=(None, 5)), n=Number(aligned_with="w"))
    [sample] = schema.encode([{"w": [["a", "Zanzibar"], ["a", "b"]], "n": [[1, 2], [3, 4]]}])
    assert schema.decode("w", sample["w"]) == [["a"], ["a", "b"]]
    assert sample["n"] == [[1], [3, 4]]


def test_axes_below_the_words_are_free():
    samples = [{"w": ["né", "a"], "features": [["x"], ["y", "z", "x"]]}]
    schema = Schema(
        w=Text(),
        chars=Text("w", tokenizer="chars", aligned_with="w", max_len=(None, 1)),
        raw=Text("w", tokenizer="bytes", aligned_with="chars"),
        features=Label(aligned_with="chars"),
    ).fit(samples)
    batch = schema(samples)
    lengths = [batch.lengths(name, 2).tolist() for name in ("chars", "raw", "features")]
    assert lengths == [[[1, 1]], [[3, 1]], [[1, 3]]]


TAGGED = [{"w": list("abcde"), "t": list("XYXYX")}, {"w": list("ab"), "t": list("XY")}]


def test_aligned_fields_that_are_cut_apart_keep_their_own_lengths():
    data = Schema(w=Text(), t=Label(aligned_with="w")).fit(TAGGED).encode(TAGGED)
    pad = dict.fromkeys("wt", t2a.Pad(length=8))
    windows = t2a.collate(t2a.windows(data, {"w": 3, "t": None}), pad=pad)
    assert [windows.lengths(name).tolist() for name in "wt"] == [[3, 2, 2], [5, 5, 2]]
    rows = t2a.collate(t2a.pack(data, {"w": 3, "t": 8}, overflow="truncate"), pad=pad)
    assert [rows.segment_ids(name)[0].sum() for name in "wt"] == [3, 5]


def test_serving_without_the_leading_label_aligns_no_more_axes():
    sample = {"t": ["X", "Y"], "c": [["a", "b"], ["c"]], "f": [[1, 2, 3], [4, 5, 6]]}
    schema = Schema(t=Label(), c=Text(aligned_with="t"), f=Number(aligned_with="t")).fit([sample])
    assert schema([{"c": sample["c"], "f": sample["f"]}])["f"].shape == (1, 2, 3)


def test_word_starts_are_as_wide_without_the_labels():
    sample = {"w": ["Zanzibar", "sleeps"], "t": ["X", "Y"]}
    words = Text(tokenizer=t2a.Subwords("google-bert/bert-base-cased"))
    schema = Schema(w=words, t=Label(aligned_with="w")).fit([sample])
    assert schema([{"w": sample["w"]}]).word_starts("w").tolist() == [[1, 5]]
    fixed = schema([{"w": sample["w"]}], pad={"w": t2a.Pad(length=10)})
    assert fixed.word_starts("w").tolist() == [[1, 5] + [0] * 8]
