"""A BPE tokenizer with dropout: its layout is fixed, and its ids are sampled."""

import pytest
import tokenizers

import text2array_jax as t2a
from tests.tokens.test_subwords import small_model
from text2array_jax._src.tokens.byte_tokens import to_byte_level

old_api = pytest.mark.skipif(tokenizers.__version__ >= "1", reason="1.0 refuses dropout")

BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
WRAP = {"type": "RobertaProcessing", "cls": ["[PAD]", 1], "sep": ["<fill>", 2]}


def with_dropout(folder, dropout):
    """A byte-level model in which " a" and "aa" are one token or two."""
    alphabet = [to_byte_level(bytes([byte])) for byte in range(256)]
    tokens = ["[UNK]", "[PAD]", "<fill>", *alphabet, "Ġa", "aa"]
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocab, "merges": ["Ġ a", "a a"], "dropout": dropout}
    wrap = WRAP | {"trim_offsets": True, "add_prefix_space": False}
    small_model(folder, model=model, pre_tokenizer=BYTES, decoder=BYTES, post_processor=wrap)
    return t2a.Subwords(folder)


@old_api
@pytest.mark.parametrize("load", range(12))
def test_every_load_finds_the_spaces_the_separator_and_the_pair_template(load, tmp_path):
    model = with_dropout(tmp_path, 0.5 + load / 100)  # each is a new model, and is probed anew
    schema = t2a.Schema(
        words=t2a.Text(tokenizer=model),
        joined=t2a.Text("b", prompt="b", sep="aa", tokenizer=model),
        pair=t2a.Pair("b", "b", tokenizer=model),
    )
    [row] = schema.encode([{"words": ["a", "a", "aa"], "b": "b"}])
    assert schema.decode("words", row["words"], join=True) == "a a aa"
    assert schema.decode("joined", row["joined"]) == ["b", "aa", "b"]
    pair = schema.decode("pair", row["pair"], skip_specials=False)
    assert pair == ["[PAD]", "b", "<fill>", "<fill>", "b", "<fill>"]


@old_api
@pytest.mark.parametrize("value", ["b" + " a" * 200, ["b"] + ["a"] * 200])
def test_each_occurrence_is_sampled_anew(value, tmp_path):
    schema = t2a.Schema(x=t2a.Text(tokenizer=with_dropout(tmp_path, 0.5)))
    first, second = (schema.decode("x", row["x"]) for row in schema.encode([{"x": value}] * 2))
    assert first != second
    assert 40 < first.count("Ġa") < 160


@pytest.mark.skipif(tokenizers.__version__ < "1", reason="0.2x has dropout")
def test_tokenizers_without_dropout_names_the_fix(tmp_path):
    with pytest.raises(ValueError, match=r"dropout.*install 'tokenizers<1'"):
        t2a.Schema(x=t2a.Text(tokenizer=with_dropout(tmp_path, 0.1)))([{"x": "a"}])
