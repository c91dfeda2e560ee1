import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a


def tokens(tokenizer, value, **options):
    schema = t2a.Schema(x=t2a.Text(tokenizer=tokenizer)).fit([{"x": value}])
    return schema.decode("x", schema.encode([{"x": value}])[0]["x"], **options)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Hi, you!?", ["Hi", ",", "you", "!", "?"]),
        ("cafe\u0301 ¿qué?", ["cafe\u0301", "¿", "qué", "?"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा", "।"]),
        ("a\u00a0b\u2028c", ["a", "b", "c"]),
        ("ok👍🏽❤️👩‍🔬🇫🇷", ["ok", "👍🏽", "❤️", "👩‍🔬", "🇫🇷"]),
        ("", []),
    ],
)
def test_words(text, wanted):
    assert tokens("words", text) == wanted


@given(st.lists(st.text(), min_size=1, max_size=4), st.none() | st.text("^]-\\a é"))
def test_words_lose_only_spaces_and_do_not_depend_on_their_neighbours(texts, punctuation):
    words = t2a.Words(punctuation)
    assert tokens(words, texts) == [words(text) for text in texts]
    assert "".join(words(texts[0])) == "".join(texts[0].split())


@pytest.mark.parametrize(
    ("tokenizer", "value", "wanted", "joined"),
    [
        (None, "a, b", ["a", ",", "b"], "a , b"),
        (None, ["a,", "b"], ["a,", "b"], "a, b"),
        ("whitespace", "a,\tb", ["a,", "b"], "a, b"),
        ("chars", ["ab", "c"], [["a", "b"], ["c"]], ["ab", "c"]),
        ("bytes", "é!", ["\xc3", "\xa9", "!"], "é!"),
        (("words", "chars"), "ab c", [["a", "b"], ["c"]], "ab c"),
        (lambda text: iter(text.split("|")), "a|b", ["a", "b"], "a b"),
    ],
)
def test_each_tokenizer_adds_a_level(tokenizer, value, wanted, joined):
    assert tokens(tokenizer, value) == wanted
    assert tokens(tokenizer, value, join=True) == joined


def test_a_callable_that_fails_or_gives_no_tokens():
    with pytest.raises(TypeError, match=r"field 'x' must give a list of strings.*sample 0"):
        tokens(str.upper, "a")
    with pytest.raises(ZeroDivisionError, match="tokenizer of field 'x' on sample 0"):
        tokens(lambda text: 1 / 0, "a")


@pytest.mark.slow
def test_hashed_ids_are_the_same_in_every_process():
    program = (
        "import text2array_jax as t2a; schema = t2a.Schema(x=t2a.Text(tokenizer=t2a.Hashed(999)));"
        "print(schema.encode([{'x': 'to be, or not'}])[0]['x'])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_hashed_ids_leave_room_for_special_tokens():
    schema = t2a.Schema(x=t2a.Text(tokenizer=t2a.Hashed(5), eos="</s>"))
    *ids, eos = schema.encode([{"x": list(map(str, range(99)))}])[0]["x"]
    assert (set(ids), eos, schema.special_ids("x")) == ({2, 3, 4}, 1, {"pad": 0, "eos": 1})


def test_anna_karenina(corpora):
    book = t2a.read(corpora / "anna_karenina" / "anna.txt")
    words = t2a.Words(",.:;?!$()/_&%*@'`\"", separators="-")
    stats = (
        t2a.Schema(text=t2a.Text(lower=True, tokenizer=words))
        .fit(book)
        .encode(book)
        .stats()["text"]
    )
    assert (stats.tokens, stats.distinct) == (437_098, 12_778)
    assert stats.most_common[:3] == [(",", 30_994), (".", 19_671), ("the", 17_556)]
