"""A position leads to the first id of its word, on every route from the samples to a batch."""

import pickle
import tempfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

#: No two begin with the same id, so that an id tells its word. BERT gives them one to four ids.
WORDS = ["Zanzibar", "sleeps", "now", "Quixotic", "rain", "fell", "Kyrgyz", "on", "Ulm", "the"]
OVERFLOWS = st.sampled_from(["truncate", "truncate_left"])


@pytest.fixture(scope="module")
def bert():
    return t2a.Subwords("google-bert/bert-base-cased")


@st.composite
def clauses(draw):
    """Samples with one position, a list of them, and pairs of them."""
    samples = []
    for number in range(draw(st.integers(1, 5))):
        words = draw(st.permutations(WORDS))[: draw(st.integers(1, 8))]
        position = st.integers(0, len(words) - 1)
        samples.append(
            {
                "number": number,
                "words": words,
                "one": draw(position | st.none()),
                "many": draw(st.lists(position, max_size=4)),
                "pairs": draw(st.lists(st.lists(position, min_size=2, max_size=2), max_size=2)),
            }
        )
    return samples


def saved(data):
    with tempfile.TemporaryDirectory() as folder:
        data.save(folder)
        return t2a.Dataset.from_samples(t2a.Dataset.load(folder))


ROUTES = {
    "as it is": lambda data: data,
    "sliced": lambda data: data[::-1],
    "joined": lambda data: t2a.concatenate([data[1:], data[:1]]),
    "stored": saved,
    "arrow": lambda data: t2a.Dataset.from_arrow(data.to_arrow()),
    "pickled": lambda data: pickle.loads(pickle.dumps(data)),
    "dicts": lambda data: t2a.Dataset.from_samples(list(data)),
}


def segments(batch, is_packed):
    """Each piece of a sample in ``batch``: its row, its sample, and what of each field is its."""
    for row in np.flatnonzero(batch.valid):
        numbers = batch["number"][row][batch.mask("number")[row]].ravel()
        for at, number in enumerate(numbers):
            names = "words", "many", "pairs"
            cells = {name: batch.segment_ids(name)[row] == at + 1 for name in names}
            yield row, int(number), cells | {"one": at if is_packed else ()}


@given(clauses(), st.data())
def test_against_a_plain_loop(bert, samples, choices):
    draw = choices.draw
    options = draw(st.sampled_from([{}, {"bos": "<s>", "eos": "</s>"}, {"tokenizer": bert}]))
    max_len = draw(st.none() | st.integers(6, 9))
    overflow = draw(OVERFLOWS | st.just("window")) if max_len else "truncate"
    stride = draw(st.none() | st.integers(1, 3)) if overflow == "window" else None
    side = draw(st.sampled_from(["left", "right"]))
    schema = t2a.Schema(
        number=t2a.Number(dtype="int32"),
        one=t2a.Index(of="words", missing=[None]),
        words=t2a.Text(max_len=max_len, overflow=overflow, stride=stride, side=side, **options),
        many=t2a.Index(of="words"),
        pairs=t2a.Index(of="words"),
    ).fit([{"words": WORDS, "number": 0}])
    alone = schema.encode([{"words": [word], "number": 0} for word in WORDS], serving=True)
    first_id = {word: row["words"][bool(options)] for word, row in zip(WORDS, alone, strict=True)}

    route = st.sampled_from(list(ROUTES.values()))
    data = draw(route)(schema.encode(samples))
    if overflow != "window" and draw(st.booleans()):
        data = draw(route)(t2a.windows(data, 5, draw(st.integers(2, 5))))
    if is_packed := draw(st.booleans()):
        strategy = draw(st.sampled_from(["best_fit", "concat"]))
        cut = draw(OVERFLOWS | st.just("split"))
        data = draw(route)(
            t2a.pack(data, draw(st.integers(4, 12)), strategy=strategy, overflow=cut)
        )
    pad = t2a.Pad(max_len=draw(st.none() | st.integers(1, 9)), overflow=draw(OVERFLOWS))
    pads = {name: t2a.Pad() for name in data.fields} | {"words": pad}
    loader = t2a.DataLoader(data, draw(st.integers(1, 3)), pad=pads, pad_last=True, device=False)

    for batch in [*loader, t2a.collate(data, pad=pads)]:
        for row, number, cells in segments(batch, is_packed):
            ids, sample = batch["words"][row], samples[number]
            for name in ("one", "many", "pairs"):
                wanted = np.ravel(sample[name]).tolist()
                mask, found = batch.mask(name)[row][cells[name]], batch[name][row][cells[name]]
                for word, is_there, position in zip(wanted, mask.flat, found.flat, strict=True):
                    id_ = -1 if word is None else first_id[sample["words"][word]]
                    places = np.flatnonzero((ids == id_) & cells["words"]).tolist()
                    assert ([position] if is_there else []) == places
                    assert is_there or position == 0


def test_stats_count_the_positions_that_are_not_in_their_row():
    samples = [{"words": list("abcdef"), "at": [0, 5, 3]}]
    schema = t2a.Schema(words=t2a.Text(max_len=4), at=t2a.Index(of="words")).fit(samples)
    data = schema.encode(samples)
    assert data.stats()["at"].missing == 1
    assert t2a.windows(data, 2).stats()["at"].missing == 4


def test_a_label_for_each_position_stays_with_it():
    samples = [{"words": list("abcd"), "at": [3, 0, 1, 2], "role": list("WXYZ")}]
    schema = t2a.Schema(
        words=t2a.Text(), at=t2a.Index(of="words"), role=t2a.Label(aligned_with="at")
    ).fit(samples)
    batch = t2a.collate(t2a.windows(schema.encode(samples), 2))
    assert batch["role"].tolist() == [[0, 1, 2, 3]] * 2
    assert batch.mask("at").tolist() == [[False, True, True, False], [True, False, False, True]]


def test_a_position_for_each_word_is_cut_with_the_words():
    samples = [{"words": list("abcd"), "link": [1, 3, 0, 2]}]
    words = t2a.Text(bos="<s>", max_len=4, overflow="truncate_left")
    schema = t2a.Schema(words=words, link=t2a.Index(of="words", aligned_with="words")).fit(samples)
    batch = schema(samples)
    assert np.where(batch.mask("link"), batch["link"], None).tolist() == [[3, None, 2]]


def test_a_schema_is_saved_and_serves_without_the_positions(tmp_path):
    samples = [{"words": ["a", "b"], "at": 1}]
    t2a.Schema(words=t2a.Text(), at=t2a.Index(of="words")).fit(samples).save(tmp_path / "s")
    schema = t2a.Schema.load(tmp_path / "s")
    assert schema(samples)["at"].tolist() == [1]
    assert list(schema([{"words": ["a"]}])) == ["words"]


@pytest.mark.parametrize(
    ("at", "message"),
    [
        (2, "'at' of sample 1 holds 2, but 'words' has 2 words"),
        (-1, r"'at' of sample 1 holds -1, which numbers no word.*missing=\[-1\]"),
        (0.5, "holds 0.5, which numbers no word"),
        (None, r"missing=\[None\]"),
    ],
)
def test_what_numbers_no_word_is_refused(at, message):
    samples = [{"words": ["a", "b"], "at": 0}, {"words": ["a", "b"], "at": at}]
    with pytest.raises(ValueError, match=message):
        t2a.Schema(words=t2a.Text(), at=t2a.Index(of="words")).fit_encode(samples)


def test_a_field_without_words_is_refused(bert):
    samples = [{"text": "a b", "at": 0}]
    chars = t2a.Text("text", tokenizer=("words", "chars"))
    for of in (t2a.Text("text", tokenizer=bert), t2a.Pair("text", "text", tokenizer=bert), chars):
        with pytest.raises(ValueError, match="'at' numbers the words of 'ids'"):
            t2a.Schema(ids=of, at=t2a.Index(of="ids")).fit_encode(samples)


def test_positions_stay_as_they_are_when_an_edit_leaves_them_no_words():
    schema = t2a.Schema(words=t2a.Text(side="left"), at=t2a.Index(of="words"))
    [row] = schema.fit_encode([{"words": ["a", "b"], "at": 1}])[1]
    row["words"] = len(row["words"])
    assert t2a.collate([row])["at"].tolist() == [1]
