"""A loader's transfer gives what `device_put` gives for each batch of the host."""

import contextlib
import itertools
import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests.kernels.test_modes import set_mesh
from text2array_jax._src.kernels.modes import enable_x64

TRANSFER = "jit(receive_batch)"
LAST = jax.devices()[-1]
MESH = jax.make_mesh((2,), ("a",))
SIZE = 140
DATA = t2a.Dataset.from_arrays(
    ids=[np.arange(i, i + 1 + i % 2 * 4) for i in range(SIZE)],
    large=np.arange(SIZE * 10_000, dtype=np.int32).reshape(SIZE, -1),
    none=np.zeros((SIZE, 0), np.int8),
    flag=np.arange(SIZE) % 3 == 0,
    score=np.resize([0.1, np.nan, np.inf], SIZE),
    name=[f"n{i}" for i in range(SIZE)],
)


def make(data=DATA, **options):
    return t2a.DataLoader(data, 2, **{"shuffle": True, "bucket_by": "ids"} | options)


def assert_moved_like(found, host, device):
    for batch, wanted in zip(found, host, strict=True):
        assert list(batch) == list(wanted)
        assert batch["name"].tolist() == wanted["name"].tolist()
        assert jax.tree.structure(batch) == jax.tree.structure(wanted)
        wanted = jax.device_put(jax.tree.leaves(wanted), None if device is True else device)
        for a, b in zip(jax.tree.leaves(batch), wanted, strict=True):
            assert (jax.typeof(a), a.committed, a.sharding) == (
                jax.typeof(b),
                b.committed,
                b.sharding,
            )
            assert np.asarray(a).tobytes() == np.asarray(b).tobytes()


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize("device", [True, LAST, NamedSharding(MESH, PartitionSpec("a"))])
def test_kept_batches_are_those_of_device_put(device, prefetch):
    found = list(make(device=device, prefetch=prefetch))
    assert_moved_like(found, make(device=False), device)


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize("device", [True, LAST])
@pytest.mark.parametrize(
    "setting",
    [
        lambda: set_mesh(MESH),
        lambda: jax.default_device(LAST),
        lambda: enable_x64(True),
        lambda: jax.disable_jit(True),
        lambda: jax.no_tracing(True),
        lambda: jax.debug_nans(True),
        lambda: jax.debug_infs(True),
        lambda: jax.transfer_guard_host_to_device("disallow"),
    ],
)
def test_settings_of_jax_act_as_on_device_put(setting, device, prefetch):
    with setting():
        found = make(device=device, prefetch=prefetch).steps(3)
        assert_moved_like(found, make(device=False).steps(3), device)


def test_the_transfer_compiles_only_for_few_shapes_that_recur(compilations):
    data = t2a.Dataset.from_arrays(x=[np.ones(1 + i, np.uint16) for i in range(64)])
    assert len(list(t2a.DataLoader(data, 1, max_shapes=None))) == 64
    assert len(list(t2a.DataLoader(data[:9], 1, max_shapes=3))) == 9
    assert not compilations
    for _ in range(2):
        assert len(list(t2a.DataLoader(data, 1, max_shapes=3).steps(128))) == 128
    assert compilations == [TRANSFER] * 3


def test_values_of_either_byte_order_arrive():
    for dtype in ("<i4", ">i4", ">i8"):
        loader = t2a.DataLoader(t2a.Dataset.from_arrays(x=np.arange(20).astype(dtype)), 1)
        assert [batch["x"].item() for batch in loader] == list(range(20))


def test_donating_a_batch_changes_no_other():
    step = jax.jit(lambda leaves: [leaf + 1 for leaf in leaves], donate_argnums=0)
    options = {"data": DATA.select("ids", "large").with_fields(same=DATA.select("ids"))}
    for batch, host in zip(make(**options), make(**options, device=False), strict=True):
        for a, b in zip(step(jax.tree.leaves(batch)), jax.tree.leaves(host), strict=True):
            assert np.array_equal(a, b + 1)


@pytest.mark.parametrize("fault", [0, 63, 64, 70])
def test_an_error_keeps_its_place_in_a_transfer(fault):
    seen = []
    with pytest.raises(OverflowError, match=f"sample {fault} "):
        seen.extend(t2a.DataLoader([{"x": 2**40 * (i == fault)} for i in range(80)], 1))
    assert [batch.index.tolist() for batch in seen] == [[i] for i in range(fault)]


def test_large_batches_are_not_moved_many_at_a_time():
    data = t2a.Dataset.from_arrays(ids=[[1]] * 200)
    loader = t2a.DataLoader(data, 1, pad={"ids": t2a.Pad(length=2**22, dtype="int32")})
    tracemalloc.start()
    with contextlib.closing(iter(loader)) as batches:
        assert len([batch["ids"].shape for batch in itertools.islice(batches, 8)]) == 8
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**24


@pytest.mark.parametrize("pad", [t2a.Pad(), t2a.Pad(length=10_016), t2a.Pad(-1, length=10_016)])
def test_the_device_shares_the_memory_of_large_arrays(pad):
    for batch in make(device=False, pad={"large": pad}).steps(5):
        assert jax.device_put(batch["large"]).unsafe_buffer_pointer() == batch["large"].ctypes.data


def test_a_program_may_end_in_the_middle_of_an_epoch():
    program = "import text2array_jax as t2a\n"
    program += "batches = iter(t2a.DataLoader([{'x': [1] * (i // 70)} for i in range(500)], 1))\n"
    program += "print(next(batches).index)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=100)
    assert (done.returncode, done.stdout.strip()) == (0, b"[0]")
    assert b"Traceback" not in done.stderr
