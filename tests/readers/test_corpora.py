"""Real files give their published counts, whole and in parts."""

import collections
import csv

import pytest

import text2array_jax as t2a


def read(records):
    whole, parts = list(records), records.parts(20_000)
    assert len(parts) > 1
    assert [sample for part in parts for sample in part] == whole
    return whole


@pytest.mark.parametrize(
    ("name", "format", "count", "field", "tokens"),
    [
        ("ud_english_ewt/en_ewt-ud-dev.conllu", "conllu", 2001, "form", 25_147),
        ("ud_english_ewt/en_ewt-ud-test.conllu", "conllu", 2077, "form", 25_094),
        ("wnut17/wnut17train.conll", "conll", 3394, "tokens", 62_730),
        ("wnut17/emerging.dev.conll", "conll", 1009, "tokens", 15_733),
        ("wnut17/emerging.test.annotated", "conll", 1287, "tags", 23_394),
        ("anna_karenina/anna.txt", "lines", 39_887, None, None),
        ("gsm8k/test.jsonl", "jsonl", 1319, None, None),
        ("self_instruct/seed_tasks.jsonl", "jsonl", 175, None, None),
    ],
)
def test_counts(corpora, name, format, count, field, tokens):
    records = t2a.read(corpora / name)
    samples = read(records)
    assert (records.formats, len(samples)) == ((format,), count)
    if field:
        assert sum(len(sample[field]) for sample in samples) == tokens


def test_imdb_agrees_with_the_csv_module(corpora):
    path = corpora / "imdb/imdb_small.csv"
    rows = read(t2a.read(path))
    assert collections.Counter(row["label"] for row in rows) == {"Positive": 1489, "Negative": 1511}
    with path.open(newline="", encoding="utf-8") as file:
        assert rows == list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["rt-polarity.pos", "rt-polarity.neg"])
def test_polarity_is_windows_1252(corpora, name):
    path = corpora / "mr_polarity" / name
    with pytest.warns(UserWarning, match="Windows-1252.*encoding="):
        texts = [sample["text"] for sample in read(t2a.read(path))]
    assert len(texts) == 5331
    assert texts == path.read_text("cp1252").split("\n")[:-1]


@pytest.mark.parametrize("name", ["amazon_cells_labelled.txt", "yelp_labelled.txt"])
def test_reviews_have_no_header(corpora, name):
    path = corpora / "uci_sentiment" / name
    rows = read(t2a.read(path, names=["text", "label"]))
    assert collections.Counter(row["label"] for row in rows) == {"0": 500, "1": 500}
    assert "".join(f"{row['text']}\t{row['label']}\n" for row in rows) == path.read_text("utf-8")
    with pytest.raises(ValueError, match=r"line 1: .* names="):
        list(t2a.read(path))


@pytest.mark.parametrize(
    ("src", "tgt", "count"),
    [
        ("tatoeba/tatoeba.fra-eng.eng", "tatoeba/tatoeba.fra-eng.fra", 1000),
        ("ntrex/newstest2019-src.eng.txt", "ntrex/newstest2019-ref.fra.txt", 1997),
    ],
)
def test_translations(corpora, src, tgt, count):
    pairs = read(t2a.read_parallel(src=corpora / src, tgt=corpora / tgt))
    assert len(pairs) == count
    for field, name in (("src", src), ("tgt", tgt)):
        assert [{"text": pair[field]} for pair in pairs] == list(t2a.read(corpora / name))
