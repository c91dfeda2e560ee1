"""The quick way to one device gives what ``jax.device_put`` gives."""

import jax
import numpy as np
import pytest

import text2array_jax as t2a
from text2array_jax._src.padding import transfer

ARRAYS = [
    np.arange(6, dtype=np.int32).reshape(2, 3).T,
    np.zeros((0, 4), bool),
    np.ones(3, jax.numpy.bfloat16),
]


def test_this_release_of_jax_has_the_quick_way():
    assert transfer._jaxlib_put() is not None


@pytest.mark.parametrize("default", [None, "cpu", 1])
@pytest.mark.parametrize("device", [None, 0, 1])
def test_as_device_put(device, default):
    device, default = (jax.devices()[x] if isinstance(x, int) else x for x in (device, default))
    with jax.default_device(default):
        pairs = zip(transfer.put(ARRAYS, device), jax.device_put(ARRAYS, device), strict=True)
    for found, wanted in pairs:
        np.testing.assert_array_equal(found, wanted, strict=True)
        assert (found.sharding, found.committed) == (wanted.sharding, wanted.committed)
        assert jax.typeof(found) == jax.typeof(wanted)


def test_it_compiles_nothing_and_each_leaf_can_be_donated(compilations):
    batch = t2a.collate([{"a": [1, 2], "b": [3, 4]}, {"a": [5], "b": [6]}], device=True)
    assert not compilations
    assert jax.jit(lambda batch: batch, donate_argnums=0)(batch).lengths("b").tolist() == [2, 1]
