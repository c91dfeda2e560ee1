"""Where each id stands in its raw text."""

import functools
import html
import json
import re
import unicodedata

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.tokens.locating import encoded, offsets_of
from tests.tokens.test_dropout import with_dropout
from tests.tokens.test_other_libraries import PEERS
from tests.tokens.test_subwords import BERT, GPT2, ROBERTA, T5, peer, small_model, subwords
from text2array_jax._src.core.ragged import Ragged

UNCASED, XLMR = "google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base"
SCRIPTS = [
    "नई दिल्ली में आज सुबह हल्की बारिश हुई, और तापमान २३ डिग्री रहा।",
    "今天早上北京下了小雨，气温是23度（约73°F）。",
    "東京では今朝、小雨が降りました。ｶﾞｰﾃﾞﾝは１０時に開きます。",
    "오늘 아침 서울에 비가 조금 내렸습니다. เช้านี้ฝนตกเล็กน้อย น้ำไม่ท่วม",
    "هطلت أمطار خفيفة صباحَ اليوم، Сегодня шёл лёгкий дождь. Σήμερα έβρεξε λίγο.",
    "İstanbul'da ﬁlm ½ ™ … Straße x² soft\u00adhyphen zero\u200bwidth no\u00a0break",
    "so good😀😀 (a😀b), 👩‍🔬 🇫🇷 ok👍🏽! {a}~b\\c  two\n\nlines\t" + "long" * 30,
    "the <unk> [UNK] sat</s></s> on a [MASK] <mask> 😀<unk>😀",
]
TEXTS = st.lists(
    st.lists(
        st.text(max_size=3) | st.sampled_from(re.findall(r"\S+|\s", " ".join(SCRIPTS))), max_size=8
    ).map("".join),
    max_size=4,
)
old_api = pytest.mark.skipif(tokenizers.__version__ >= "1", reason="1.0 lacks this")


def pieces(tokenizer, text, **options):
    return [text[start:end] for start, end in offsets_of(tokenizer, [text], **options)[0]]


def check_order(texts, found):
    for text, offsets in zip(texts, found, strict=True):
        assert all(0 <= start <= end <= len(text) for start, end in offsets)
        for edges in zip(*offsets, strict=True):
            assert list(edges) == sorted(edges)


@old_api
@pytest.mark.slow
@pytest.mark.parametrize("model", [BERT, UNCASED, GPT2, ROBERTA, XLMR, T5])
def test_every_id_has_the_text_that_tokenizers_gives_it(model, corpora):
    articles = json.loads((corpora / "xquad" / "xquad.en.json").read_text("utf-8"))["data"]
    french = (corpora / "ntrex" / "newstest2019-ref.fra.txt").read_text("utf-8").splitlines()
    texts = [*SCRIPTS, *french[:200], *(each["paragraphs"][0]["context"] for each in articles)]
    encodings = peer(model).encode_batch(texts, add_special_tokens=False)
    found = offsets_of(subwords(model), texts)
    for text, offsets, encoding in zip(texts, found, encodings, strict=True):
        wanted = [text[start:end].strip() for start, end in encoding.offsets]
        assert [text[start:end] for start, end in offsets] == wanted


def test_decomposed_text_has_the_pieces_of_composed_text(corpora):
    french = (corpora / "ntrex" / "newstest2019-ref.fra.txt").read_text("utf-8").splitlines()
    decomposed = functools.partial(unicodedata.normalize, "NFD")
    processor = PEERS["t5"]()
    model = t2a.Subwords(processor)
    for text in french[:50]:
        tokens = processor.encode(text, out_type=str)
        found = zip(tokens, pieces(model, text), pieces(model, decomposed(text)), strict=True)
        for token, composed, piece in found:
            if token != "▁":  # which has no text of its own
                assert piece == decomposed(composed)


@pytest.mark.parametrize(
    ("model", "text", "wanted"),
    [
        (
            BERT,
            " Unpadded (a😀b), 😀 [UNK]",
            ["Un", "pad", "ded", "(", "a😀b", ")", ",", "😀", "[UNK]"],
        ),
        (UNCASED, "CAFÉ [MASK]", ["CAFÉ", "[MASK]"]),
        (GPT2, "a  b\n😀\u00a0", ["a", "", "b", "", "😀", "😀", ""]),
        (T5, "The 北京, ﬁlm", ["The", "北", "北京", ",", "ﬁlm"]),
        (T5, "cafe\u0301 ok", ["cafe\u0301", "o", "ok"]),
    ],
)
def test_unknown_changed_and_split_characters(model, text, wanted):
    assert pieces(subwords(model), text) == wanted


def test_a_control_token_that_stays_text():
    wanted = ["the", "<", "<", "unk", ">", "is"]
    assert pieces(subwords(T5, split_special_tokens=True), "the <unk> is") == wanted
    assert pieces(t2a.Subwords(PEERS["t5"]()), "the <unk> is") == wanted


def test_a_model_of_whole_words(tmp_path):
    vocab = {"[UNK]": 0, "[PAD]": 1, "<fill>": 2, "the": 3, "cat": 4, ",": 5}
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]"}
    folder = small_model(tmp_path, model=model, normalizer={"type": "Lowercase"})
    wanted = ["The", "big", "dog", ",", "the", "Cat"]
    assert pieces(t2a.Subwords(folder), "The big dog, the Cat") == wanted


@old_api
def test_offsets_follow_the_ids_that_were_sampled(tmp_path):
    found = pieces(with_dropout(tmp_path, 0.5), "aa" * 99)
    assert ("".join(found), set(found)) == ("aa" * 99, {"a", "aa"})


def test_sentencepiece_agrees_on_each_piece_with_text():
    processor = PEERS["t5"]()
    for text in SCRIPTS[:5]:
        wanted = processor.encode(text, out_type=str)
        for piece, found in zip(wanted, pieces(t2a.Subwords(processor), text), strict=True):
            if piece != "▁":
                assert unicodedata.normalize("NFKC", found) == piece.removeprefix("▁")


@pytest.mark.parametrize("name", ["llama-like", "gemma-like", "tiktoken"])
@given(st.text(st.characters(codec="utf-8", exclude_characters="▁")))
def test_a_model_that_loses_nothing_gives_each_id_the_characters_of_its_bytes(name, text):
    model, token_bytes = with_token_bytes(name)
    [ids] = encoded(model, [text])[0].tolist()
    owners = iter([at for at, char in enumerate(text) for _ in b"".join(char.encode().split())])
    for id_, found in zip(ids, pieces(model, text), strict=True):
        places = [next(owners) for _ in b"".join(token_bytes(id_).split())]
        assert found == (text[places[0] : places[-1] + 1].strip() if places else "")


@functools.cache
def with_token_bytes(name):
    """A model, and what its library says are the bytes of an id."""
    library = PEERS[name]()

    def piece_bytes(id_):
        piece = library.id_to_piece(id_)
        return (
            bytes.fromhex(piece[3:5]) if library.is_byte(id_) else piece.replace("▁", "").encode()
        )

    return t2a.Subwords(library), getattr(library, "decode_single_token_bytes", piece_bytes)


@pytest.mark.parametrize("model", [UNCASED, GPT2, T5])
@pytest.mark.parametrize("splitters", [(), ("words",)])
@given(TEXTS, st.sampled_from([None, "nfkc", str.upper]))
def test_subword_offsets_keep_their_order_and_their_text(model, splitters, texts, normalize):
    tokenizer = (*splitters, subwords(model))
    found = offsets_of(tokenizer, texts, normalize=normalize)
    check_order(texts, found)
    assert found == [offsets_of(tokenizer, [text], normalize=normalize)[0] for text in texts]


SPLITTERS = ["words", "whitespace", "chars", "bytes", ("words", "chars"), (str.split, "bytes")]


@given(
    TEXTS,
    st.sampled_from([*SPLITTERS, str.split, t2a.Hashed(9)]),
    st.sampled_from([None, "nfc", "nfkc", "accents", str.strip, lambda text: text[::-1] + "!"]),
    st.booleans(),
)
def test_word_offsets_keep_their_order_and_their_text(texts, tokenizer, normalize, lower):
    check_order(texts, offsets_of(tokenizer, texts, normalize=normalize, lower=lower))


@given(TEXTS, st.sampled_from([t2a.Words(), t2a.Words(separators="a,", keep="<unk>"), str.split]))
def test_a_word_is_its_slice(texts, splitter):
    for text, offsets in zip(texts, offsets_of(splitter, texts), strict=True):
        assert [text[start:end] for start, end in offsets] == splitter(text)


def without_tags(text):
    return re.sub("<.*?>", " ", html.unescape(text))


@pytest.mark.parametrize(
    ("tokenizer", "options", "text", "wanted"),
    [
        ("chars", {}, "a é", ["a", " ", "é"]),
        ("bytes", {}, "a é", ["a", " ", "é", "é"]),
        (("words", "chars"), {}, "ab c", ["a", "b", "c"]),
        (t2a.Hashed(9), {"lower": True}, "İİ ΟΔΟΣ, Is", ["İİ", "ΟΔΟΣ", ",", "Is"]),
        ("words", {"normalize": "nfc"}, "e\u0301te\u0301 \u1100\u1161\u11a8", None),
        ("words", {"normalize": ("nfkc", "digits")}, "ﬁ 12…", ["ﬁ", "12", "…", "…", "…"]),
        ("words", {"normalize": "accents"}, "déjà vu", None),
        ("whitespace", {"normalize": str.title}, "the big CAT", None),
        ("whitespace", {"normalize": str.upper}, "straße weiß ja", None),
        (
            "words",
            {"normalize": without_tags},
            "<p>Tom &amp; Jerry<br /><br />ran away</p>",
            ["Tom", "&", "Jerry", "ran", "away"],
        ),
        (
            "whitespace",
            {"normalize": lambda text: re.sub(r"http\S+", "URL", text)},
            "see http://a.b/c right now",
            None,
        ),
        (re.compile(r" ?\w+").findall, {"lower": True}, "The, big CAT", ["The", "big", "CAT"]),
        (lambda text: [text[:2], text[2:]], {}, "abab", ["ab", "ab"]),
    ],
)
def test_offsets_count_the_raw_text(tokenizer, options, text, wanted):
    assert pieces(tokenizer, text, **options) == (wanted or text.split())


@pytest.mark.parametrize(
    "dropped",
    [r"\b(the|a|an|of|to|is) ", r"\b(the|a|of)\b", r"\([^)]*\)", r"<script>.*</script>"],
)
def test_the_words_that_normalize_leaves_keep_their_places(dropped):
    text = (
        "It is a pity to take all of the theme (and the rest of it, as the man said). This series "
        f"is more about art <script>{'var the = rest; ' * 99}</script> at the end than the start."
    )
    blanked = re.sub(dropped, lambda found: " " * len(found[0]), text)
    wanted = [list(word.span()) for word in re.finditer(r"\w+|\S", blanked)]
    assert offsets_of("words", [text], normalize=lambda t: re.sub(dropped, "", t)) == [wanted]


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        (None, [["Éa"], ["Unpadded"], ["Éa"]]),
        (GPT2, [["É", "a"], ["Unp", "added"], ["É", "a"]]),
    ],
)
def test_words_that_came_split_are_each_a_text(model, wanted):
    words = ["Éa", "Unpadded", "Éa"]
    [ids, locate] = encoded(
        model and subwords(model), words, levels=(np.array([0, 3]),), lower=True
    )
    rows = Ragged(locate(), ids.offsets).tolist()
    assert [
        [w[start:end] for start, end in row] for w, row in zip(words, rows, strict=True)
    ] == wanted


def test_split_and_normalized_words_go_on_to_subwords():
    found = pieces(("words", subwords(BERT)), "ﬁne  UNPADDED!", normalize="nfkc", lower=True)
    assert found == ["ﬁne", "UN", "PAD", "DED", "!"]


def test_a_word_is_not_found_within_one_that_was_dropped():
    assert offsets_of(lambda text: ["he"], ["the hen he"]) == [[[8, 10]]]


def test_a_tokenizer_that_changes_its_tokens_is_refused():
    with pytest.raises(ValueError, match=r"field 'x'.*'cat'.*sample 1.*lower=.*normalize="):
        offsets_of(lambda text: text.lower().split(), ["a cat", "a Cat"])
