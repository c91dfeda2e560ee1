import functools
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download

import text2array_jax as t2a
from tests import reference

BERT, GPT2 = "google-bert/bert-base-cased", "openai-community/gpt2"
ROBERTA, T5 = "FacebookAI/roberta-base", "google-t5/t5-small"
SMOL, BART = "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-large-cnn"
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


@pytest.mark.parametrize("model", [ROBERTA, T5])
def test_typed_control_tokens_stay_text_if_asked(model):
    split = subwords(model, split_special_tokens=True)
    schema = t2a.Schema(
        usual=t2a.Text("x", tokenizer=subwords(model)),
        text=t2a.Text("x", tokenizer=split),
        words=t2a.Text("x", tokenizer=("whitespace", split)),
        joined=t2a.Text("x", prompt="x", sep="</s>", tokenizer=split),
    )
    typed, plain = schema.encode([{"x": "was <s>$9</s> <pad> now"}, {"x": "was $9 now"}])
    eos, pad = (schema.special_ids("text")[role] for role in ("eos", "pad"))
    assert {name: (ids.count(eos), ids.count(pad)) for name, ids in typed.items()} == {
        "usual": (2, 1),
        "text": (1, 0),
        "words": (1, 0),
        "joined": (2, 0),
    }
    assert plain["text"] == plain["usual"]
    assert schema.special_ids("text") == schema.special_ids("usual")
    if model == ROBERTA:  # T5 has no token for "<"
        assert schema.decode("text", typed["text"], join=True) == "was <s>$9</s> <pad> now"


def small_model(folder, files=(), **parts):
    """A folder with a tokenizer.json of a few words, and other `files`."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokens = ["[UNK]", "[PAD]", "<fill>", "a", "A", "<", "fill", ">"]
    definition = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": tokens[i], "special": True} | flags for i in range(3)
        ],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordPiece",
            "vocab": {token: i for i, token in enumerate(tokens)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    for name, content in {"tokenizer": definition | parts, **dict(files)}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def schema_of(model, **options):
    return t2a.Schema(x=t2a.Text(tokenizer=t2a.Subwords(model, **options)))


def ids_of(schema, text="a <fill>"):
    return schema.encode([{"x": text}])[0]["x"]


def test_split_special_tokens_follows_the_model_and_is_saved_only_if_set(tmp_path):
    whole, split, file = [3, 2], [3, 5, 6, 7], tmp_path / "schema.json"
    schema_of(small_model(tmp_path)).save(file)
    assert "split_special_tokens" not in file.read_text()
    assert ids_of(t2a.Schema.load(file)) == whole

    small_model(tmp_path, {"tokenizer_config": {"split_special_tokens": True}})
    schema = schema_of(tmp_path)
    schema.save(file)
    for copy in (schema, t2a.Schema.load(file), pickle.loads(pickle.dumps(schema))):
        assert ids_of(copy) == split
    assert ids_of(schema_of(tmp_path, split_special_tokens=False)) == whole
    assert t2a.Subwords(tmp_path) != t2a.Subwords(tmp_path, split_special_tokens=False)


@pytest.mark.skipif(
    not hasattr(tokenizers.Tokenizer, "encode_special_tokens"), reason="1.0 keeps no such flag"
)
def test_the_flag_of_a_tokenizer_object_is_followed(tmp_path):
    tokenizer = tokenizers.Tokenizer.from_file(str(small_model(tmp_path) / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    assert ids_of(schema_of(tokenizer)) == tokenizer.encode("a <fill>").ids == [3, 5, 6, 7]


def test_special_tokens_map_names_the_roles_unless_the_configuration_lists_its_tokens(tmp_path):
    files = {"special_tokens_map": {"pad_token": {"content": "<fill>"}}}
    for config, pad in (({"pad_token": "[PAD]"}, 2), ({"added_tokens_decoder": {}}, 1)):
        small_model(tmp_path, files | {"tokenizer_config": config})
        assert schema_of(tmp_path).special_ids("x")["pad"] == pad


BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
LOWER = {"normalizer": {"type": "Sequence", "normalizers": [{"type": "Lowercase"}]}}
SPACED = {"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"}}


@pytest.mark.parametrize(
    ("parts", "key", "agrees", "differs"),
    [
        ({}, "do_lower_case", False, True),
        (LOWER, "do_lower_case", True, False),
        ({"pre_tokenizer": BYTES}, "add_prefix_space", False, True),
        (SPACED, "add_prefix_space", True, False),
        ({}, "added_tokens_decoder", {"2": {"content": "<fill>"}}, {"8": {"content": "<new>"}}),
        (
            {},
            "added_tokens_decoder",
            {"2": {"content": "<fill>", "lstrip": False}},
            {"2": {"content": "<fill>", "lstrip": True}},
        ),
    ],
)
def test_a_setting_that_the_definition_does_not_follow_warns(parts, key, agrees, differs, tmp_path):
    quiet = t2a.Subwords(small_model(tmp_path, {"tokenizer_config": {key: agrees}}, **parts))
    with pytest.warns(UserWarning, match=f"{key}.*pass the AutoTokenizer"):
        loud = t2a.Subwords(small_model(tmp_path, {"tokenizer_config": {key: differs}}, **parts))
    assert loud == quiet


@pytest.mark.parametrize(
    "files",
    [
        {"added_tokens": {"<new>": 8}},
        {"special_tokens_map": {"pad_token": "<new>"}},
        {"special_tokens_map": {"additional_special_tokens": ["<fill>", {"content": "<new>"}]}},
        {"tokenizer_config": {"extra_special_tokens": {"image": "<new>"}, "add_bos_token": True}},
    ],
)
def test_a_token_that_only_the_settings_have_warns(files, tmp_path):
    with pytest.warns(UserWarning, match=r"\['<new>'\].*pass the AutoTokenizer"):
        t2a.Subwords(small_model(tmp_path, files))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "pad"), [(BERT, 0), (ROBERTA, 1), (T5, 0), (GPT2, 50_256), (SMOL, 2), (BART, 1)]
)
def test_ordinary_models_give_no_warning(model, pad):
    assert t2a.Schema(x=t2a.Text(tokenizer=subwords(model))).special_ids("x")["pad"] == pad


def test_offline_a_configuration_that_is_not_cached_is_named(tmp_path):
    for model, absent in ((SMOL, []), (BART, ["tokenizer_config.json"])):
        cached = Path(file_of(model))
        commit, repo = cached.parent.name, tmp_path / cached.parents[2].name
        for folder in ("refs", f"snapshots/{commit}", f".no_exist/{commit}"):
            (repo / folder).mkdir(parents=True)
        (repo / "refs" / "main").write_text(commit)
        shutil.copy(cached, repo / "snapshots" / commit)
        for name in absent:  # how the cache notes that a model has no such file
            (repo / ".no_exist" / commit / name).touch()
    program = f"import text2array_jax as t2a; t2a.Subwords({SMOL!r}); t2a.Subwords({BART!r})"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", program], env=offline, capture_output=True, text=True, check=True
    )
    assert f"tokenizer_config.json of {SMOL!r} is not cached" in run.stderr
    assert f"of {BART!r}" not in run.stderr


def test_files_that_are_no_tokenizer_json_point_to_the_auto_tokenizer(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\na\n")
    with pytest.raises(FileNotFoundError, match="pass the AutoTokenizer"):
        t2a.Subwords(tmp_path)
    with pytest.raises(ValueError, match=r"is not a tokenizer.*pass the AutoTokenizer"):
        t2a.Subwords(tmp_path / "vocab.txt")
    with pytest.raises(ValueError, match=r"tokenizer_config\.json holds no JSON object"):
        t2a.Subwords(small_model(tmp_path, {"tokenizer_config": ["a list"]}))


def test_revision(tmp_path):
    assert t2a.Subwords(BERT, revision=Path(file_of(BERT)).parent.name) == subwords(BERT)
    with pytest.raises(OSError, match=r"revision='no-such-branch'.*pass the AutoTokenizer"):
        t2a.Subwords(BERT, revision="no-such-branch")
    with pytest.raises(ValueError, match="leave it out"):
        t2a.Subwords(str(small_model(tmp_path)), revision="main")
