import functools
import pickle

import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download

import text2array_jax as t2a
from tests import reference

BERT, GPT2 = "google-bert/bert-base-cased", "openai-community/gpt2"
subwords = functools.cache(t2a.Subwords)


@functools.cache
def file_of(model):
    return hf_hub_download(model, "tokenizer.json")


@functools.cache
def peer(model):
    tokenizer = tokenizers.Tokenizer.from_file(file_of(model))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@pytest.mark.parametrize("model", [BERT, GPT2])
def test_ids_equal_the_tokenizers_own(model, ewt):
    words = [sample["form"] for sample in ewt[:2001]]
    texts = list(map(" ".join, words))
    wanted = [encoding.ids for encoding in peer(model).encode_batch(texts)]
    schema = t2a.Schema(x=t2a.Text(tokenizer=subwords(model)))
    for values in (texts, words):
        assert [s["x"] for s in schema.encode({"x": value} for value in values)] == wanted


@pytest.mark.parametrize("model", [BERT, GPT2])
@pytest.mark.parametrize(
    ("options", "pad"),
    [
        ({}, None),
        ({"max_len": 12, "side": "left"}, None),
        ({"max_len": 12, "overflow": "truncate_left"}, None),
        ({}, t2a.Pad(max_len=12, side="left")),
        ({}, t2a.Pad(max_len=12, overflow="truncate_left")),
    ],
)
def test_word_starts_stay_aligned_with_tags(model, options, pad, ewt):
    dev = ewt[:2001]
    schema = t2a.Schema(
        ids=t2a.Text("form", tokenizer=subwords(model), **options),
        number=t2a.Number("id", dtype="int32", aligned_with="ids"),
    )
    loader = t2a.DataLoader(
        schema.encode(dev), 64, bucket_by="ids", pad=pad and {"ids": pad}, device=False
    )
    found, spelled = [], []
    for batch in loader:
        starts, mask = batch.word_starts("ids"), batch.mask("number")
        assert starts.shape == batch["number"].shape
        assert np.take_along_axis(batch.mask("ids"), starts, 1)[mask].all()
        found += np.take_along_axis(batch["ids"], starts, 1)[mask].tolist()
        for row, numbers in zip(batch.index, np.where(mask, batch["number"], 0), strict=True):
            spelled += [" " * (n > 1) + dev[row]["form"][n - 1] for n in numbers.tolist() if n]
    wanted = [e.ids[0] for e in peer(model).encode_batch(spelled, add_special_tokens=False)]
    if options.get("overflow"):  # a word longer than max_len loses its first pieces
        assert np.mean(np.equal(found, wanted)) > 0.99
    else:
        assert found == wanted
    assert len(found) > 10_000 if options or pad else len(found) == 25_147


@pytest.mark.parametrize(("model", "word"), [(BERT, "\u200b"), (GPT2, "")])
def test_a_word_that_yields_no_piece_keeps_its_place(model, word):
    batch = t2a.Schema(x=t2a.Text(tokenizer=subwords(model)))([{"x": [word, "a", "b"]}])
    assert np.diff(batch.word_starts("x")).tolist() == [[1, 1]]


def test_the_models_own_special_ids():
    bert = t2a.Schema(x=t2a.Text(tokenizer=subwords(BERT), max_len=4))
    assert bert.special_ids("x") == {"pad": 0, "unk": 100, "bos": 101, "eos": 102, "mask": 103}
    assert bert.size("x") == 28_996
    batch = bert([{"x": "one two three"}, {"x": "one"}])
    assert batch["x"][0, [0, -1]].tolist() == [101, 102]
    assert batch.mask("x", specials=False).sum(axis=1).tolist() == [2, 1]
    assert bert.decode("x", batch["x"], join=True) == ["one two", "one"]

    gpt2 = t2a.Schema(x=t2a.Text(tokenizer=subwords(GPT2), eos="<|endoftext|>", side="left"))
    batch = gpt2([{"x": "Hello, wörld"}, {"x": "Hi"}])
    assert reference.unpad(batch, "x", left=True)[1][1:] == [50_256] == [batch["x"][1, 0]]
    assert gpt2.decode("x", batch["x"], join=True) == ["Hello, wörld", "Hi"]
    with pytest.raises(ValueError, match="endoftext"):
        t2a.Schema(x=t2a.Text(tokenizer=subwords(GPT2), eos="</s>")).size("x")


def test_options_and_text_that_a_model_cannot_take():
    start = t2a.Schema(x=t2a.Text(tokenizer=subwords("google-t5/t5-small"), bos="<pad>"))
    assert start([{"x": ""}])["x"].tolist() == [[0, 1]]
    with pytest.raises(ValueError, match=r"field 'x' of sample 1.*surrogate"):
        start([{"x": "a"}, {"x": "a\ud800"}])
    with pytest.raises(ValueError, match="leave unk out"):
        t2a.Text(tokenizer=subwords(BERT), unk=None)


def test_sources_of_a_tokenizer_and_saving(tmp_path):
    samples = [{"x": "Unpadded words " * 300}]
    wanted = peer(BERT).encode(samples[0]["x"]).ids
    for source in (file_of(BERT), tokenizers.Tokenizer.from_file(file_of(BERT))):
        schema = t2a.Schema(x=t2a.Text(tokenizer=t2a.Subwords(source)))
        schema.save(tmp_path / "schema.json")
        for back in (t2a.Schema.load(tmp_path / "schema.json"), pickle.loads(pickle.dumps(schema))):
            assert back(samples)["x"].tolist() == [wanted]
    bare = t2a.Schema(x=t2a.Text(tokenizer=t2a.Subwords(file_of(BERT), add_special_tokens=False)))
    assert bare(samples)["x"].tolist() == [wanted[1:-1]]
    with pytest.raises(FileNotFoundError, match="no tokenizer at"):
        t2a.Subwords(tmp_path / "missing.json")
    with pytest.raises(ValueError, match="is not a tokenizer"):
        t2a.Subwords(tmp_path / "schema.json")
