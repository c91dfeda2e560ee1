"""The spellings of spans, what is refused, and the fields that work with them."""

import numpy as np
import pytest

import text2array_jax as t2a

TEXT = "Ada flew to New York"
BERT = "google-bert/bert-base-cased"


def served(spans, field=t2a.Spans, text=TEXT, ids=None, **options):
    samples = [{"ids": text[:0], "x": []}, {"ids": text, "x": spans}]
    schema = t2a.Schema(ids=ids or t2a.Text(), x=field(of="ids", **options)).fit(samples)
    return schema, schema(samples)


@pytest.mark.parametrize(
    "spans",
    [
        [[0, 3], (12, 20)],
        np.array([[0, 3], [12, 20]]),
        [["0", 3.0, "PER"], [11, 20, "LOC"]],
        [{"start": 0, "end": 3, "token_start": 0}, {"start": 12, "end": 20, "label": "LOC"}],
        [{"id": 1, "start_offset": 0, "end_offset": 3}, {"start_offset": 12, "end_offset": 20}],
        [{"answer_start": 0, "text": "Ada"}, {"answer_start": 12, "text": "New York"}],
        {"answer_start": np.array([0, 12]), "text": ["Ada", "New York"]},
        {"start": [0, 12], "end": [3, 20], "label": [1, 0]},
    ],
)
def test_every_spelling_gives_the_same_positions(spans, recwarn):
    _, batch = served(spans)
    assert batch["x"].tolist() == [[[0, 0], [0, 0]], [[0, 0], [3, 4]]]
    assert batch.mask("x").all(axis=-1).tolist() == [[False, False], [True, True]]
    assert not recwarn


@pytest.mark.parametrize("field", [t2a.Spans, t2a.Tags])
@pytest.mark.parametrize(
    ("spans", "said"),
    [
        ([0, 3], "holds 0, but needs a list of spans"),
        (None, "holds None"),
        ("0 3", "holds '0 3'"),
        ([[3, 3]], r"holds \[3, 3\].*start < end"),
        ([[-1, 3]], r"holds \[-1, 3\]"),
        ([[0, 2.5]], r"holds \[0, 2.5\]"),
        ([["PER", 0, 3]], r"holds \['PER', 0, 3\]"),
        ([{"begin": 0, "end": 3}], "holds {'begin'"),
        ({"start": [0, 4], "end": [3]}, "holds {'start'"),
        ([[12, 21]], r"has the span \[12, 21\], but its text has only 20 chars"),
        ([[3, 4]], r"has the span \[3, 4\], which covers no token"),
        ([{"answer_start": 1, "text": "Ada"}], "has the span .* holds 'da ', not 'Ada'"),
    ],
)
def test_a_bad_span_is_refused_with_its_place(field, spans, said):
    with pytest.raises(ValueError, match=f"field 'x' of sample 1 {said}"):
        served(spans, field)


@pytest.mark.parametrize(
    ("spans", "options", "said"),
    [
        ([[12, 20, "A"], [16, 20, "B"]], {}, r"\[12, 20\], which overlaps \[16, 20\].*use Spans"),
        ([[4, 6, "A"], [6, 8, "B"]], {}, "overlaps"),
        ([[0, 3, "A"]], {"classes": ["O", "B-B"]}, "whose tag 'B-A' is no class"),
        ([{"start": 0, "end": 3, "type": "PER"}], {}, "give records a key 'label'"),
        ([[0, 6, "A"]], {"unit": "words"}, "has only 5 words"),
        ([[0, 3]], {"text": ["Ada"]}, 'set unit="words"'),
        ([], {"text": [["Ada"]]}, "one sequence for each sample"),
        ([], {"ids": t2a.Text(prompt="x")}, "a Text with no prompt"),
        ([], {"classes": ["PER", "LOC"]}, "classes must list tags"),
        ([[0, 3]], {"ids": t2a.Text(tokenizer=lambda t: t.upper().split())}, "does not stand"),
    ],
)
def test_what_tags_refuse(spans, options, said):
    with pytest.raises(ValueError, match=said):
        served(spans, t2a.Tags, **options)


def test_whole_texts_of_subwords_have_no_words_to_count():
    with pytest.raises(ValueError, match="a tokenizer that splits words first"):
        served([[0, 1]], ids=t2a.Text(tokenizer=t2a.Subwords(BERT)), unit="words")


def test_edges_inside_tokens_are_counted_in_one_warning():
    samples = [{"text": TEXT, "x": [[0, 3], [13, 18]]}] * 3000
    schema = t2a.Schema(text=t2a.Text(), x=t2a.Spans(of="text")).fit(samples)
    with pytest.warns(UserWarning, match="widens 3,000 spans .*'ew Yo' in sample 0") as caught:
        assert schema.encode(samples)[2999]["x"] == [[0, 0], [3, 4]]
    assert len(caught) == 1


def test_the_classes_of_tags():
    spans = [[0, 3, "PER"], [12, 20, "LOC"]]
    schema, _ = served(spans, t2a.Tags)
    assert list(schema.vocab["x"]) == ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"]
    label2id = {"I-LOC": 3, "O": 2, "B-LOC": 0, "B-PER": 1}
    assert served(spans, t2a.Tags, classes=label2id)[1]["x"][1].tolist() == [1, 2, 2, 0, 3]
    schema, batch = served([[0, 3], [9, 20]], t2a.Tags, scheme="bioes")
    assert schema.decode("x", batch["x"], like=batch) == [[], [*"SOBIE"]]


def test_serving_leaves_targets_out_and_keeps_offsets():
    fields = {
        "x": t2a.Spans(of="text"),
        "tags": t2a.Tags("x", of="text"),
        "at": t2a.Offsets("text"),
    }
    schema = t2a.Schema(text=t2a.Text(lower=True, normalize="nfkc"), **fields)
    schema = schema.fit([{"text": TEXT, "x": [[0, 3, "PER"]]}])
    batch = schema([{"text": "İ ﬁne"}])
    assert list(batch) == ["text", "at"]
    assert batch["at"].tolist() == [[[0, 1], [2, 5]]]
    assert schema([{"text": "", "x": []}])["x"].shape == (1, 0, 2)
    assert len(schema.encode([])) == 0


def test_a_random_tokenizer_runs_once_for_ids_and_offsets():
    random = np.random.default_rng(0)

    def split(text):
        return [text[: (at := random.integers(1, len(text)))], text[at:]]

    samples = [{"text": "abcdefghij"}] * 40
    schema = t2a.Schema(text=t2a.Text(tokenizer=split), at=t2a.Offsets("text"))
    schema, data = schema.fit_encode(samples)
    for row in data:
        assert schema.decode("text", row["text"]) == ["abcdefghij"[a:b] for a, b in row["at"]]


def test_relations_number_the_spans_of_their_sample_in_a_packed_row():
    samples = [{"text": TEXT, "spans": [[0, 3], [12, 20]], "links": [[1, 0]]}] * 2
    schema = t2a.Schema(text=t2a.Text(), spans=t2a.Spans(of="text"), links=t2a.Index(of="spans"))
    batch = t2a.collate(t2a.pack(schema.fit(samples).encode(samples), 10))
    assert batch["spans"][0][batch["links"][0]].tolist() == [[[3, 4], [0, 0]], [[8, 9], [5, 5]]]


def pairs(**options):
    return t2a.Schema(ids=t2a.Pair("q", "text", tokenizer=BERT, **options))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: t2a.Text(overlap=0), 'set overflow="window"'),
        (lambda: t2a.Text(max_len=4, overflow="window", overlap=1, stride=1), "only one"),
        (lambda: served([], ids=t2a.Text(max_len=4, overflow="window", overlap=4)), "below 4"),
        (lambda: pairs(overlap=1), 'set overflow="window"'),
        (lambda: pairs(overflow="window"), "needs a max_len"),
        (
            lambda: pairs(max_len=8, overflow="window", overlap=2)([{"q": "a b c", "text": TEXT}]),
            "sample 0 has 3 tokens in 'q', which leave a window room for 2",
        ),
        (lambda: pairs(max_len=8, overflow="window")([{"q": "a", "text": ["b"]}]), "one text"),
    ],
)
def test_windows_that_cannot_be_made(make, said):
    with pytest.raises(ValueError, match=said):
        make()


def test_the_windows_of_a_pair_say_where_they_are():
    schema = pairs(max_len=8, overflow="window", overlap=1)
    data = schema.encode([{"q": "Who?", "text": TEXT}, {"q": "", "text": "Ada"}])
    assert [(schema.decode("ids", row.pop("ids"), join=True), *row.values()) for row in data] == [
        ("Who? Ada flew to", 0, 0, 4),
        ("Who? to New York", 0, 2, 4),
        ("Ada", 1, 0, 2),
    ]
    loader = t2a.DataLoader(data.select("ids", "window_source", "window_start"), 2)
    with pytest.raises(ValueError, match="window_margin"):
        loader.collect(lambda batch: batch["ids"], like="ids", unpack=True)


def test_windows_warns_when_it_cuts_a_pair(tmp_path, recwarn):
    data = pairs().encode([{"q": "Who?", "text": TEXT}], tmp_path)
    assert len(t2a.windows(data, 10)) == 1
    assert not recwarn
    with pytest.warns(UserWarning, match='overflow="window"'):
        t2a.windows(data, 9)


def test_a_label_refuses_spans_but_not_other_triples():
    with pytest.raises(ValueError, match=r"sample 1 holds spans, such as \[0, 4, 'PER'\].*Tags"):
        t2a.Schema(x=t2a.Label()).fit([{"x": []}, {"x": [[0, 4, "PER"]]}])
    assert t2a.Schema(x=t2a.Label()).fit([{"x": [[0, 4, 5]]}]).size("x") == 3
