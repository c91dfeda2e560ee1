"""From samples to batches on the host, beside the peers."""

import functools

import datasets
import grain
import numpy as np

import text2array_jax as t2a
from tests.benchmarks import peers, workloads
from tests.benchmarks.timing import compare, drain, race

LISTS, OWN_MAXIMA, BUCKETED = (
    "Batch.to_array",
    "DataLoader, max_shapes=None",
    "DataLoader, bucketed",
)
DEFAULT = "DataLoader"


def to_array_epoch(samples, size, shuffle, device=False):
    source = t2a.ShuffleIterator(samples, seed=0) if shuffle else samples
    return (batch.to_array(device=device) for batch in t2a.BatchIterator(source, size))


def check_same(found, wanted):
    for a, b in zip(found, wanted, strict=True):
        assert a.keys() == b.keys()
        assert all(np.array_equal(a[name], b[name]) for name in a)


def check_padded(loader, ids):
    """Apart from further padding, a batch holds what the loop makes of the same samples."""
    for batch in loader:
        for name, wanted in peers.pad_by_hand([ids[i] for i in batch.index.tolist()]).items():
            found = np.asarray(batch[name])
            assert np.array_equal(found[tuple(map(slice, wanted.shape))], wanted)
            assert found.sum() == wanted.sum()


def floor(loader):
    """Only allocating and filling arrays of the loader's shapes."""
    shapes = [array.shape for batch in loader for array in batch.values()]
    return lambda: drain(np.full(shape, 1, np.int32) for shape in shapes)


def epochs(title, samples, size, rounds, targets):
    vocab = t2a.Vocab.from_samples(samples)
    ids, data = list(vocab.stoi(samples)), t2a.Dataset.from_samples(samples, vocab)
    loader = functools.partial(t2a.DataLoader, data, size, device=False)
    ways = {**peers.EPOCHS, LISTS: to_array_epoch}
    for way in ways.values():
        check_same(way(ids, size, False), loader(max_shapes=None))
    own, bucketed = (
        loader(shuffle=True, max_shapes=None),
        loader(shuffle=True, bucket_by=data.fields),
    )
    default = loader(shuffle=True)
    check_padded(bucketed, ids)
    check_padded(default, ids)
    contenders = {name: lambda way=way: drain(way(ids, size, True)) for name, way in ways.items()}
    contenders |= {
        DEFAULT: lambda: drain(default),
        OWN_MAXIMA: lambda: drain(own),
        BUCKETED: lambda: drain(bucketed),
        "floor, bucketed": floor(bucketed),
    }
    medians = race(
        f"{title}: one shuffled epoch of {len(samples):,} samples, batch {size}", contenders, rounds
    )
    pairs = [(LISTS, "text2array", 15), (LISTS, "NumPy loop", 1.3), (OWN_MAXIMA, "text2array", 40)]
    pairs += [(OWN_MAXIMA, "PyTorch", 4), (OWN_MAXIMA, "Grain", 15), (BUCKETED, "text2array", 100)]
    for ours, peer, least in pairs:
        compare(medians, ours, peer, least if targets else None)
    compare(medians, "floor, bucketed", BUCKETED)


def encoding(samples, rounds):
    old, new = peers.old_vocab(samples), t2a.Vocab.from_samples(samples)
    schema, table = workloads.TAGGER.fit(samples), datasets.Dataset.from_list(samples)
    ids = list(old.stoi(samples))
    assert (
        ids
        == list(new.stoi(samples))
        == list(schema.encode(table))
        == peers.mapped(table, new).to_list()
    )
    assert ids == list(schema.encode(samples))

    def all_of_ours():
        data = workloads.TAGGER.fit(samples).encode(samples)
        drain(t2a.DataLoader(data, 32, shuffle=True, max_shapes=None, device=False))

    contenders = {
        "text2array from_samples": lambda: peers.old_vocab(samples),
        "text2array stoi": lambda: list(old.stoi(samples)),
        "text2array epoch": lambda: drain(peers.text2array_epoch(ids, 32, True)),
        "Vocab.from_samples": lambda: t2a.Vocab.from_samples(samples),
        "Vocab.stoi": lambda: list(new.stoi(samples)),
        "Schema fit and encode": lambda: workloads.TAGGER.fit(samples).encode(samples),
        "Schema fit, encode and a first epoch": all_of_ours,
        "datasets.map": lambda: peers.mapped(table, new),
        "Schema encode of the same table": lambda: schema.encode(table),
    }
    medians = race(f"nested: encoding {len(samples):,} samples", contenders, rounds)
    medians["text2array's two steps"] = (
        medians["text2array from_samples"] + medians["text2array stoi"]
    )
    medians["text2array's three steps"] = (
        medians["text2array's two steps"] + medians["text2array epoch"]
    )
    compare(medians, "Vocab.from_samples", "text2array from_samples", 2)
    compare(medians, "Vocab.stoi", "text2array stoi", 2.5)
    compare(medians, "Schema fit and encode", "text2array's two steps", 5)
    compare(medians, "Schema fit, encode and a first epoch", "text2array's three steps", 8)
    compare(medians, "Schema encode of the same table", "datasets.map")


def packing(samples, rounds, length=256, size=32):
    data = t2a.Dataset.from_samples(samples, t2a.Vocab.from_samples(samples))
    pieces = [
        {"words": np.array(w["words"], np.int32)} for w in t2a.windows(data, length) if w["words"]
    ]

    def ours(strategy):
        rows = t2a.pack(data, length, strategy=strategy)
        for batch in t2a.DataLoader(rows, size, shuffle=True, device=False):
            yield {
                "words": batch["words"],
                "words_segment_ids": batch.segment_ids("words"),
                "words_positions": batch.positions("words"),
            }

    packers = {
        "Grain best fit": grain.experimental.BestFitPackIterDataset,
        "Grain first fit": grain.experimental.FirstFitPackIterDataset,
        "Grain concat": grain.experimental.ConcatThenSplitIterDataset,
    }
    ways = {
        name: functools.partial(peers.grain_packed, pieces, length, size, p)
        for name, p in packers.items()
    }
    ways |= {
        f"pack, {strategy}": functools.partial(ours, strategy)
        for strategy in ("best_fit", "concat")
    }
    tokens, fills = np.sort(np.concatenate([piece["words"] for piece in pieces])), {}
    for name, way in ways.items():
        batches = list(way())
        found = np.concatenate([b["words"][b["words_segment_ids"] > 0] for b in batches])
        assert np.array_equal(np.sort(found), tokens)
        fills[name] = len(tokens) / sum(batch["words"].size for batch in batches)
    contenders = {name: lambda way=way: drain(way()) for name, way in ways.items()}
    medians = race(
        f"packed: packing {len(samples):,} paragraphs, and one epoch", contenders, rounds
    )
    compare(medians, "pack, best_fit", "Grain best fit", 10)
    compare(medians, "pack, concat", "Grain concat")
    print("  rows filled:", ", ".join(f"{name} {fill:.2%}" for name, fill in fills.items()))
