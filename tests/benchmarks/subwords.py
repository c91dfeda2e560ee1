"""From a raw file to subword ids, beside `datasets.map` and the least that a tokenizer takes."""

import functools
import tempfile
import time

import numpy as np

import text2array_jax as t2a
from tests.benchmarks import workloads
from tests.benchmarks.timing import compare, race

MODELS = ("openai-community/gpt2", "google-bert/bert-base-uncased")
#: With tokenizers 1.0, the library may take 1.5 times as long as the floor.
TARGET = 0.667


def floor(path, encode):
    """Parse, tokenize and take the ids out in the quickest way, with no checks and no Dataset."""
    encodings = encode(workloads.texts_of(path))
    if hasattr(encodings[0], "ids_dlpack"):
        return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
    return [encoding.ids for encoding in encodings]


def with_datasets(path, encode):
    import datasets

    def tokenize(batch):
        return {"ids": [encoding.ids for encoding in encode(batch["text"])]}

    datasets.disable_progress_bars()
    table = datasets.Dataset.from_dict({"text": workloads.texts_of(path)})
    # With a fingerprint given, it does not pickle the tokenizer to make one.
    return table.map(tokenize, batched=True, remove_columns="text", new_fingerprint="ids")


def one_model(model, path, rounds):
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_pretrained(model)
    is_new = hasattr(tokenizer, "compile")
    encode = tokenizer.compile().encode_batch if is_new else tokenizer.encode_batch_fast
    schema = t2a.Schema(text=t2a.Text(tokenizer=t2a.Subwords(model)))
    contenders = {
        "encode": functools.partial(schema.encode, t2a.read(path)),
        "floor": functools.partial(floor, path, encode),
        "datasets.map": functools.partial(with_datasets, path, encode),
    }
    ours, least, mapped = (run() for run in contenders.values())
    for ids, *others in zip(ours.column("text"), least, mapped["ids"], strict=True):
        assert all(np.array_equal(ids, other) for other in others)
    size = f"{sum(map(len, least)):,} ids by tokenizers {tokenizers.__version__}"
    del ours, least, mapped
    medians = race(f"subwords: {model}, {size}, CPU time", contenders, rounds, time.process_time)
    compare(medians, "encode", "floor", TARGET if is_new else None)
    compare(medians, "encode", "datasets.map")


def subwords(rounds):
    with tempfile.TemporaryDirectory() as folder:
        path = workloads.documents(folder)
        for model in MODELS:
            one_model(model, path, rounds)


if __name__ == "__main__":  # for an environment with tokenizers 1.0, which lacks some other peers
    subwords(5)
