"""Heads point at the same word wherever their sentence is put."""

import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a


@st.composite
def treebanks(draw):
    """Sentences in which every word is another number."""
    samples, first = [], 1
    for size in draw(st.lists(st.integers(0, 7), min_size=1, max_size=6)):
        others = [[n for n in range(-1, size + 1) if n != own] for own in range(1, size + 1)]
        heads = [draw(st.sampled_from(own)) for own in others]
        samples.append({"words": list(map(str, range(first, first + size))), "heads": heads})
        first += size
    return samples


def schema_of(**words):
    text = t2a.Text(vocab=list(map(str, range(50))), **words)
    return t2a.Schema(words=text, heads=t2a.Head(aligned_with="words"))


def head_words(samples):
    """Each word's head word, which for a root is itself; None if the file gives none."""
    return {
        int(word): None if head < 0 else int(sample["words"][head - 1] if head else word)
        for sample in samples
        for word, head in zip(sample["words"], sample["heads"], strict=True)
    }


def check(batch, samples):
    """A head is unmasked just if its word is in the same segment, and then points at that."""
    wanted, batch = head_words(samples), jax.device_get(batch)
    arrays = batch["words"], batch["heads"], batch.mask("heads"), batch.segment_ids("heads")
    for words, heads, mask, segments in zip(*arrays, strict=True):
        assert not heads[~mask].any()
        for at in np.flatnonzero(segments):
            head = wanted[words[at]]
            assert mask[at] == (head in words[segments == segments[at]].tolist())
            assert not mask[at] or (words[heads[at]], segments[heads[at]]) == (head, segments[at])


CUTS = [{}, *({"max_len": 3, "overflow": own} for own in ("truncate", "truncate_left", "window"))]
ROUTES = [
    lambda data: data,
    lambda data: t2a.pack(data, 9),
    lambda data: t2a.pack(data, 4),
    lambda data: t2a.pack(data, 4, strategy="concat"),
    lambda data: t2a.pack(data, 2, overflow="truncate_left"),
    lambda data: t2a.windows(data.select("words", "heads"), 3, 1),
    lambda data: t2a.Dataset.from_arrow(t2a.pack(data, 5).to_arrow()),
    lambda data: [dict(row) for row in t2a.pack(data, 5)],
]
PADS = [None, t2a.Pad(length=11), t2a.Pad(max_len=2), t2a.Pad(max_len=2, overflow="truncate_left")]
sides = st.sampled_from(["right", "left"])


@given(treebanks(), *map(st.sampled_from, (CUTS, ROUTES, PADS)), sides)
def test_every_unmasked_head_is_the_files(samples, cut, route, pad, side):
    data = route(schema_of(side=side, **cut).encode(samples))
    pad = pad and {"words": pad}
    for batch in t2a.DataLoader(data, 2, pad=pad, max_shapes=None, device=False):
        check(batch, samples)
    if len(data):
        check(t2a.collate(data, pad=pad), samples)


@given(treebanks(), st.sampled_from([None, 9]), st.sampled_from(["words", "heads"]), sides)
def test_collected_heads_decode_to_the_files_numbers(samples, row, like, side):
    samples = [own | {"heads": [max(head, 0) for head in own["heads"]]} for own in samples]
    schema = schema_of(side=side)
    data = schema.encode(samples)
    loader = t2a.DataLoader(t2a.pack(data, row) if row else data, 3, device=False)
    found = loader.collect(lambda own: (own["heads"], own["words"]), like=like, unpack=bool(row))
    heads, words = zip(*pickle.loads(pickle.dumps(found)), strict=True)
    assert schema.decode("heads", heads) == [own["heads"] for own in samples]
    assert schema.decode("words", words) == [own["words"] for own in samples]


def test_predictions_decode_within_their_own_sentence():
    schema = schema_of(side="left")
    samples = [{"words": ["1", "2", "3"]}, {"words": ["4", "5"]}]
    rows = t2a.pack(schema.encode(samples, serving=True), 6)
    batch, predicted = t2a.collate(rows), np.array([[0, 0, 1, 3, 5, 3]])
    assert not batch.mask("heads").any()
    assert schema.decode("heads", predicted, like=batch) == [[None, 1, 0, 2, None]]
    found = t2a.DataLoader(rows, 1).collect(lambda _: predicted, like="words", unpack=True)
    assert schema.decode("heads", found) == [[None, 1, 0], [2, None]]
    with pytest.raises(IndexError, match=r"position 5 is outside.*collect"):
        schema.decode("heads", found[1].tolist())
    assert schema.decode("heads", [1, 1, 1]) == [2, 0, 2]


def test_overlapping_windows_give_each_word_a_head_of_the_whole_sentence():
    sample = {"words": list("12345678"), "heads": [0, 1, 2, 3, 4, 5, 6, 7]}
    schema = schema_of(max_len=4, overflow="window", stride=1, side="left")
    loader = t2a.DataLoader(schema.encode([sample]), 2, pad={"words": t2a.Pad(length=6)})
    found = loader.collect(lambda batch: batch["heads"], like="heads", unpack=True)
    assert schema.decode("heads", found) == [sample["heads"]]


@pytest.mark.parametrize("layout", ["packed", "left"])
def test_the_treebank_cut_at_20_words(ewt, layout):
    schema = t2a.Schema(
        words=t2a.Text("form", max_len=20, side="left" if layout == "left" else "right"),
        heads=t2a.Head("head", aligned_with="words"),
    ).fit(ewt)
    data, packed = schema.encode(ewt), layout == "packed"
    loader = t2a.DataLoader(t2a.pack(data, 128) if packed else data, 64, device=False)

    def head_word(batch):
        words = np.take_along_axis(batch["words"], batch["heads"], axis=1)
        return np.where(batch.mask("heads"), words, 0)

    found = loader.collect(head_word, like="words", unpack=packed)
    for sentence, words in zip(
        ewt, schema.decode("words", found, skip_specials=False), strict=True
    ):
        forms = [*sentence["form"][:20], *["<pad>"] * 200]
        heads = enumerate(sentence["head"][:20], 1)
        assert words == [forms[(head or own) - 1] for own, head in heads]
    assert data.stats()["heads"].missing == sum(h > 20 for own in ewt for h in own["head"][:20])


@pytest.mark.parametrize("heads", [["2", "0", "_"], [2.0, 0.0, np.nan], np.array([2, 0, -1])])
def test_heads_as_files_and_tables_spell_them(heads):
    batch = schema_of()([{"words": ["1", "2", "3"], "heads": heads}])
    assert batch["heads"].tolist() == [[1, 1, 0]]
    assert batch.mask("heads").tolist() == [[True, True, False]]


@pytest.mark.parametrize("head", [3, 2, -2, "x", 1.5, True])
def test_a_head_that_is_no_other_word_is_refused(head):
    samples = [{"words": ["1"], "heads": [0]}, {"words": ["1", "2"], "heads": [0, head]}]
    with pytest.raises(ValueError, match=r"'heads' of sample 1 gives word 2 the head.*missing="):
        schema_of().encode(samples)


def test_other_bad_input():
    with pytest.raises(KeyError, match="no field 'heads'"):
        schema_of().encode([{"words": ["1"]}])
    with pytest.raises(ValueError, match="one list of heads"):
        schema_of().encode([{"words": [["1"]], "heads": [[0]]}])
    with pytest.raises(TypeError, match="argmax"):
        schema_of().decode("heads", [[0.5]])


@pytest.mark.parametrize("packed", [False, True])
def test_predictions_decode_when_the_data_has_no_heads(packed):
    samples = [{"words": ["1", "2", "3"]}, {"words": ["4", "5", "6", "7"]}]
    schema = schema_of(side="left")
    data = schema.without("heads").encode(samples)
    loader = t2a.DataLoader(t2a.pack(data, 8) if packed else data, 2)

    def second_word(batch):
        positions = batch.positions("words")
        return np.arange(positions.shape[1]) - positions + 1

    found = loader.collect(second_word, like="words", unpack=packed)
    assert schema.decode("heads", found) == [[2, 0, 2], [2, 0, 2, 2]]
