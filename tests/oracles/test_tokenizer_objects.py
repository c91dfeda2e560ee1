"""A Text takes a tokenizer of transformers as it is."""

import pytest
import transformers

import text2array_jax as t2a
from tests.tokens.test_subwords import BERT, ids_of


def test_a_fast_tokenizer_gives_its_ids_with_no_fit():
    bert = transformers.AutoTokenizer.from_pretrained(BERT)
    assert ids_of(t2a.Schema(x=t2a.Text(tokenizer=bert)), "Unpadded") == bert("Unpadded").input_ids


def test_a_slow_tokenizer_is_refused_at_once():
    with pytest.raises(TypeError, match="Subwords takes"):
        t2a.Text(tokenizer=transformers.ByT5Tokenizer())


def test_a_method_or_a_subclass_that_gives_strings_stays_a_splitter():
    class Pieces(transformers.BertTokenizerFast):
        def __call__(self, text):
            return self.tokenize(text)

    pieces = Pieces.from_pretrained(BERT)
    for splitter in (pieces, pieces.tokenize):
        schema = t2a.Schema(x=t2a.Text(tokenizer=splitter)).fit([{"x": "Unpadded"}])
        assert list(schema.vocab["x"]) == ["<pad>", "<unk>", "Un", "##pad", "##ded"]
