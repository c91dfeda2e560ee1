"""The other ways from samples to batches, each at its best settings."""

import functools
import random

import datasets
import grain
import jax
import numpy as np
import text2array
import torch
from tqdm import tqdm

IN_THIS_THREAD = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
datasets.disable_progress_bars()


def pad_by_hand(samples, dtype=np.int64):
    """The loop that a NumPy user would write."""
    width = max(len(sample["words"]) for sample in samples)
    out = {name: np.zeros((len(samples), width), dtype) for name in samples[0] if name != "chars"}
    for name, array in out.items():
        for row, sample in enumerate(samples):
            array[row, : len(sample[name])] = sample[name]
    if "chars" in samples[0]:
        longest = max(len(word) for sample in samples for word in sample["chars"])
        out["chars"] = np.zeros((len(samples), width, longest), dtype)
        for row, sample in zip(out["chars"], samples, strict=True):
            for column, word in enumerate(sample["chars"]):
                row[column, : len(word)] = word
    return out


def old_vocab(samples):
    return text2array.Vocab.from_samples(samples, pbar=tqdm(disable=True))


def text2array_epoch(samples, size, shuffle):
    source = text2array.ShuffleIterator(samples, rng=random.Random(0)) if shuffle else samples
    return (batch.to_array() for batch in text2array.BatchIterator(source, size))


def loop_epoch(samples, size, shuffle, pad=pad_by_hand):
    samples = random.Random(0).sample(samples, len(samples)) if shuffle else samples
    return (pad(samples[start : start + size]) for start in range(0, len(samples), size))


def torch_epoch(samples, size, shuffle, pad=pad_by_hand):
    return torch.utils.data.DataLoader(samples, size, shuffle, collate_fn=pad)


def grain_epoch(samples, size, shuffle, pad=pad_by_hand):
    source = grain.MapDataset.source(samples)
    source = source.shuffle(0) if shuffle else source
    return source.batch(size, batch_fn=pad).to_iter_dataset(IN_THIS_THREAD)


EPOCHS = {
    "text2array": text2array_epoch,
    "Grain": grain_epoch,
    "PyTorch": torch_epoch,
    "NumPy loop": loop_epoch,
}


def _then_device_put(epoch, **options):
    return lambda *arguments: map(jax.device_put, epoch(*arguments, **options))


#: The loop pads in int32 here, which saves `device_put` a cast. text2array cannot.
_INT32 = functools.partial(pad_by_hand, dtype=np.int32)
DEVICE_EPOCHS = {
    "text2array": _then_device_put(text2array_epoch),
    "Grain": _then_device_put(grain_epoch, pad=_INT32),
    "PyTorch": _then_device_put(torch_epoch, pad=_INT32),
    "NumPy loop": _then_device_put(loop_epoch, pad=_INT32),
}


def grain_packed(pieces, length, size, packer):
    """Packed batches of `pieces`, which are arrays no longer than a row."""
    source = grain.MapDataset.source(pieces).to_iter_dataset(IN_THIS_THREAD)
    if packer is grain.experimental.ConcatThenSplitIterDataset:
        return packer(source, length_struct={"words": length}).batch(size)
    return packer(source, length_struct={"words": length}, num_packing_bins=128).batch(size)


def mapped(table, vocab):
    """`datasets.map`, in batches and in memory, with ids as int32."""
    words, tags, chars = (vocab[name].map for name in ("words", "tags", "chars"))

    def encode(batch):
        return {
            "words": [[words[token] for token in sentence] for sentence in batch["words"]],
            "tags": [[tags[token] for token in sentence] for sentence in batch["tags"]],
            "chars": [
                [[chars[c] for c in word] for word in sentence] for sentence in batch["chars"]
            ],
        }

    ids = datasets.List(datasets.Value("int32"))
    features = datasets.Features(words=ids, tags=ids, chars=datasets.List(ids))
    return table.map(
        encode, batched=True, features=features, keep_in_memory=True, new_fingerprint="ids"
    )
