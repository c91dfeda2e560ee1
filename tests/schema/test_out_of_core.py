"""Encoding into a folder: bounded memory, interruptions and reruns."""

import functools
import json
import os
import signal
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest

import text2array_jax as t2a
from tests.integrations.support import assert_same_data, run
from text2array_jax._src.schema import work, writing

SAMPLES = [{"text": f"w{i % 89} And w{i % 97} w{i}"} for i in range(3000)]
STOP_WORDS = {"the", "of", "a", "an"}


def shrink(patch):
    """Small parts with several shards in each, so that a small corpus has many."""
    patch.setattr(work, "_PARTS", 3)
    patch.setattr(work, "_LEAST_BYTES", 1000)
    patch.setattr(work, "_HELD_WEIGHT", 5000)
    patch.setattr(writing, "SHARD_VALUES", 1000)


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    shrink(monkeypatch)


def interrupt(text):
    """Fail or die at the last sample, if the environment says so."""
    how = os.environ.get("INTERRUPT") if text == SAMPLES[-1]["text"] else None
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "raise":
        raise KeyboardInterrupt
    return text


def split(text):
    return [word for word in interrupt(text).split() if word not in STOP_WORDS]


def hashing(tokenizer=split):
    return t2a.Schema(text=t2a.Text(tokenizer=(tokenizer, t2a.Hashed(2**20))))


def source(kind, folder, samples=SAMPLES):
    if kind == "generator":
        return (dict(sample) for sample in samples)
    file, text = Path(folder, "in.jsonl"), "\n".join(map(json.dumps, samples))
    if not file.exists() or file.read_text() != text:
        file.write_text(text)
    return t2a.read(file)


def encode(kind, folder, schema=None, samples=SAMPLES):
    return (schema or hashing()).encode(source(kind, folder, samples), Path(folder, "out"))


def encode_and_die(kind, folder):
    shrink(pytest.MonkeyPatch())
    os.environ["INTERRUPT"] = "kill"
    encode(kind, folder)


def encode_and_fail(*arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setenv("INTERRUPT", "raise")
        encode(*arguments)


def encode_and_get_killed(kind, folder):
    run(encode_and_die, kind, str(folder), status=-signal.SIGKILL)


def finished(folder):
    """The finished shards, each with what tells one writing of it from another."""
    marks = folder.glob("out/shards/*/shard.json")
    return {(mark.parent.name, mark.stat().st_ino, mark.stat().st_mtime_ns) for mark in marks}


kinds = pytest.mark.parametrize("kind", ["file", "generator"])
interruptions = pytest.mark.parametrize("stop", [encode_and_fail, encode_and_get_killed])


@kinds
def test_a_folder_holds_what_memory_would(kind, tmp_path):
    samples = t2a.synthetic("zipf", 600)
    schema = t2a.Schema(
        words=t2a.Text(min_count=2, eos="</s>", max_len=12),
        tags=t2a.Label(aligned_with="words"),
        chars=t2a.Text(max_len=(30, None), overflow="skip"),
    ).fit(source(kind, tmp_path, samples))
    data = encode(kind, tmp_path, schema, samples)
    assert len(finished(tmp_path)) > 1
    assert data.stats().skipped
    assert_same_data(data, schema.encode(samples))
    assert_same_data(t2a.Dataset.load(tmp_path / "out", verify=True), data)


@pytest.mark.parametrize("texts", [[], ["a b c"] * 500, ["a b c"] * 500 + ["a"]])
def test_no_samples_and_skipped_samples(texts, tmp_path):
    schema = t2a.Schema(text=t2a.Text(vocab=["a"], max_len=2, overflow="skip"))
    samples = [{"text": text} for text in texts]
    assert_same_data(encode("file", tmp_path, schema, samples), schema.encode(samples))


def test_small_files_share_shards(tmp_path):
    for number, sample in enumerate(SAMPLES[:100]):
        (tmp_path / f"{number:03}.txt").write_text(sample["text"])
    data = hashing().encode(t2a.read(tmp_path / "*.txt"), tmp_path / "out")
    assert list(data) == list(hashing().encode(SAMPLES[:100]))
    assert len(finished(tmp_path)) <= 3


@kinds
def test_memory_does_not_grow_with_the_corpus(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "SHARD_VALUES", 10_000)
    monkeypatch.setattr(work, "_PARTS", 1)
    sample = {"text": " ".join(["abcdefghijklmno"] * 125)}

    def peak(size):
        passes = [source(kind, tmp_path, [sample] * size) for _ in range(2)]
        tracemalloc.start()
        try:
            schema = t2a.Schema(text=t2a.Text(tokenizer="whitespace")).fit(passes[0])
            assert len(schema.encode(passes[1], tmp_path / "out")) == size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 1.3 * peak(400)


@kinds
@interruptions
def test_an_interrupted_run_is_not_complete_and_its_shards_are_kept(kind, stop, tmp_path):
    stop(kind, tmp_path)
    with pytest.raises(FileNotFoundError, match="interrupted, so run that again"):
        t2a.Dataset.load(tmp_path / "out")
    kept = finished(tmp_path)
    assert len(kept) > 1
    assert_same_data(encode(kind, tmp_path), hashing().encode(SAMPLES))
    assert kept < finished(tmp_path)


@interruptions
def test_an_interrupted_run_leaves_the_dataset_that_was_there(stop, tmp_path):
    old = list(encode("generator", tmp_path, samples=SAMPLES[:2500]))
    before = finished(tmp_path)
    stop("generator", tmp_path)
    assert list(t2a.Dataset.load(tmp_path / "out", verify=True)) == old
    kept = finished(tmp_path) - before
    assert list(encode("generator", tmp_path)) == list(hashing().encode(SAMPLES))
    assert kept < finished(tmp_path)
    assert before - finished(tmp_path)  # the shards of its last part are gone


def test_a_rerun_replaces_damaged_shards_and_removes_half_written_files(tmp_path):
    encode_and_fail("file", tmp_path)
    flipped, short, gone, *_ = sorted(tmp_path.glob("out/shards/*/0.values.npy"))
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x01")
    os.truncate(short, 100)
    partial = gone.rename(gone.with_name(f".{gone.name}.0123.partial"))
    assert list(encode("file", tmp_path)) == list(hashing().encode(SAMPLES))
    assert not partial.exists()


@kinds
@pytest.mark.parametrize("at", [0, 200, 1500])
def test_changed_input_is_encoded_again(kind, at, tmp_path):
    encode_and_fail(kind, tmp_path)
    samples = list(SAMPLES)
    samples[at] = {"text": SAMPLES[at]["text"].upper()}
    assert list(encode(kind, tmp_path, None, samples)) == list(hashing().encode(samples))


def test_a_changed_schema_is_encoded_again(tmp_path):
    def schema(*vocab):
        return t2a.Schema(text=t2a.Text(tokenizer=split, vocab=vocab))

    encode_and_fail("file", tmp_path, schema("w200"))
    assert list(encode("file", tmp_path, schema("w201"))) == list(schema("w201").encode(SAMPLES))


#: Programs that define a tokenizer, which leaves out the word in the braces.
PROGRAMS = {
    "constant": "tokenize = lambda text: [w for w in split(text) if w != '{}']",
    "global": "OUT = {{'{}'}}\ndef tokenize(text): return [w for w in split(text) if w not in OUT]",
    "helper": "good = lambda w: w != '{}'\ntokenize = lambda text: list(filter(good, split(text)))",
    "closure": "tokenize = (lambda out: lambda text: without(out, text))('{}')",
    "default": "def tokenize(text, out='{}'): return without(out, text)",
    "partial": "tokenize = partial(without, '{}')",
    "cached": "@cache\ndef tokenize(text): return without('{}', text)",
    "pattern": "from re import compile, sub\nOUT = compile('{} ')\n"
    "def tokenize(text): return split(sub(OUT, '', interrupt(text) + ' '))",
    "attribute": "class T:\n def cut(self, text): return without(self.out, text)\n"
    "t = T(); t.out = '{}'; tokenize = t.cut",
    "method": "class T:\n out = property(lambda self: '{}')\n"
    " def __call__(self, text): return without(self.out, text)\ntokenize = T()",
}


def without(out, text):
    return [word for word in split(text) if word != out]


def program(name, word):
    scope = {"__name__": "program", "partial": functools.partial, "cache": functools.cache}
    scope |= {"split": split, "without": without, "interrupt": interrupt}
    exec(PROGRAMS[name].format(word), scope)
    return hashing(scope["tokenize"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_tokenizer_changed_for_one_word_is_noticed(name, tmp_path):
    encode_and_fail("file", tmp_path, program(name, "w200"))
    kept = finished(tmp_path)
    encode_and_fail("file", tmp_path, program(name, "w200"))
    assert finished(tmp_path) == kept
    changed = program(name, "w201")
    assert list(encode("file", tmp_path, changed)) == list(changed.encode(SAMPLES))


def test_no_shard_is_kept_for_a_tokenizer_that_cannot_be_looked_into(tmp_path):
    lock = threading.Lock()

    def locked(text):
        with lock:
            return split(text)

    encode_and_fail("file", tmp_path, hashing(locked))
    before = finished(tmp_path)
    assert list(encode("file", tmp_path, hashing(locked))) == list(hashing().encode(SAMPLES))
    assert before.isdisjoint(finished(tmp_path))


def test_a_tokenizer_changed_from_outside_is_noticed_in_the_first_samples(tmp_path, monkeypatch):
    schema = hashing(lambda text: without(os.environ.get("LEAVE_OUT"), text))
    encode_and_fail("file", tmp_path, schema)
    monkeypatch.setenv("LEAVE_OUT", "And")
    assert list(encode("file", tmp_path, schema)) == list(schema.encode(SAMPLES))


@kinds
def test_an_error_names_the_sample(kind, tmp_path):
    place = "in.jsonl, line 2501" if kind == "file" else "sample 2500"
    with pytest.raises(TypeError, match=f"{place} holds None"):
        encode(kind, tmp_path, None, [*SAMPLES[:2500], {"text": None}])


@pytest.mark.skipif(sys.platform != "linux", reason="counts bytes through /proc")
def test_encoding_reads_a_file_about_once(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    path = tmp_path / "corpus.jsonl"
    path.write_text(f'{{"text": "a", "score": "1.234", "unused": "{"x" * 4000}"}}\n' * 2000)
    schema = t2a.Schema(text=t2a.Text(), score=t2a.Number()).fit(t2a.read(path))
    before = bytes_read()
    schema.encode(t2a.read(path), tmp_path / "out")
    assert bytes_read() - before < 2 * path.stat().st_size


@kinds
def test_a_finished_folder_is_kept_whole(kind, tmp_path):
    encode(kind, tmp_path)
    before = finished(tmp_path)
    assert_same_data(encode(kind, tmp_path), hashing().encode(SAMPLES))
    assert finished(tmp_path) == before


@pytest.mark.parametrize("change", ["add", "edit", "remove"])
def test_only_added_and_changed_files_are_encoded(change, tmp_path, monkeypatch):
    def write(name, samples):
        (tmp_path / f"{name}.txt").write_text("\n".join(sample["text"] for sample in samples))

    def counting(state, chunk, *rest):
        encoded.append(len(chunk))
        return encode_chunk(state, chunk, *rest)

    monkeypatch.setattr(work, "_PARTS", 8)
    for number in range(5):
        write(number, SAMPLES[500 * number :][:500])
    schema = t2a.Schema(text=t2a.Text(tokenizer=t2a.Hashed(99), max_len=3, overflow="window"))
    schema.encode(t2a.read(tmp_path / "*.txt"), tmp_path / "out")
    if change == "remove":
        (tmp_path / "1.txt").unlink()
    else:
        write("1a" if change == "add" else 1, SAMPLES[-400:])
    encoded, encode_chunk = [], writing.encode_chunk
    monkeypatch.setattr(writing, "encode_chunk", counting)
    records = t2a.read(tmp_path / "*.txt")
    data, wanted = schema.encode(records, tmp_path / "out"), schema.encode(records)
    assert_same_data(data, wanted)
    assert data.source_index.tolist() == wanted.source_index.tolist()
    probes = 2 * len(records.paths) * writing._PROBED_SAMPLES  # each file is at most two parts
    assert sum(encoded) <= probes + (change != "remove") * 400
