"""Subwords of SentencePiece and tiktoken, and tokenizer objects that a Text takes as they are."""

import functools
import io
import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import sentencepiece
import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download

import text2array_jax as t2a
from tests.formats.test_formats import V1
from tests.tokens.test_subwords import GPT2, T5, file_of, ids_of, schema_of, small_model
from text2array_jax._src.tokens.byte_tokens import from_byte_level

END = "<|endoftext|>"


def t5(**options):
    return sentencepiece.SentencePieceProcessor(hf_hub_download(T5, "spiece.model"), **options)


@functools.cache
def trained(add_dummy_prefix):
    """A model that keeps white space and falls back to bytes, as those of Llama and Gemma do."""
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the cat sat on a mat, and then the rat ate the hat"] * 9),
        model_writer=file,
        model_type="bpe",
        vocab_size=295,
        byte_fallback=True,
        add_dummy_prefix=add_dummy_prefix,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())


@functools.cache
def small_encoding():
    """The first tokens of GPT-2, and special ones after a gap."""
    vocab = json.loads(Path(file_of(GPT2)).read_text("utf-8"))["model"]["vocab"]
    return tiktoken.Encoding(
        "small",
        pat_str=r" ?\p{L}+| ?\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
        mergeable_ranks={from_byte_level(token): id_ for token, id_ in vocab.items() if id_ < 2000},
        special_tokens={END: 2001, "<|sep|>": 2002},
    )


PEERS = {
    "t5": functools.cache(t5),
    "llama-like": functools.partial(trained, True),
    "gemma-like": functools.partial(trained, False),
    "tiktoken": small_encoding,
}


@pytest.fixture(params=PEERS)
def peer(request):
    return PEERS[request.param]()


def lines_of(samples):
    return [sample["text"] for sample in samples]


def test_ids_and_text_equal_the_librarys(peer, corpora):
    samples = t2a.read(corpora / "ntrex" / "*.txt", "lines")
    schema = t2a.Schema(text=t2a.Text(tokenizer=peer))
    wanted = list(map(peer.encode, lines_of(samples)))
    assert len(wanted) == 2 * 1997
    assert [row["text"] for row in schema.encode(samples)] == wanted
    for ids in wanted[::7]:
        assert schema.decode("text", ids, join=True) == peer.decode(ids)


@pytest.mark.slow
def test_a_process_pool_gives_the_same_ids(corpora):
    samples = t2a.read(corpora / "ntrex" / "*.txt", "lines")
    peers = {"t5": t5(), "tiktoken": small_encoding()}
    schema = t2a.Schema(**{name: t2a.Text("text", tokenizer=peer) for name, peer in peers.items()})
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        data = schema.encode(samples, executor=pool)
    for name, peer in peers.items():
        assert [row[name] for row in data] == list(map(peer.encode, lines_of(samples)))


def test_saved_and_pickled_with_the_schema(peer, tmp_path):
    schema, text = schema_of(peer), "the café 中 sat"
    schema.save(tmp_path / "schema.json")
    for copy in (t2a.Schema.load(tmp_path / "schema.json"), pickle.loads(pickle.dumps(schema))):
        assert copy.fields == schema.fields
        assert ids_of(copy, text) == peer.encode(text)


def test_a_stored_schema_holds_both_models():
    schema = t2a.Schema.load(V1 / "later" / "other_libraries.json")
    [row] = schema.encode([{"text": "the cat"}])
    assert schema.decode("pieces", row["pieces"]) == ["▁the", "▁cat"]
    assert schema.decode("ranks", row["ranks"]) == ["th", "e", "Ġ", "c", "at"]


def test_split_words_are_encoded_as_if_joined_by_spaces(peer):
    words = ["the", "Zanzibar", "cat", "sat"]
    batch = schema_of(peer)([{"x": words}])
    assert batch["x"].tolist() == [peer.encode(" ".join(words))]
    starts = [len(peer.encode(" ".join(words[:at]))) for at in range(4)]
    assert batch.word_starts("x")[0, :4].tolist() == starts


@pytest.mark.parametrize("answer", ["a rat", ["a", "rat"]])
@pytest.mark.parametrize(
    ("options", "joined"),
    [
        ({"template": "Q: {q} A: "}, "Q: the cat? A: a rat"),
        ({"prompt": ("q", "q"), "sep": " "}, "the cat? the cat? a rat"),
        ({"prompt": "q", "sep": "\n"}, "the cat?\na rat"),
        ({"prompt": "q", "sep": " = "}, "the cat? = a rat"),
    ],
)
def test_a_prompt_and_its_answer_are_encoded_as_one_text(peer, options, joined, answer):
    schema = t2a.Schema(ids=t2a.Text("a", tokenizer=peer, **options), loss=t2a.AnswerMask("ids"))
    batch = schema([{"q": "the cat?", "a": answer}])
    assert batch["ids"].tolist() == [peer.encode(joined)]
    assert schema.decode("ids", batch["ids"][batch["loss"]], join=True).strip() == "a rat"


def test_special_tokens_of_sentencepiece():
    schema = t2a.Schema(x=t2a.Text(prompt="x", sep="</s>", eos="</s>", tokenizer=t5()))
    assert schema.special_ids("x") == {"pad": 0, "unk": 2, "eos": 1}
    assert ids_of(schema, "a</s>") == [*t5().encode("a</s>"), 1] * 2
    ids = ids_of(schema, "cat")
    assert schema.decode("x", ids, join=True, skip_specials=False) == "cat</s>cat</s>"
    assert schema.decode("x", ids, join=True, stop_at_eos=False) == "cat cat"


def test_the_options_of_a_processor_are_followed():
    assert ids_of(schema_of(t5(add_eos=True, out_type=str))) == [*t5().encode("a <fill>"), 1]
    assert 1 not in ids_of(schema_of(t5(add_eos=True), add_special_tokens=False))
    schema = schema_of(t5(enable_sampling=True))
    ids = ids_of(schema, ["international"] * 50)
    assert schema.decode("x", ids, join=True).split() == ["international"] * 50
    assert len(set(ids)) > 15


def test_special_tokens_of_tiktoken():
    encoding, text = small_encoding(), f"a{END}b"
    schema = t2a.Schema(x=t2a.Text(prompt="x", sep="<|sep|>", eos=END, tokenizer=encoding))
    plain = encoding.encode_ordinary(text)
    assert ids_of(schema, text) == [*plain, 2002, *plain, 2001]
    assert (schema.size("x"), schema.special_ids("x")["pad"]) == (encoding.n_vocab, 2001)
    assert schema.decode("x", [2000, *encoding.encode(" the")], join=True) == " the"
    allowed = schema_of(encoding, split_special_tokens=False)
    assert ids_of(allowed, text) == encoding.encode(text, allowed_special="all")


def test_a_model_file_is_known_by_its_content(tmp_path):
    file = shutil.copy(hf_hub_download(T5, "spiece.model"), tmp_path / "tokenizer.v3")
    assert ids_of(schema_of(file)) == ids_of(schema_of(str(file))) == t5().encode("a <fill>")
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(ValueError, match="no whole SentencePiece model"):
        t2a.Subwords(file)
    file.write_text("\n \n" + (small_model(tmp_path) / "tokenizer.json").read_text())
    assert ids_of(schema_of(file)) == [3, 2]


def test_processors_and_options_that_are_refused():
    with pytest.raises(ValueError, match="has no model"):
        t2a.Subwords(sentencepiece.SentencePieceProcessor())
    with pytest.raises(ValueError, match="without reverse=True"):
        t2a.Subwords(t5(reverse=True))
    with pytest.raises(ValueError, match="leave split_special_tokens out"):
        t2a.Subwords(t5(), split_special_tokens=False)
    with pytest.raises(ValueError, match=r"revision.*leave it out"):
        t2a.Subwords(t5(), revision="main")


def test_pair_and_chat_name_the_fix(peer):
    for make in (functools.partial(t2a.Pair, "a", "b"), t2a.Chat):
        for tokenizer in (peer, t2a.Subwords(peer)):
            with pytest.raises(TypeError, match=r"Hugging Face tokenizer.*Text\(prompt="):
                make(tokenizer=tokenizer)


def test_text_takes_an_object_of_tokenizers(tmp_path):
    tokenizer = tokenizers.Tokenizer.from_file(str(small_model(tmp_path) / "tokenizer.json"))
    assert ids_of(t2a.Schema(x=t2a.Text(tokenizer=tokenizer))) == [3, 2]
    assert t2a.Text(tokenizer=["words", tokenizer]).tokenizer == ("words", t2a.Subwords(tokenizer))


def test_an_object_that_was_made_callable_stays_a_splitter():
    class Pieces(sentencepiece.SentencePieceProcessor):
        def __call__(self, text):
            return self.encode(text, out_type=str)

    pieces = Pieces(model_proto=trained(True).serialized_model_proto())
    for splitter in (pieces, pieces.encode_as_pieces):
        schema = t2a.Schema(x=t2a.Text(tokenizer=splitter)).fit([{"x": "the cat"}])
        assert list(schema.vocab["x"]) == ["<pad>", "<unk>", *pieces("the cat")]
