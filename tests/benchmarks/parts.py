"""Shuffled epochs from a Dataset that is stored in many parts, beside the same in one."""

import functools
import tempfile
from pathlib import Path

import jax

import text2array_jax as t2a
from tests.benchmarks import workloads
from tests.benchmarks.timing import compare, drain, race
from tests.reference import assert_same_batches
from text2array_jax._src.data.columns import weights
from text2array_jax._src.storage import folders
from text2array_jax._src.storage.keys import to_stored

PARTS, BATCH = 2000, 32


def save_in_parts(data, folder, count):
    """Save `data` in about `count` shards, and give their number. Real shards are far larger."""
    size = len(data) + sum(weights(own).sum() for own in to_stored(data._table)[0].values())
    usual, folders.SHARD_VALUES = folders.SHARD_VALUES, -(-size // count)
    try:
        data.save(folder)
    finally:
        folders.SHARD_VALUES = usual
    return len(list(folder.glob("shards/*")))


def parts(rounds):
    samples = workloads.nested(25)
    data = workloads.TAGGER.fit(samples).encode(samples)
    shuffled = functools.partial(t2a.DataLoader, batch_size=BATCH, shuffle=True)
    with tempfile.TemporaryDirectory() as root:
        folders = {}
        for count in (1, PARTS):
            folder = Path(root, str(count))
            written = save_in_parts(data, folder, count)
            folders[f"{written:,} part{'s' * (written > 1)}"] = folder
        one, many = folders

        def measure(title, epoch, sources, least=None):
            runs = {name: functools.partial(epoch, own) for name, own in sources.items()}
            title = f"parts: {title}, {len(data):,} samples, batch {BATCH}"
            compare(race(title, runs, rounds), many, one, least)

        def first_epoch(folder):
            drain(shuffled(t2a.Dataset.load(folder), device=False))

        measure("loading and the first shuffled epoch", first_epoch, folders)
        stored = {name: t2a.Dataset.load(folder) for name, folder in folders.items()}
        assert_same_batches(*(shuffled(own, device=False) for own in stored.values()))
        epochs = {
            "on the host": lambda own: drain(shuffled(own, device=False)),
            "bucketed": lambda own: drain(shuffled(own, bucket_by=own.fields, device=False)),
            "on the device": lambda own: drain(map(jax.block_until_ready, shuffled(own))),
        }
        for title, epoch in epochs.items():
            measure(f"a new loader's shuffled epoch, {title}", epoch, stored, 0.333)
