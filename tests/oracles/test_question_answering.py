"""Question answering on XQuAD, against the preprocessing of transformers' guide to that task."""

import collections
import doctest
import re
import string
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import text2array_jax as t2a

pytestmark = pytest.mark.filterwarnings("ignore:.*widens")

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
LENGTH, OVERLAP, LONGEST_ANSWER = 128, 32, 30


@pytest.fixture(scope="module")
def questions(corpora):
    return list(t2a.read(corpora / "xquad" / "xquad.en.json", records="data.paragraphs.qas"))


def ours(model, samples):
    options = {"max_len": LENGTH, "overflow": "window", "overlap": OVERLAP}
    schema = t2a.Schema(
        ids=t2a.Pair("question", "context", tokenizer=model, **options),
        types=t2a.TypeIds("ids"),
        answers=t2a.Spans(of="ids"),
        offsets=t2a.Offsets("ids"),
    )
    return schema.encode(samples)


def theirs(model, samples):
    """For each window: its sample, its Encoding, and the positions of its context."""
    found = AutoTokenizer.from_pretrained(model)(
        [sample["question"] for sample in samples],
        [sample["context"] for sample in samples],
        truncation="only_second",
        max_length=LENGTH,
        stride=OVERLAP,
        return_overflowing_tokens=True,
    )
    for source, window in zip(found["overflow_to_sample_mapping"], found.encodings, strict=True):
        yield source, window, [at for at, text in enumerate(window.sequence_ids) if text == 1]


def targets(answer, offsets, context):
    start, end = answer["answer_start"], answer["answer_start"] + len(answer["text"])
    if start < offsets[context[0]][0] or offsets[context[-1]][1] < end:
        return [0, 0]
    first = max(at for at in context if offsets[at][0] <= start)
    return [first, min(at for at in context if offsets[at][1] >= end)]


@pytest.mark.parametrize("model", [MODEL, "FacebookAI/roberta-base"])
def test_windows_and_targets(model, questions):
    rows = ours(model, questions)
    assert len(rows) > 2 * len(questions)
    for row, (source, window, context) in zip(rows, theirs(model, questions), strict=True):
        assert (row["window_source"], row["window_margin"]) == (source, context[0])
        assert (row["ids"], row["types"]) == (window.ids, window.type_ids)
        assert row["answers"] == [targets(questions[source]["answers"][0], window.offsets, context)]


def scores(answers, samples):
    """EM and F1, as SQuAD defines them."""

    def words(text):
        bare = text.lower().translate(str.maketrans("", "", string.punctuation))
        return re.sub(r"\b(a|an|the)\b", " ", bare).split()

    def of_one(answer, sample):
        found, gold = words(answer), words(sample["answers"][0]["text"])
        shared = (collections.Counter(found) & collections.Counter(gold)).total()
        return found == gold, 2 * shared / (len(found) + len(gold))

    return 100 * np.mean(list(map(of_one, answers, samples)), axis=0)


def answer_of_the_recipe():
    page = Path(__file__).parents[2] / "docs" / "recipes" / "question-answering.md"
    examples = doctest.DocTestParser().get_examples(page.read_text("utf-8"))
    [source] = (each.source for each in examples if each.source.startswith("def answer"))
    exec(source, names := {"np": np})
    return names["answer"]


def test_the_gold_spans_give_the_gold_answers_back(questions):
    def gold(batch):
        is_end = np.arange(batch["ids"].shape[1]) == batch["answers"][:, 0, :, None]
        return *is_end.swapaxes(0, 1), batch["offsets"]

    schema = t2a.Schema(
        ids=t2a.Text("context", tokenizer=t2a.Subwords(MODEL)),
        answers=t2a.Spans(of="ids"),
        offsets=t2a.Offsets("ids"),
    )
    results = t2a.DataLoader(schema.encode(questions), 64, device=False).collect(gold, like="ids")
    found = [
        sample["context"][offsets[start][0, 0] : offsets[end][0, 1]]
        for sample, (start, end, offsets) in zip(questions, results, strict=True)
    ]
    assert scores(found, questions)[0] > 99  # the others end inside a token


@torch.no_grad()
def test_the_recipe_scores_as_well_with_a_pretrained_model(questions):
    samples, model = questions[:200], AutoModelForQuestionAnswering.from_pretrained(MODEL)
    by_window = {}

    def predict(batch):
        output = model(torch.tensor(batch["ids"]), attention_mask=torch.tensor(batch.mask("ids")))
        start, end = output.start_logits.numpy(), output.end_logits.numpy()
        by_window.update(zip(batch.index.tolist(), zip(start, end, strict=True), strict=True))
        return start, end, batch["offsets"]

    loader = t2a.DataLoader(ours(MODEL, samples), 8, bucket_by="ids", device=False)
    results, answer = loader.collect(predict, like="ids", unpack=True), answer_of_the_recipe()
    found = [answer(sample, *result) for sample, result in zip(samples, results, strict=True)]

    # The windows are the same, so their logits serve again. Here the best of any window wins.
    best = [(-np.inf, "")] * len(samples)
    for row, (source, window, context) in enumerate(theirs(MODEL, samples)):
        (start, end), offsets = by_window[row], window.offsets
        pairs = [
            (a, b) for a in context for b in range(a, min(a + LONGEST_ANSWER, context[-1] + 1))
        ]
        a, b = max(pairs, key=lambda pair: start[pair[0]] + end[pair[1]])
        text = samples[source]["context"][offsets[a][0] : offsets[b][1]]
        best[source] = max(best[source], (start[a] + end[b], text))
    wanted = scores([text for _, text in best], samples)
    assert wanted[0] > 60
    assert (scores(found, samples) >= wanted - 1).all()
