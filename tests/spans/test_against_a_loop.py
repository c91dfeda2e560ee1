"""Spans, Tags and Offsets on every route, against a plain loop over the tokens of each row."""

import functools
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import text2array_jax as t2a

pytestmark = pytest.mark.filterwarnings("ignore:.*(widens|is as long as|cuts the pairs)")

#: Each word with its pieces under BERT.
PIECES = {
    "Rain": ["Rain"],
    "on": ["on"],
    "Zanzibar": ["Z", "##an", "##zi", "##bar"],
    "Owls": ["O", "##wl", "##s"],
}
CLASSES = ["O", *(f"{prefix}-{label}" for label in "XY" for prefix in "BIES")]
KINDS = ["words", "presplit", "hashed", "chars", "subwords", "split subwords", "pair"]


@functools.cache
def bert():
    return t2a.Subwords("google-bert/bert-base-cased")


def tokens_of(text, kind):
    """The start and end of each token."""
    if kind == "chars":
        return [(at, at + 1) for at in range(len(text))]
    found = []
    for word in re.finditer(r"\S+", text):
        start = word.start()
        for piece in PIECES[word[0]] if "subwords" in kind or kind == "pair" else [word[0]]:
            found.append((start, start := start + len(piece.removeprefix("##"))))
    return found


@st.composite
def samples_of(draw, kind):
    """A sample whose spans, in characters, are apart. They may begin and end inside tokens."""
    words = draw(st.lists(st.sampled_from(list(PIECES)), max_size=3 if kind == "chars" else 7))
    text = (" " if kind == "presplit" else draw(st.sampled_from([" ", " \n"]))).join(words)
    tokens, spans, at = tokens_of(text, kind), [], 0
    while (first := at + draw(st.integers(0, 3))) < len(tokens):
        at = min(first + draw(st.integers(1, 4)), len(tokens))
        start, end = tokens[first][0], tokens[at - 1][1]
        start += draw(st.booleans()) and tokens[first][1] - start > 1
        spans.append([start, end, draw(st.sampled_from("XY"))])
    question = " ".join(draw(st.lists(st.sampled_from(["on", "Rain"]), max_size=2)))
    return {"q": question, "text": text, "words": words, "spans": draw(st.permutations(spans))}


def covered(sample, kind):
    """The first token, last token and label of each span."""
    tokens = tokens_of(sample["text"], kind)
    inside = (
        ([at for at, (a, b) in enumerate(tokens) if a < end and start < b], label)
        for start, end, label in sample["spans"]
    )
    return [(numbers[0], numbers[-1], label) for numbers, label in inside]


def tags_of(sample, kind, scheme):
    tags = ["O"] * len(tokens_of(sample["text"], kind))
    for first, last, label in covered(sample, kind):
        tags[first : last + 1] = [f"B-{label}"] + [f"I-{label}"] * (last - first)
        if scheme == "bioes":
            tags[last] = f"{'S' if first == last else 'E'}-{label}"
    return tags


def text_field(draw, kind, overflows):
    overflow, side = draw(st.sampled_from(overflows)), draw(st.sampled_from(["left", "right"]))
    options = {"side": side, "max_len": overflow and draw(st.integers(8, 11))}
    if overflow == "window":
        options["overlap"] = draw(st.integers(0, 2))
    if kind == "pair":
        overflow = {"truncate": "only_second", "window": "window"}.get(overflow, "longest_first")
        return t2a.Pair("q", "text", tokenizer=bert(), overflow=overflow, **options)
    options["overflow"] = overflow or "truncate"
    if "subwords" in kind:
        tokenizer = bert() if kind == "subwords" else ("whitespace", bert())
        return t2a.Text("text", tokenizer=tokenizer, **options)
    options["max_len"] = overflow and options["max_len"] - 3
    options |= draw(st.sampled_from([{}, {"bos": "<s>"}, {"bos": "<s>", "eos": "</s>"}]))
    tokenizer = {"hashed": t2a.Hashed(999), "chars": "chars"}.get(kind)
    return t2a.Text("words" if kind == "presplit" else "text", tokenizer=tokenizer, **options)


def encoded(draw, overflows, kinds=KINDS):
    kind, scheme = draw(st.sampled_from(kinds)), draw(st.sampled_from(["bio", "bioes"]))
    samples = draw(st.lists(samples_of(kind), min_size=1, max_size=4))
    source, unit = "spans", "chars"
    if kind == "presplit":
        source, unit = lambda s: [(a, b + 1, label) for a, b, label in covered(s, kind)], "words"
    schema = t2a.Schema(
        spans=t2a.Spans(source, of="ids", unit=unit),
        ids=text_field(draw, kind, overflows),
        tags=t2a.Tags(source, of="ids", unit=unit, scheme=scheme, classes=CLASSES),
        offsets=t2a.Offsets("ids"),
        labels=t2a.Label(
            lambda s: [x for *_, x in s["spans"]], aligned_with="spans", classes=[*"XY"]
        ),
        number=t2a.Number(dtype="int32"),
    )
    samples = [sample | {"number": at} for at, sample in enumerate(samples)]
    return kind, scheme, samples, schema.fit(samples).encode(samples)


def stored(data, draw, folders):
    route = draw(st.sampled_from(["as is", "arrow", "pickle", "folder", "samples"]))
    if route == "folder":
        data.save(folder := folders.mktemp("spans"))
        return t2a.Dataset.load(folder)
    return {
        "as is": lambda: data,
        "arrow": lambda: t2a.Dataset.from_arrow(data.to_arrow()),
        "pickle": lambda: pickle.loads(pickle.dumps(data)),
        "samples": lambda: t2a.Dataset.from_samples(list(data)),
    }[route]()


@settings(max_examples=max(settings().max_examples, 200))
@given(data=st.data())
def test_each_row_shows_the_spans_and_tags_of_its_tokens(data, tmp_path_factory):
    draw = data.draw
    kind, scheme, samples, rows = encoded(draw, [None, "truncate", "truncate_left", "window"])
    whole = {
        (row["number"], *pair): id_
        for row in rows
        for id_, pair in zip(row["ids"], row["offsets"], strict=True)
    }
    rows = stored(rows, draw, tmp_path_factory)
    if "window_source" not in rows[0] and draw(st.booleans()):
        rows = t2a.windows(rows, 4, draw(st.integers(2, 4)))
    strategy = draw(st.sampled_from([None, "best_fit", "concat"]))
    if strategy:
        rows = t2a.pack(rows, draw(st.integers(5, 20)), strategy=strategy)
    pad = t2a.Pad(
        max_len=draw(st.sampled_from([None, 3, 6])),
        overflow=draw(st.sampled_from(["truncate", "truncate_left"])),
        side=draw(st.sampled_from(["left", "right"])),
    )
    batch = t2a.collate(stored(rows, draw, tmp_path_factory), pad={"ids": pad})

    assert batch["spans"].shape[2:] == batch["offsets"].shape[2:] == (2,)
    assert not batch["spans"][~batch.mask("spans")].any()
    for row in range(len(rows)):
        numbers = batch["number"][row][batch.mask("number")[row]].ravel()
        for segment, number in enumerate(numbers.tolist(), 1):
            sample, shown = samples[number], {}
            tokens, tags = tokens_of(sample["text"], kind), tags_of(sample, kind, scheme)
            in_text = (batch.segment_ids("ids")[row] == segment) & batch.mask("tags")[row]
            for at in np.flatnonzero(in_text):
                shown[token := tokens.index(tuple(batch["offsets"][row, at]))] = at
                assert batch["ids"][row, at] == whole[number, *tokens[token]]
                assert CLASSES[batch["tags"][row, at]] == tags[token]
            wanted = [
                ([shown[a], shown[b]], [True] * 2) if {a, b} <= shown.keys() else ([0, 0], [0, 0])
                for a, b, _ in covered(sample, kind)
            ]
            mine = batch.segment_ids("spans")[row] == segment
            found = batch["spans"][row, mine].tolist(), batch.mask("spans")[row, mine].tolist()
            assert list(zip(*found, strict=True)) == wanted
            labels = batch["labels"][row, mine].tolist()
            assert ["XY"[label] for label in labels] == [label for *_, label in sample["spans"]]
    assert (batch.mask("offsets") == batch.mask("tags")[..., None]).all()
    assert not (batch.mask("tags") & ~batch.mask("ids", specials=False)).any()


@given(data=st.data())
def test_windows_and_packed_rows_are_joined_into_the_whole_text(data):
    kinds = [kind for kind in KINDS if kind != "split subwords"]
    kind, scheme, samples, rows = encoded(data.draw, ["window"], kinds)
    if strategy := data.draw(st.sampled_from([None, "best_fit", "concat"])):
        rows = t2a.pack(rows, data.draw(st.integers(5, 20)), strategy=strategy)
    loader = t2a.DataLoader(rows, 3, shuffle=True, device=False)
    results = loader.collect(lambda b: (b["tags"], b["offsets"]), like="ids", unpack=True)
    for sample, (tags, offsets) in zip(samples, results, strict=True):
        tokens, tags = tokens_of(sample["text"], kind), [CLASSES[tag] for tag in tags]
        assert (list(map(tuple, offsets)), tags) == (tokens, tags_of(sample, kind, scheme))
        wanted = [(tokens[a][0], tokens[b][1], label) for a, b, label in covered(sample, kind)]
        assert t2a.find_spans(tags, offsets) == sorted(wanted)
