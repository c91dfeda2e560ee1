"""Plan version 1, pinned. Saved states count steps in these orders, so they may never change."""

import json
from pathlib import Path

import numpy as np
import pytest

import text2array_jax as t2a
from text2array_jax._src.core.files import digest

GOLDEN = Path(__file__).with_name("golden.json")
OPTIONS = {
    "shuffled": {"batch_size": 4},
    "one axis": {"batch_size": 4, "bucket_by": "a", "max_shapes": 3},
    "two axes": {"batch_size": 4, "bucket_by": ("a", "b"), "max_shapes": 4},
    "dropped": {"batch_size": 4, "bucket_by": ("a", "b"), "drop_last": True},
    "budget": {"max_tokens": 700, "bucket_by": "a"},
    "own shapes": {"batch_size": 4, "bucket_by": "a", "max_shapes": None},
}


def orders(size):
    row, numbers = np.zeros(200, np.int8), range(size)
    data = t2a.Dataset.from_arrays(
        a=[row[: i * i % 97] for i in numbers], b=[row[: i * 7 % 131] for i in numbers]
    )
    found = {}
    for name, options in OPTIONS.items():
        if size > 100 and "batch_size" in options:
            options = options | {"batch_size": 256}
        loader = t2a.DataLoader(data, shuffle=True, seed=7, device=False, **options)
        found[name] = [
            [b["a"].shape[1], b["b"].shape[1], b.index.tolist()] for b in loader.iter_epoch(3)
        ]
    found["iterator"] = list(t2a.ShuffleIterator(numbers, seed=7))
    found["split"] = [len(sample["b"]) for sample in data.split(10 / size, seed=7)[0]]
    found["pack"] = t2a.pack(data, 200, seed=7).lengths("b").tolist()
    found["mix"] = t2a.mix([data[:5], data[5:]], [1, 2], seed=7).lengths("b").tolist()
    return found if size < 100 else {name: digest(order)[:16] for name, order in found.items()}


@pytest.mark.parametrize("size", [14, 40_000])
def test_orders_are_pinned(size):
    assert orders(size) == json.loads(GOLDEN.read_text())[str(size)]
