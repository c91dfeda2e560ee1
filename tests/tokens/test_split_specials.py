"""The warning that words split a special token, such as WikiText's `<unk>`."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import text2array_jax as t2a
from tests.tokens.test_subwords import BERT, subwords


def samples_with(text):
    return [{"x": "plain", "q": "so"}, {"x": text, "q": "so"}]


def the_warning(schema, samples, **options):
    with pytest.warns(UserWarning, match="splits special tokens") as caught:
        schema.fit(samples).encode(samples, **options)
    [warning] = caught
    return str(warning.message)


@pytest.mark.parametrize(
    ("options", "text", "keep"),
    [
        ({}, "the <unk> sat, <unk>.", ["<unk>"]),
        ({"unk": "[UNK]"}, "<unk> [UNK]", ["<unk>", "[UNK]"]),
        ({"eos": "</s>", "specials": ["<user>", "<url>"]}, "hi <user></s>", ["</s>", "<user>"]),
        ({"specials": "[MASK]", "lower": True}, "a [MASK]", ["[mask]"]),
        ({"specials": "<u>", "normalize": lambda text: text.replace("@", "<u>")}, "a @", ["<u>"]),
        ({"specials": "<q>", "template": "{q} <q>"}, "a", ["<q>"]),
        ({"prompt": "q"}, "a <unk>", ["<unk>"]),
        ({"presplit": False}, ["a", "a <unk>"], ["<unk>"]),
    ],
)
def test_the_warning_names_the_tokenizer_that_ends_it(options, text, keep):
    samples = [{"x": text, "q": "so"}] * 2
    warning = the_warning(t2a.Schema(x=t2a.Text(**options)), samples)
    assert warning.endswith(f"tokenizer=Words(keep={keep})")
    mended = t2a.Schema(x=t2a.Text(tokenizer=t2a.Words(keep=keep), **options)).fit(samples)
    mended.encode(samples)
    assert set(keep) <= set(mended.vocab["x"].counts)


def test_hashed_words_shared_specials_and_those_of_a_model():
    for field, token in [
        (t2a.Text(tokenizer=t2a.Hashed(99), bos="<go>"), "<go>"),
        (t2a.Text(share="q"), "<q>"),
        (t2a.Text(tokenizer=("words", subwords(BERT))), "[MASK]"),
    ]:
        schema = t2a.Schema(q=t2a.Text(specials="<q>"), x=field)
        warning = the_warning(schema, samples_with(f"a {token}"))
        assert re.search(rf"field 'x'.*sample 1.*{re.escape(token)}", warning)


def test_many_chunks_give_one_warning(tmp_path):
    samples = samples_with("a <unk>") * 3000
    with ThreadPoolExecutor(2) as pool:
        for options in ({}, {"executor": pool}, {"path": tmp_path / "data"}):
            assert "['<unk>']" in the_warning(t2a.Schema(x=t2a.Text()), samples, **options)


@pytest.mark.parametrize(
    ("tokenizer", "value"),
    [
        (None, "unk > 1 < 2 < unk"),
        (None, ["<", "unk", ">"]),
        ("whitespace", "a <unk>"),
        ("chars", "a <unk>"),
        (t2a.Words(".,"), "a <unk>"),
    ],
)
def test_no_warning_if_words_split_no_special_token(tokenizer, value):
    samples = [{"x": value}]
    with warnings.catch_warnings(record=True, action="always") as caught:
        t2a.Schema(x=t2a.Text(tokenizer=tokenizer)).fit(samples).encode(samples)
    assert not caught
