"""Work that is done once for each distinct string gives what a loop over every text gives."""

import collections
import itertools
import random
import re
import unicodedata

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from text2array_jax._src.core import chunks
from text2array_jax._src.tokens import pieces
from text2array_jax._src.tokens.lexicon import Lexicon

ODD = [
    *" \t\n\r\v\f\x1c\x1f\x85\xa0\u2003\u2028\u3000\u200b\0",  # white space, and almost
    *"\ud800\udc00\udfff",  # halves of surrogate pairs
    *"ΣσςİẞÉ´¨ﬁ①٣7e\u0301\u200d",  # what lower-casing and normalizing change, or join
    *"aAb.,'<>-",
    *["<u>", "👍🏽", "🇫🇷", "to be "],
]
TEXTS = st.lists(st.sampled_from(ODD) | st.characters(), max_size=10).map("".join)


def swap(text):
    return text[::-1]


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


NORMALIZE = {
    "nfc": lambda text: unicodedata.normalize("NFC", text),
    "nfkc": lambda text: unicodedata.normalize("NFKC", text),
    "digits": lambda text: re.sub(r"\d", "0", text),
    "accents": lambda text: unicodedata.normalize(
        "NFC",
        re.sub(
            "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f]",
            "",
            unicodedata.normalize("NFD", text),
        ),
    ),
    swap: swap,
}
SPLIT = {"words": t2a.Words(), "whitespace": str.split, "chars": list}
SPLITTERS = [*SPLIT, halves, t2a.Words(".", separators="-"), t2a.Words(keep=["<u>"])]
#: Few enough that texts and options often share them.
CHARACTERS = st.sampled_from([*"ab1._<- \n\x1c\xa0\0é—э\u0301\u200d\ud800👍🏽🇫", "\U000e0061"])


def deep_map(function, value):
    if isinstance(value, str):
        return function(value)
    return [deep_map(function, inner) for inner in value]


def flat(value):
    return [value] if isinstance(value, str) else [leaf for own in value for leaf in flat(own)]


def by_loop(value, normalize, lower, tokenizer):
    steps = [*map(NORMALIZE.get, normalize), *[str.lower] * lower]
    for step in [*steps, *(SPLIT.get(own, own) for own in tokenizer)]:
        value = deep_map(step, value)
    return value


@pytest.fixture(scope="module", params=["one chunk", "many chunks", "forgetful", "short texts"])
def sizes(request):
    """Limits so low that a few short texts go the ways that a large corpus does."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "short texts":  # forgetful chunks go now one way, now the other
            patch.setattr(pieces, "_FEW_CHARACTERS", 6 if request.param == "forgetful" else 1)
        if request.param in ("many chunks", "forgetful"):
            patch.setattr(chunks, "_FIRST_SIZE", 1)
            patch.setattr(chunks, "_MAX_SIZE", 2)
        if request.param == "many chunks":
            patch.setattr(Lexicon, "forget_if_over", lambda self, size: None)
        yield


@given(
    st.lists(TEXTS, min_size=1, max_size=8)
    | st.lists(st.lists(TEXTS, min_size=1, max_size=3), min_size=1, max_size=5),
    st.lists(st.sampled_from(list(NORMALIZE)), max_size=2).map(tuple),
    st.booleans(),
    st.lists(st.sampled_from(SPLITTERS), min_size=1, max_size=2).map(tuple),
)
def test_ids_counts_and_ties_are_those_of_a_loop(sizes, values, normalize, lower, tokenizer):
    values = [*values, *values[::2]]
    tokens = [by_loop(value, normalize, lower, tokenizer) for value in values]
    counts = collections.Counter(flat(tokens))
    order = ["<pad>", "<unk>", *(token for token, _ in counts.most_common())]
    wanted = deep_map(order.index, tokens)

    samples = [{"x": value} for value in values]
    schema = t2a.Schema(x=t2a.Text(tokenizer=tokenizer, normalize=normalize, lower=lower))
    fitted = schema.fit(samples)
    for own, data in (fitted, fitted.encode(samples)), schema.fit_encode(iter(samples)):
        assert list(own.vocab["x"]) == order
        assert list(own.vocab["x"].counts.items()) == list(counts.items())
        assert [row["x"] for row in data] == wanted


@given(
    st.lists(st.lists(CHARACTERS, max_size=30).map("".join), max_size=5),
    st.none() | st.lists(CHARACTERS, max_size=5),
    st.lists(CHARACTERS, max_size=2),
    st.lists(st.lists(CHARACTERS.filter(str.split), min_size=1, max_size=3), max_size=2),
)
def test_any_words_splits_many_texts_as_it_does_each(sizes, texts, punctuation, separators, keep):
    keep = list(map("".join, keep))
    words = t2a.Words(punctuation, separators=separators, keep=keep)
    texts = [*texts, *(f"{text[:3]}{token}{text[3:]}" for text in texts for token in keep)]
    wanted = list(map(words, texts))
    found, offsets = pieces.split_words(texts, words, Lexicon())
    assert found.distinct == list(dict.fromkeys(flat(wanted)))
    assert [found.tolist()[a:b] for a, b in itertools.pairwise(offsets)] == wanted


@given(st.lists(TEXTS, min_size=1, max_size=6), st.lists(TEXTS, max_size=6))
def test_the_first_unknown_token_is_named_with_its_sample(sizes, known, others):
    schema = t2a.Schema(x=t2a.Text(unk=None)).fit([{"x": text} for text in known])
    texts = [*known, *others, "and an unheard-of ending"]
    at, token = next(
        (at, token)
        for at, text in enumerate(texts)
        for token in t2a.Words()(text)
        if token not in schema.vocab["x"]
    )
    with pytest.raises(
        ValueError, match=re.escape(f"'{token}' in the vocabulary") + f".*e {at}\\)"
    ):
        schema.encode([{"x": text} for text in texts])


@given(st.lists(TEXTS, max_size=6))
def test_fit_encode_names_the_first_rare_token_with_its_sample(sizes, texts):
    texts = [*texts, *texts[:4], "and an unheard-of ending"]
    words = list(map(t2a.Words(), texts))
    counts = collections.Counter(flat(words))
    at, token = next((at, word) for at, row in enumerate(words) for word in row if counts[word] < 2)
    wanted = re.escape(f"'{token}' in the vocabulary") + f".*e {at}\\)"
    with pytest.raises(ValueError, match=wanted):
        t2a.Schema(x=t2a.Text(unk=None, min_count=2)).fit_encode([{"x": text} for text in texts])


def test_a_split_special_token_is_found_where_its_parts_meet(sizes):
    texts = ["a < b > unk", "unk and more", "and more <", "nothing here", "so <unk> it is", "<unk>"]
    with pytest.warns(UserWarning, match="first in sample 4"):
        t2a.Schema(x=t2a.Text()).fit_encode([{"x": text} for text in texts])


def test_fields_and_sources_do_not_mix_up_their_words(sizes):
    samples = [{"q": f"Is {n} ODD? " * 40, "a": f"No, {n}! " * 40} for n in range(50)]
    fields = {
        "small": t2a.Text("q", lower=True),
        "plain": t2a.Text("q", tokenizer="whitespace"),
        "both": t2a.Text("a", prompt="q"),
    }
    schema, data = t2a.Schema(fields).fit_encode(samples)
    for sample, row in zip(samples, data, strict=True):
        assert schema.decode("small", row["small"]) == t2a.Words()(sample["q"].lower())
        assert schema.decode("plain", row["plain"]) == sample["q"].split()
        assert schema.decode("both", row["both"]) == t2a.Words()(sample["q"] + sample["a"])


def test_a_random_tokenizer_is_called_once_for_every_text():
    calls, dice = itertools.count(), random.Random(0)

    def sample_words(text):
        next(calls)
        return dice.sample(text.split(), 2)

    samples = [{"x": "a b c d e f"}] * 100
    schema, data = t2a.Schema(x=t2a.Text(tokenizer=sample_words)).fit_encode(samples)
    assert next(calls) == 100
    assert len({tuple(row["x"]) for row in data}) > 10
    found = collections.Counter(flat([schema.decode("x", row["x"]) for row in data]))
    assert found == schema.vocab["x"].counts


def test_a_template_is_tokenized_once():
    calls = []
    text = t2a.Text(tokenizer=lambda text: calls.append(text) or text.split(), template="Q {q}")
    t2a.Schema(a=text).fit_encode([{"q": "x", "a": "y"}])
    assert calls == ["Q x", "y"]


def test_subwords_with_dropout_vary_from_repeat_to_repeat():
    tokenizers = pytest.importorskip("tokenizers")
    if tokenizers.__version__ >= "1":
        pytest.skip("this API builds no models")
    model = tokenizers.models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")], dropout=0.5)
    schema = t2a.Schema(x=t2a.Text(tokenizer=t2a.Subwords(tokenizers.Tokenizer(model))))
    assert len({tuple(row["x"]) for row in schema.encode([{"x": "ab" * 20}] * 200)}) > 4


@pytest.mark.parametrize("kind", ["files", "list", "pandas"])
def test_joined_chunks_keep_their_samples_and_places(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_WEIGHT", 40)  # so that a small corpus counts as large
    rows = [{"text": f"w{n}", "n": n} for n in range(300)]
    for first in range(0, 300, 70):
        lines = (f"{row['text']},{row['n']}\n" for row in rows[first : first + 70])
        (tmp_path / f"{first:03}.csv").write_text("text,n\n" + "".join(lines))
    samples = {"files": t2a.read(tmp_path / "*"), "list": rows, "pandas": pd.DataFrame(rows)}[kind]
    assert max(map(len, chunks.chunks(samples))) > 6

    words = [row["text"] for row in rows]
    schema = t2a.Schema(text=t2a.Text(vocab=words), n=t2a.Number(dtype="int32")).fit(samples)
    assert list(schema.encode(samples)) == [{"text": [n], "n": n} for n in range(300)]
    for n in range(278, 290):
        place = f"{n - n % 70}.csv, line {n % 70 + 2}" if kind == "files" else f"sample {n}"
        with pytest.raises(ValueError, match=place):
            t2a.Schema(text=t2a.Text(vocab=words[:n], unk=None)).encode(samples)


def test_the_file_that_lacks_a_field_is_named(tmp_path):
    (tmp_path / "1.csv").write_text("text\na\nb\nc\n")
    (tmp_path / "2.csv").write_text("text,label\nd,x\n")
    with pytest.raises(KeyError, match="no field 'label'") as raised:
        t2a.Dataset.from_samples(t2a.read(tmp_path / "*"))
    assert "1.csv, line 2 lacks it" in raised.value.__notes__[0]


def test_fit_encode_of_nothing():
    with pytest.raises(ValueError, match="no samples to fit on"):
        t2a.Schema(x=t2a.Text()).fit_encode([])
    assert not len(t2a.Schema(x=t2a.Text(tokenizer=t2a.Hashed(9))).fit_encode([])[1])


def test_files_with_other_fields_follow_each_other(tmp_path):
    (tmp_path / "1.txt").write_text("a b\nc\n")
    (tmp_path / "2.txt").write_text("d\n")
    (tmp_path / "3.csv").write_text("id,text\n1,e\n2,f\n")
    (tmp_path / "4.jsonl").write_text('\n{"text": "g"}\n')
    samples = t2a.read(tmp_path / "*", file_field="file")
    schema, data = t2a.Schema(text=t2a.Text(unk=None), file=t2a.Label()).fit_encode(samples)
    assert list(data) == list(schema.encode(list(samples)))
    assert data.column("file").tolist() == [0, 0, 1, 2, 2, 3]
    for word, place in ("d", "2.txt, line 1"), ("f", "3.csv, line 3"), ("g", "4.jsonl, line 2"):
        known = t2a.Text(vocab=[own for own in "abcdefg" if own != word], unk=None)
        with pytest.raises(ValueError, match=place):
            t2a.Schema(text=known).encode(samples)
