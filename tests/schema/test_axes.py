"""Fields on one axis are cut and padded together, in training and in serving."""

import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

D = t2a.Dataset.from_arrays
STORY = {"w": [["Zanzibar", "sleeps", "now"], ["Hi"]], "tags": [["A", "B", "C"], ["D"]]}


@pytest.fixture(scope="module")
def bert():
    return t2a.Subwords("google-bert/bert-base-cased")


def lists(batch):
    return {name: array.tolist() for name, array in batch.items()}


@pytest.mark.parametrize("pad", [t2a.Pad(side="left"), t2a.Pad(side="left", max_len=3)])
@pytest.mark.parametrize("trip", [lambda x: x, lambda x: json.loads(json.dumps(x))])
def test_serving_pads_equally_long_fields_as_the_loader_did(pad, trip):
    data, pads = D(words=[[1, 2, 3, 4], [5]], tags=[[6, 7, 8, 9], [6]]), {"words": pad}
    loader = t2a.DataLoader(data, 2, pad=pads | {"tags": t2a.Pad()}, device=False)
    assert loader.peek()["tags"][1, -1] == 6
    for samples in (data, [dict(sample) for sample in data]):
        served = t2a.collate(samples, pad=pads, shapes=trip(loader.shapes))
        assert lists(served) == lists(loader.peek())


def test_serving_keeps_apart_what_the_loader_kept_apart():
    data = D(src=[[1, 2], [3]], tgt=[[4, 5], [6, 7]])
    pad = {"src": t2a.Pad(length=3, side="left"), "tgt": t2a.Pad(length=3)}
    shapes = pickle.loads(pickle.dumps(t2a.DataLoader(data, 1, pad=pad).shapes))
    assert t2a.collate(data[:1], pad=pad, shapes=shapes)["tgt"].tolist() == [[4, 5, 0]]


def test_a_field_that_is_cut_by_chance_gets_a_warning():
    data, pad = D(src=[[1, 2, 3], [4]], tgt=[[5, 6, 7], [8]]), {"src": t2a.Pad(max_len=2)}
    with pytest.warns(UserWarning, match="'tgt' is as long as 'src'.*larger max_len"):
        assert t2a.DataLoader(data, 2, pad=pad).peek()["tgt"].shape == (2, 2)
    parted = t2a.DataLoader(data, 2, pad=pad | {"tgt": t2a.Pad(max_len=99)})
    assert parted.peek()["tgt"].shape == (2, 3)


def test_an_added_field_lies_on_a_sequence_rather_than_on_the_segments():
    batch = t2a.collate(t2a.pack(D(y=[0, 1], ids=[[5], [6]]), 8).with_fields(w=[[0.5, 0.5]]))
    assert batch["w"].shape == batch["ids"].shape == (1, 8)
    assert batch.segment_ids("w").tolist() == batch.segment_ids("ids").tolist()


def test_nested_subwords_know_their_words(bert):
    schema = t2a.Schema(w=t2a.Text(tokenizer=bert), tags=t2a.Label(aligned_with="w")).fit([STORY])
    loader = t2a.DataLoader(schema.encode([STORY]), 1, device=False)
    for batch in (
        schema([STORY]),
        loader.peek(),
        schema([{"w": STORY["w"]}], shapes=loader.shapes),
    ):
        assert batch.word_starts("w").tolist() == [[[1, 5, 7], [1, 0, 0]]]
        ones = np.ones_like(batch["w"])
        assert batch.pool("w", ones, "sum").tolist() == [[[4, 2, 1], [1, 0, 0]]]
        assert schema.decode("tags", [[[0, 1, 2], [3, 0, 0]]], like=batch) == [STORY["tags"]]


@given(st.data())
def test_each_nested_tag_stays_with_its_word(bert, choices):
    draw, words = choices.draw, st.sampled_from(["Zanzibar", "sleeps", "now", "Hi"])
    stories = draw(
        st.lists(
            st.lists(st.lists(words, min_size=1, max_size=4), min_size=1, max_size=3),
            min_size=1,
            max_size=3,
        )
    )
    samples = [{"w": story, "tags": story} for story in stories]
    caps, ends = st.none() | st.integers(6, 9), st.sampled_from(["truncate", "truncate_left"])
    text = t2a.Text(tokenizer=bert, max_len=(None, draw(caps)), overflow=draw(ends))
    schema, data = t2a.Schema(w=text, tags=t2a.Label(aligned_with="w")).fit_encode(samples)
    data = draw(st.sampled_from([data, t2a.pack(data, 4), t2a.Dataset.from_arrow(data.to_arrow())]))
    most = draw(st.none() | st.integers(1, 2)), draw(st.none() | st.integers(1, 8))
    pad = {
        "w": t2a.Pad(
            max_len=most, overflow=draw(ends), side=draw(st.sampled_from(["left", "right"]))
        )
    }
    for batch in [
        t2a.collate(list(data), pad=pad),
        *t2a.DataLoader(data, 2, pad=pad, device=False),
    ]:
        firsts = np.take_along_axis(batch["w"], batch.word_starts("w"), -1)[batch.mask("tags")]
        tags = schema.decode("tags", batch["tags"][batch.mask("tags")])
        assert [token[0] for token in schema.decode("w", firsts)] == [tag[0] for tag in tags]


def test_type_ids_follow_a_flat_pair(bert):
    schema = t2a.Schema(ids=t2a.Pair("q", "a", tokenizer=bert), types=t2a.TypeIds("ids"))
    batch = schema(
        [{"q": "Why", "a": ["no", "not now"]}], pad={"ids": t2a.Pad(flat=True, length=12)}
    )
    assert batch["ids"].shape == (1, 12)
    assert batch["types"].tolist() == [[0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1, 0]]


def test_a_vector_for_each_sentence_is_not_cut_with_the_words():
    sample = STORY | {"v": [[0.5, 1.5], [2.5, 3.5]]}
    schema = t2a.Schema(w=t2a.Text(max_len=(None, 1)), v=t2a.Number(aligned_with="w")).fit([sample])
    assert schema([sample])["v"].tolist() == [sample["v"]]
    with pytest.raises(ValueError, match="2 entries on axis 2, but 'w' has 3"):
        schema([STORY | {"v": [[0.5, 1.5], [2.5]]}])


def test_a_repeated_answer_is_masked_alike_in_every_window():
    schema = t2a.Schema(
        w=t2a.Text(max_len=1, overflow="window"),
        ids=t2a.Text("a", prompt="q", max_len=3),
        loss=t2a.AnswerMask("ids"),
    )
    _, data = schema.fit_encode([{"w": "x y", "q": "q", "a": "a b c"}])
    assert [row["loss"] for row in data] == [[False, True, True]] * 2
    assert data.stats()["ids"].truncated == 1


def test_serving_does_not_cut_a_field_that_is_as_long_as_the_words_by_chance():
    samples = [{"w": ["a", "b", "c"], "v": [1, 2, 3]}, {"w": ["a"], "v": [1, 2]}]
    schema, data = t2a.Schema(w=t2a.Text(bos="<s>"), v=t2a.Number()).fit_encode(samples)
    pad = {"w": t2a.Pad(max_len=3)}
    shapes = t2a.DataLoader(data, 1, pad=pad).shapes
    assert schema(samples[:1], pad=pad, shapes=shapes)["v"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("cut", [t2a.pack, t2a.windows])
def test_rows_with_word_starts_join_their_stored_copy(cut, tmp_path):
    samples = [{"w": ["a", "b"], "tags": ["X", "Y"]}] * 3
    schema = t2a.Schema(w=t2a.Text(bos="<s>"), tags=t2a.Label(aligned_with="w")).fit(samples)
    rows = cut(schema.encode(samples), 8 if cut is t2a.pack else {"w": 8})
    rows.save(tmp_path)
    joined = t2a.collate(t2a.concatenate([rows, t2a.Dataset.load(tmp_path)]))
    assert joined.word_starts("w").tolist() == t2a.collate(rows).word_starts("w").tolist() * 2


def test_flat_subwords_that_windows_cut_join_their_copy_and_their_source(bert):
    whole = t2a.Schema(w=t2a.Text(tokenizer=bert, flat=True)).encode([{"w": STORY["w"][0]}])
    rows = t2a.windows(whole, 4).select("w")
    for one, other in itertools.permutations([whole, rows, t2a.Dataset.from_samples(rows)], 2):
        assert list(t2a.concatenate([one, other])) == [*one, *other]


def test_flat_subwords_that_know_their_words_join_no_others(bert):
    fields = t2a.Text(tokenizer=bert, flat=True), t2a.Text(tokenizer=bert)
    parts = [t2a.Schema(w=field).encode([{"w": STORY["w"][0]}]) for field in fields]
    with pytest.raises(ValueError, match="field 'w' has another vocabulary or padding"):
        t2a.concatenate(parts)


@pytest.mark.parametrize("length", [{"tags": 3, "w": None}, {"tags": 3, "w": 2}])
def test_nested_word_starts_are_packed_like_their_ids(bert, length):
    schema = t2a.Schema(tags=t2a.Label(aligned_with="w"), w=t2a.Text(tokenizer=bert))
    rows = t2a.pack(schema.fit_encode([STORY])[1], length)
    for samples in rows, list(rows):
        starts = t2a.collate(samples).word_starts("w")
        # The tags were parted from them, so they are as wide as the ids less [CLS] and [SEP].
        assert starts.tolist() == [[[1, 5, 7, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0]]]
