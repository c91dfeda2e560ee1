"""Pair, TypeIds and the settings of Subwords against transformers' fast tokenizers."""

import functools
import json
import shutil

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

import text2array_jax as t2a

BERT, ROBERTA, T5 = "google-bert/bert-base-cased", "FacebookAI/roberta-base", "google-t5/t5-small"
peer, subwords = functools.cache(AutoTokenizer.from_pretrained), functools.cache(t2a.Subwords)


@pytest.fixture(scope="module")
def pairs(corpora):
    """1,000 questions with answers and sentences with translations, then some with empty texts."""
    problems = list(t2a.read(corpora / "gsm8k" / "test.jsonl"))[:300]
    found = [(own["question"], own["answer"]) for own in problems]
    for pattern in ("ntrex/newstest2019-*.txt", "tatoeba/tatoeba.fra-eng.*"):
        files = sorted(corpora.glob(pattern))
        found += zip(*(file.read_text("utf-8").splitlines()[:350] for file in files), strict=True)
    assert len(found) == 1000
    found += [own for a, b in found[::100] for own in ((a, ""), ("", b), (a, a))]
    return [{"a": a, "b": b} for a, b in (*found, ("", ""), (" ", "\n"))]


def schema_of(tokenizer, **options):
    pair = t2a.Pair("a", "b", tokenizer=tokenizer, **options)
    return t2a.Schema(input_ids=pair, token_type_ids=t2a.TypeIds("input_ids"))


def theirs(tokenizer, sample, **options):
    """What transformers gives. It takes an empty second text for none, except in a batch."""
    options |= {"return_token_type_ids": True, "return_attention_mask": False}
    return {key: own[0] for key, own in tokenizer([sample["a"]], [sample["b"]], **options).items()}


@pytest.mark.parametrize("model", [BERT, ROBERTA, T5])
def test_whole_pairs(model, pairs):
    wanted = [theirs(peer(model), sample) for sample in pairs]
    for tokenizer in (subwords(model), peer(model)):
        assert list(schema_of(tokenizer).encode(pairs)) == wanted


@pytest.mark.parametrize("model", [BERT, ROBERTA, T5])
@pytest.mark.parametrize("overflow", ["longest_first", "only_first", "only_second"])
@pytest.mark.parametrize("max_len", [24, 65])
def test_truncated_pairs(model, overflow, max_len, pairs):
    schema = schema_of(subwords(model), max_len=max_len, overflow=overflow)
    taken, wanted = [], []
    for sample in pairs:
        try:
            wanted.append(theirs(peer(model), sample, truncation=overflow, max_length=max_len))
            taken.append(sample)
        except Exception as error:  # tokenizers raises no subclass
            assert "too short" in str(error)  # noqa: PT017
            with pytest.raises(ValueError, match="would leave nothing"):
                schema.encode([sample])
    data = schema.encode(taken)
    assert list(data) == wanted
    assert data.stats().fields["input_ids"].truncated > 50


@pytest.mark.parametrize("side", ["right", "left"])
def test_four_choices_as_a_padded_batch(side, pairs):
    samples = [
        {"a": pairs[at]["a"], "b": [own["b"] for own in pairs[at : at + 4]]}
        for at in range(0, 1000, 40)
    ]
    batch = schema_of(subwords(BERT), max_len=48, side=side)(samples, device=False)
    firsts = [sample["a"] for sample in samples for _ in range(4)]
    seconds = [text for sample in samples for text in sample["b"]]
    options = {"truncation": True, "max_length": 48, "padding": True, "padding_side": side}
    wanted = peer(BERT)(firsts, seconds, return_tensors="np", **options)
    for key, found in {**batch, "attention_mask": batch.mask("input_ids")}.items():
        np.testing.assert_array_equal(found, wanted[key].reshape(25, 4, 48))


def text_schema(model):
    return t2a.Schema(x=t2a.Text(tokenizer=t2a.Subwords(model)))


@pytest.mark.parametrize("model", [BERT, ROBERTA])
def test_a_tokenizer_that_splits_special_tokens(model):
    tokenizer = AutoTokenizer.from_pretrained(model, split_special_tokens=True)
    text = "was <s>$9</s> now [SEP] or <mask>[MASK]"
    wanted = tokenizer(text)["input_ids"]
    assert text_schema(tokenizer).encode([{"x": text}])[0]["x"] == wanted
    assert wanted != peer(model)(text)["input_ids"]


def folder_of(model, folder, files):
    for name in ("tokenizer.json", "config.json"):
        shutil.copy(hf_hub_download(model, name), folder)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("config", [{"pad_token": "<pad>"}, {"added_tokens_decoder": {}}])
def test_special_tokens_map(config, tmp_path):
    files = {"special_tokens_map": {"pad_token": "<unk>"}, "tokenizer_config": config}
    wanted = AutoTokenizer.from_pretrained(folder_of(ROBERTA, tmp_path, files)).pad_token_id
    assert text_schema(tmp_path).special_ids("x")["pad"] == wanted


@pytest.mark.parametrize(
    ("model", "config"),
    [
        (ROBERTA, {"add_prefix_space": True}),
        (BERT, {"do_lower_case": True}),
        (BERT, {"do_lower_case": False, "strip_accents": True}),
        (BERT, {"do_lower_case": False, "tokenize_chinese_chars": False}),
        (ROBERTA, {"added_tokens_decoder": {"50265": {"content": "<new>", "special": True}}}),
    ],
)
def test_where_settings_change_the_ids_the_warnings_advice_gives_them(model, config, tmp_path):
    folder, sample = (
        folder_of(model, tmp_path, {"tokenizer_config": config}),
        {"x": "Café <new> 中文"},
    )
    with pytest.warns(UserWarning, match="pass the AutoTokenizer"):
        from_files = text_schema(folder).encode([sample])[0]["x"]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    wanted = tokenizer(sample["x"])["input_ids"]
    assert text_schema(tokenizer).encode([sample])[0]["x"] == wanted != from_files


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [BERT, ROBERTA, T5])
def test_a_folder_that_transformers_saved_needs_no_warning(model, tmp_path):
    tokenizer, text = AutoTokenizer.from_pretrained(model), "A <new> Café"
    tokenizer.add_special_tokens({"extra_special_tokens": ["<new>"]})
    tokenizer.save_pretrained(tmp_path)
    assert text_schema(tmp_path).encode([{"x": text}])[0]["x"] == tokenizer(text)["input_ids"]
