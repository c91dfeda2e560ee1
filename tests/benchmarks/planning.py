"""How the time to choose shapes grows with the number of ragged fields."""

import functools

import numpy as np

import text2array_jax as t2a
from tests.benchmarks.timing import race

FEW, MANY, MOST_GROWTH = 10, 100, 20


def unrelated_fields(count, size=2000):
    """Every field has lengths of its own, so each is an axis of the plan."""
    lengths = np.random.default_rng(0).integers(1, 30, (count, size))
    ids = np.ones(lengths.max(), np.int32)
    return t2a.Dataset.from_arrays(
        {f"f{i}": [ids[:n] for n in own] for i, own in enumerate(lengths)}
    )


def many_fields(rounds):
    few, many = map(unrelated_fields, (FEW, MANY))
    settings = {
        "in order": lambda data: {},
        "shuffled": lambda data: {"shuffle": True},
        "bucketed by all fields": lambda data: {"shuffle": True, "bucket_by": data.fields},
    }
    for title, options in settings.items():
        contenders = {
            f"{len(data.fields)} fields": functools.partial(
                t2a.DataLoader, data, 32, **options(data)
            )
            for data in (few, many)
        }
        medians = race(
            f"planning: a DataLoader of {len(few):,} samples, {title}", contenders, rounds
        )
        growth = medians[f"{MANY} fields"] / medians[f"{FEW} fields"]
        verdict = "met" if growth < MOST_GROWTH else "MISSED"
        print(f"  -> {growth:.1f}x the time (target under {MOST_GROWTH}x: {verdict})", flush=True)
