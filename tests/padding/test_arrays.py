import copy
import pickle

import jax
import numpy as np
import pytest

import text2array_jax as t2a

SAMPLES = [
    {"ws": [5, 0, 6], "cs": [[1], [], [2, 3]], "y": 1, "raw": "one"},
    {"ws": [7], "cs": [[4, 4]], "y": 0, "raw": "two"},
]


def members(batch):
    return {
        "lengths": batch.lengths("cs", 2),
        "mask": batch.mask("cs"),
        "outer": batch.mask("cs", 1),
        "scalar": batch.mask("y"),
        "segments": batch.segment_ids("ws"),
        "positions": batch.positions("ws"),
        "attention": batch.attention_mask("ws", causal=True),
        "cross": batch.attention_mask("ws", "cs"),
        "valid": batch.valid,
        "index": batch.index,
    }


@pytest.mark.parametrize("side", ["right", "left"])
def test_members_agree_on_the_host_on_the_device_and_under_jit(side):
    options = {"rows": 3, "pad": dict.fromkeys(["ws", "cs"], t2a.Pad(side=side))}
    host, device = t2a.collate(SAMPLES, **options), t2a.collate(SAMPLES, device=True, **options)
    wanted = members(host)
    assert all(type(array) is np.ndarray for array in wanted.values())
    for found in (members(device), jax.jit(members)(device), jax.jit(members)(host)):
        for name, array in found.items():
            assert isinstance(array, jax.Array)
            np.testing.assert_array_equal(array, wanted[name], strict=True)
    step = 1 if side == "right" else -1
    assert wanted["segments"][:, ::step].tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]
    assert wanted["positions"].tolist() == [[0, 1, 2], [0, 0, 0], [0, 0, 0]]
    assert wanted["index"].tolist() == [0, 1, -1]
    assert wanted["scalar"].tolist() == [True, True, False]


def test_members_work_under_vmap():
    batch = t2a.collate(SAMPLES)
    np.testing.assert_array_equal(jax.vmap(lambda row: row.mask("cs"))(batch), batch.mask("cs"))


@pytest.mark.parametrize(
    "through",
    [
        lambda b: b.copy(),
        copy.copy,
        copy.deepcopy,
        lambda b: pickle.loads(pickle.dumps(b)),
        lambda b: b | {"extra": np.ones(2)},
        lambda b: {"extra": np.ones(2)} | b,
        lambda b: b | {"ws": b["ws"] + 1},
        lambda b: t2a.collate([{"z": [1]}, {"z": []}]) | b,
        lambda b: b | t2a.collate([{"z": [1]}, {"z": []}]),
        jax.jit(lambda b: b),
        jax.device_put,
    ],
)
def test_lengths_are_kept(through):
    out = through(t2a.collate(SAMPLES))
    assert type(out) is t2a.Arrays
    assert out.lengths("ws").tolist() == [3, 1]
    assert out.lengths("cs", 2).tolist() == [[1, 0, 2], [2, 0, 0]]


def test_a_field_with_no_lengths_raises():
    batch = t2a.collate(SAMPLES)
    other = batch.copy()
    other["ws"] = other["ws"][:, 1:]
    other.update(new=np.ones(2))
    for name in ("ws", "new"):
        with pytest.raises(KeyError, match="has no lengths"):
            other.mask(name)
    assert batch.mask("ws").shape == (2, 3)
    with pytest.raises(ValueError, match="0 ragged axes"):
        batch.lengths("y")
    with pytest.raises(ValueError, match="does not know its words"):
        batch.word_starts("ws")
    with pytest.raises(KeyError, match="did you mean 'ws'"):
        batch["wss"]


def test_strings_are_dropped_by_pytree_operations_with_a_reason():
    batch = t2a.collate(SAMPLES, device=True)
    assert batch["raw"].tolist() == ["one", "two"]
    out = jax.jit(lambda b: b)(batch)
    with pytest.raises(KeyError, match="holds strings"):
        out["raw"]
    assert jax.tree.structure(out) == jax.tree.structure(batch)
