"""From a raw file to ids, beside a plain loop, Polars and Hugging Face tokenizers."""

import collections
import functools
import re
import shutil
import string
import tempfile
import time

import numpy as np

import text2array_jax as t2a
from tests.benchmarks import workloads
from tests.benchmarks.timing import compare, race
from tests.benchmarks.workloads import texts_of

SCHEMA = t2a.Schema(text=t2a.Text(lower=True))
ONE_PASS, TWO_STEPS, TO_DISK = "fit_encode", "fit, then encode", "fit, then encode to disk"


def pattern_for(path):
    """What gives the same words as `"words"` in this file, for peers that take a pattern."""
    split_off = (c for c in set("".join(texts_of(path))) if len(t2a.Words()(f"a{c}a")) == 3)
    marks = "".join("\\" * (c in string.punctuation and c not in "<>") + c for c in split_off)
    return rf"[^\s{marks}]+|[{marks}]"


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

    words = pl.read_ndjson(path)["text"].str.to_lowercase().str.extract_all(pattern)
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


def words(rounds):
    peers = {"loop": loop, "Polars": with_polars, "tokenizers": with_tokenizers}
    with tempfile.TemporaryDirectory() as folder:
        path = workloads.documents(folder)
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
        check_same_words(with_polars(path, pattern).to_list(), wanted)
        check_same_words(with_tokenizers(path, pattern), wanted)
        size = f"{path.stat().st_size / 1e6:.0f} MB and {sum(map(len, wanted)):,} words"
        del wanted
        contenders |= {name: functools.partial(way, path, pattern) for name, way in peers.items()}
        title = f"text: {size}, from the file to ids, CPU time"
        medians = race(title, contenders, rounds, time.process_time)
    compare(medians, ONE_PASS, "Polars", 1)
    compare(medians, ONE_PASS, "tokenizers")
    for ours, least in (ONE_PASS, None), (TWO_STEPS, 2), (TO_DISK, None):
        compare(medians, ours, "loop", least)
