import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

import text2array_jax as t2a

TAGS = ["O", *(f"{prefix}-{label}" for prefix in "BIES" for label in ("X", "creative-work"))]


def by_seqeval(tags):
    return [(first, last + 1, label) for label, first, last in get_entities(tags)]


def test_all_short_sequences_are_read_as_seqeval_reads_them():
    for tags in map(list, itertools.product(TAGS, repeat=4)):
        assert t2a.find_spans(tags) == by_seqeval(tags)


@given(st.lists(st.sampled_from(TAGS)))
def test_bilou_is_bioes_with_other_letters(tags):
    bilou = [tag.replace("E-", "L-").replace("S-", "U-") for tag in tags]
    assert t2a.find_spans(np.array(bilou)) == by_seqeval(tags)


def test_tokens_with_no_characters_are_in_no_span():
    offsets = [[0, 0], [0, 3], [4, 4], [4, 8], [0, 0]]
    assert t2a.find_spans(["B-X", "I-X", "B-Y", "I-Y", "I-Y"], offsets) == [
        (0, 3, "X"),
        (4, 8, "Y"),
    ]
    assert t2a.find_spans(["B-X", None, "O", "O", "B-X"], offsets) == []
    assert t2a.find_spans([], []) == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (([0, 1],), "schema.decode"),
        (([["O"]],), "for each text"),
        (("O B-X",), "split them"),
        ((["O", "INTJ"],), "tag 1 is 'INTJ'"),
        ((["O"], [[0, 1], [1, 2]]), r"the shape \(1, 2\)"),
    ],
)
def test_what_is_refused(arguments, said):
    with pytest.raises((TypeError, ValueError), match=said):
        t2a.find_spans(*arguments)


@pytest.mark.parametrize("model", ["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
@pytest.mark.parametrize("scheme", ["bio", "bioes"])
def test_the_entities_of_wnut_come_back_through_windows_and_packing(corpora, model, scheme):
    samples = []
    for sentence in t2a.read(corpora / "wnut17" / "wnut17train.conll", names=["words", "tags"]):
        words, tags = sentence["words"], sentence["tags"]
        starts = [0, *itertools.accumulate(len(word) + 1 for word in words)]
        found = t2a.find_spans(tags)
        assert found == by_seqeval(tags)
        spans = [(starts[first], starts[after] - 1, label) for first, after, label in found]
        samples.append({"text": " ".join(words), "spans": spans})
    ids = t2a.Text("text", tokenizer=t2a.Subwords(model), max_len=24, overflow="window", overlap=6)
    schema, data = t2a.Schema(
        ids=ids, tags=t2a.Tags("spans", of="ids", scheme=scheme), offsets=t2a.Offsets("ids")
    ).fit_encode(samples)
    loader = t2a.DataLoader(t2a.pack(data, 64), 256, shuffle=True)
    results = loader.collect(lambda b: (b["tags"], b["offsets"]), like="ids", unpack=True)
    found = [t2a.find_spans(schema.decode("tags", tags), offsets) for tags, offsets in results]
    assert found == [sample["spans"] for sample in samples]
    assert sum(map(len, found)) == 1975
