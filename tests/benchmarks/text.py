"""From a raw file to ids, beside a plain loop, Polars, Hugging Face tokenizers and release 0.1."""

import collections
import csv
import os
import re
import shutil
import string
import tempfile
from pathlib import Path

import numpy as np

import text2array_jax as t2a
from tests.benchmarks import workloads
from tests.benchmarks.timing import compare, race

# One thread for all. These are read when the libraries are imported.
os.environ.update(POLARS_MAX_THREADS="1", RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")

SCHEMA = t2a.Schema(text=t2a.Text(lower=True))
ONE_PASS, TWO_STEPS, TO_DISK = "fit_encode", "fit, then encode", "fit, then encode to disk"


def pattern_for(path):
    """What gives the same words as `"words"` in this file, for peers that take a pattern."""
    split_off = (c for c in set(path.read_text("utf-8")) if len(t2a.Words()(f"a{c}a")) == 3)
    marks = "".join("\\" * (c in string.punctuation and c not in "<>") + c for c in split_off)
    return rf"[^\s{marks}]+|[{marks}]"


def texts_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            return [row["text"] for row in csv.DictReader(file)]
        return file.read().splitlines()


def loop(path, pattern):
    """What a Python user would write."""
    split = re.compile(pattern).findall
    texts = [split(text.lower()) for text in texts_of(path)]
    counts = collections.Counter()
    for words in texts:
        counts.update(words)
    ids = {word: number for number, (word, _) in enumerate(counts.most_common(), 2)}
    return [[ids[word] for word in words] for words in texts]


def with_polars(path, pattern):
    """Ids in any order, with no counts."""
    import polars as pl

    if path.suffix == ".csv":
        texts = pl.read_csv(path, columns=["text"])["text"]
    else:
        texts = pl.Series([path.read_text("utf-8").removesuffix("\n")]).str.split("\n").explode()
    words = texts.str.to_lowercase().str.extract_all(pattern)
    return words.cast(pl.List(pl.Categorical)).to_physical()


def with_tokenizers(path, pattern):
    """The word-level model, trained and then applied."""
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

    texts, tokenizer = texts_of(path), Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    trainer = trainers.WordLevelTrainer(vocab_size=10**7, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]


def check_same_words(found, wanted):
    """The same lengths, and the same ids but for their numbering."""
    assert list(map(len, found)) == list(map(len, wanted))
    a, b = (np.concatenate([np.array(row, np.int64) for row in own]) for own in (found, wanted))
    assert len(np.unique(a << 32 | b)) == len(np.unique(a)) == len(np.unique(b))


def copied(source, copies, folder):
    """A file with the records of `source`, `copies` times over."""
    text = source.read_text("utf-8").removesuffix("\n") + "\n"
    header, body = text.split("\n", 1) if source.suffix == ".csv" else (None, text)
    path = folder / f"{copies}{source.suffix}"
    path.write_text((f"{header}\n" if header else "") + body * copies, "utf-8")
    return path


def one_file(title, path, rounds, targets, peers):
    samples, pattern, out = t2a.read(path), pattern_for(path), path.with_suffix(".out")

    def to_disk():
        shutil.rmtree(out, ignore_errors=True)  # or its shards would be kept
        return SCHEMA.fit(samples).encode(samples, out)

    contenders = {
        ONE_PASS: lambda: SCHEMA.fit_encode(samples)[1],
        TWO_STEPS: lambda: SCHEMA.fit(samples).encode(samples),
        TO_DISK: to_disk,
    }
    wanted = loop(path, pattern)
    for way in contenders.values():
        assert [ids.tolist() for ids in way().column("text")] == wanted
    if not targets:  # the copies are of a file that passed
        check_same_words(with_polars(path, pattern).to_list(), wanted)
        check_same_words(with_tokenizers(path, pattern), wanted)
    size = f"{path.stat().st_size / 1e6:.0f} MB and {sum(map(len, wanted)):,} words"
    del wanted
    contenders |= {name: lambda way=way: way(path, pattern) for name, way in peers.items()}
    medians = race(f"text: {title}, {size}, from the file to ids", contenders, rounds)
    for ours, least in (ONE_PASS, 2.5), (TWO_STEPS, 1.3), (TO_DISK, 1.3):
        compare(medians, ours, "loop", least if targets else None)
    for peer in list(peers)[1:]:
        compare(medians, ONE_PASS, peer)


def raw_files(rounds):
    peers = {"loop": loop, "Polars": with_polars, "tokenizers": with_tokenizers}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, source in workloads.raw_files(folder).items():
            one_file(title, copied(source, 1, folder), rounds, False, peers)
            one_file(f"ten copies of {title}", copied(source, 10, folder), rounds, True, peers)
