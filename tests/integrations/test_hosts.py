"""Two JAX processes of two devices each share the batches of one DataLoader."""

import json
import pickle
import socket
import threading
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests.integrations.support import run, started, wait
from tests.kernels.test_modes import set_mesh
from text2array_jax._src.data.dataset import table_of

SIZE, STOP = 45, 2


def make_data(gathered):
    """Sample ``i`` is ``i + 1``, some times over. Reading its values adds it to ``gathered``."""
    lengths = 1 + np.arange(SIZE) * 7 % 12

    class Watched(np.ndarray):
        def take(self, positions):
            values = np.asarray(self).take(positions)
            gathered.update((values - 1).tolist())
            return values

    data = t2a.Dataset.from_arrays(ids=[[i + 1] * n for i, n in enumerate(lengths)])
    column = table_of(data)["ids"].values
    column.values = column.values.view(Watched)
    return data


def make_loader(data, device, max_shapes=2):
    pad = {"ids": t2a.Pad(multiple_of=2)}
    options = {"shuffle": True, "seed": 3, "bucket_by": "ids", "max_shapes": max_shapes, "pad": pad}
    return t2a.DataLoader(data, 8, device=device, **options)


def over(devices, *spec):
    return NamedSharding(
        Mesh(np.array(devices), ("a", "b")[: np.ndim(devices)]), PartitionSpec(*spec)
    )


@jax.jit
def summed(batch):
    """Sums over the rows of all devices, which takes a collective."""
    counts = (batch.index[:, None] == np.arange(SIZE)).sum(axis=0)
    return counts, (batch["ids"] * batch.mask("ids")).sum()


@jax.jit
def stack_sums(stack):
    return (stack["ids"] * stack.mask("ids")).sum(axis=(1, 2))


def step(batch):
    counts, total = (np.asarray(each.addressable_data(0)) for each in summed(batch))
    samples = np.arange(SIZE).repeat(counts).tolist()
    return {"shape": list(batch["ids"].shape), "samples": samples, "total": int(total)}


def layouts():
    a, b, c, d = jax.devices()
    return {
        "rows": over([a, b, c, d], "a"),
        "interleaved rows": over([c, a, d, b], "a"),
        "rows, then length": over([[a, b], [c, d]], "a", "b"),
        "length, then rows": over([[a, b], [c, d]], "b", "a"),
        "replicated": over([a, b, c, d]),
    }


def pickled(device):
    return pickle.loads(pickle.dumps(t2a.DataLoader([{"x": [[1, 2]] * 4}] * 4, 4, device=device)))


def collated(rank, sharding):
    """What becomes of the same samples on both processes, and of samples that differ."""
    same = [{"ids": [i + 1, i + 1]} for i in range(4)]
    with set_mesh(layouts()["rows"].mesh):
        batch = t2a.collate(same, device=sharding)
    seen = {"same": step(batch), "errors": []}
    for last in ([{"ids": [rank]}], [{"ids": [1] * (2 + 2 * rank)}], same[: 1 + 4 * rank]):
        with pytest.raises(ValueError, match="device spans processes") as error:
            t2a.collate(same[:3] + last, device=sharding)
        seen["errors"].append(str(error.value).split(",")[0])
    return seen


def alone_on_one_host(data):
    """The warnings of work that would never end if it waited for the other process."""
    sharding = layouts()["rows"]
    thread = threading.Thread(target=t2a.collate, args=[data[:4]], kwargs={"device": sharding})
    with warnings.catch_warnings(record=True, action="always") as caught:
        loader = make_loader(data, sharding)
        assert len([loader.peek(), *loader]) == len(loader) + 1
        thread.start()
        thread.join()
    return [str(each.message) for each in caught]


def host(rank, address, folder):
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=rank,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        initialization_timeout=60,
    )
    gathered, out = set(), {}
    data = make_data(gathered)
    for name, sharding in layouts().items():
        loader = make_loader(data, sharding)
        gathered.clear()
        steps, held = [], set()
        for batch in loader:
            assert batch["ids"].sharding.is_equivalent_to(sharding, 2)
            steps.append(step(batch))
            held.update(i for shard in batch.index.addressable_shards for i in shard.data.tolist())
        out[name] = {"steps": steps, "held": sorted(held - {-1}), "gathered": sorted(gathered)}
        out[name]["collated"] = collated(rank, sharding)
        assert pickled(sharding).peek()["x"].sharding.device_set == sharding.device_set
    out["warnings"] = alone_on_one_host(data) if rank else []

    loader = make_loader(data, layouts()["rows"])
    for _ in zip(range(STOP), loader, strict=False):
        pass
    out["state"] = loader.state_dict()
    loader = make_loader(data, layouts()["rows"])
    loader.load_state_dict(json.loads(Path(folder, "state.json").read_text()))
    out["resumed"] = [step(batch) for _ in range(2) for batch in loader]
    stacks = make_loader(data, layouts()["rows"], max_shapes=1).steps(3, stack=3)
    out["stacked"] = [np.asarray(stack_sums(own).addressable_data(0)).tolist() for own in stacks]
    with pytest.raises(ValueError, match="holds one host's shard"):
        loader.collect(summed)
    with pytest.raises(ValueError, match="leave shard out"):
        t2a.DataLoader(data, 8, shard=(rank, 2), device=layouts()["rows"])
    Path(folder, f"{rank}.json").write_text(json.dumps(out))
    jax.distributed.shutdown()


@pytest.fixture
def alone():
    """The same loader in this process."""
    return make_loader(make_data(set()), over(jax.devices(), "a"))


@pytest.fixture(scope="module")
def unbroken():
    """The steps of two epochs in this process, each with the state after it."""
    loader = make_loader(make_data(set()), over(jax.devices(), "a"))
    pairs = [(step(batch), loader.state_dict()) for _ in range(2) for batch in loader]
    return [list(each) for each in zip(*pairs, strict=True)]


@pytest.fixture(scope="module")
def hosts(unbroken, tmp_path_factory):
    """What each of the two processes saw."""
    folder = tmp_path_factory.mktemp("hosts")
    (folder / "state.json").write_text(json.dumps(unbroken[1][STOP - 1]))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with started(host, 0, address, str(folder)) as a, started(host, 1, address, str(folder)) as b:
        wait(a)
        wait(b)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


SPLIT = ["rows", "interleaved rows", "rows, then length"]


@pytest.mark.parametrize("layout", [*SPLIT, "length, then rows", "replicated"])
def test_every_host_takes_the_steps_of_a_single_process(hosts, unbroken, alone, layout):
    steps = unbroken[0][: len(alone)]
    assert hosts[0][layout]["steps"] == hosts[1][layout]["steps"] == steps
    assert sorted(sample for each in steps for sample in each["samples"]) == list(range(SIZE))
    assert len({tuple(each["shape"]) for each in steps}) == 2


@pytest.mark.parametrize("layout", SPLIT)
def test_each_host_gathers_only_its_own_rows(hosts, layout):
    one, other = (seen[layout] for seen in hosts)
    assert [one["gathered"], other["gathered"]] == [one["held"], other["held"]]
    assert sorted(one["held"] + other["held"]) == list(range(SIZE))
    assert min(len(one["held"]), len(other["held"])) > SIZE // 3


@pytest.mark.parametrize("layout", [*SPLIT, "length, then rows", "replicated"])
def test_collate_takes_the_whole_batch_and_refuses_samples_that_differ(hosts, layout):
    same = {"shape": [4, 2], "samples": [0, 1, 2, 3], "total": 20}
    wanted = {"same": same, "errors": ["the samples differ between processes"] * 3}
    assert hosts[0][layout]["collated"] == hosts[1][layout]["collated"] == wanted


def test_neither_a_loader_nor_another_thread_waits_for_other_hosts(hosts):
    [warning] = hosts[1]["warnings"]
    assert "only the main thread can check this" in warning


def test_two_hosts_resume_from_one_state(hosts, unbroken):
    steps, states = unbroken
    assert hosts[0]["state"] == hosts[1]["state"] == states[STOP - 1]
    assert hosts[0]["resumed"] == hosts[1]["resumed"] == steps[STOP:]


def test_two_hosts_stack_the_batches_of_a_single_process(hosts):
    batches = make_loader(make_data(set()), False, max_shapes=1).steps(9)
    wanted = np.reshape([batch["ids"].sum() for batch in batches], (3, 3)).tolist()
    assert hosts[0]["stacked"] == hosts[1]["stacked"] == wanted


def test_a_single_process_resumes_from_the_state_of_two(hosts, alone):
    alone.load_state_dict(hosts[1]["state"])
    assert [step(batch) for batch in alone] == hosts[0]["rows"]["steps"][STOP:]


def test_the_prefetch_thread_follows_the_settings_of_its_caller():
    last = jax.devices()[-1]
    loader = t2a.DataLoader([{"ids": [1]}], 1)
    with jax.default_device(last):
        [batch] = loader
    assert batch["ids"].devices() == {last}


def test_a_device_and_its_sharding_are_the_same_place():
    last = jax.devices()[-1]
    for device in (last, jax.device_put(0, last).sharding):
        loader = t2a.DataLoader([{"ids": [1]}], 1, device=device)
        assert loader.abstract_batches()[0]["ids"].sharding == loader.peek()["ids"].sharding


def test_strings_stay_on_the_host_whatever_their_length():
    samples = [{"ids": [1, 2], "words": ["a"]}, {"ids": [3], "words": ["b"]}]
    batch = t2a.collate(samples, device=over(jax.devices(), None, "a"))
    assert [shard.data.tolist() for shard in batch["ids"].addressable_shards] == [
        [[1], [3]],
        [[2], [0]],
    ]
    assert batch["words"].tolist() == [["a"], ["b"]]


def test_a_pickled_loader_keeps_its_device():
    first, last = jax.devices()
    single = jax.device_put(0, last).sharding
    kinds = (AxisType.Explicit, AxisType.Auto, AxisType.Auto)
    mesh = Mesh([[[last]], [[first]]], ("c", "b", "a"), axis_types=kinds)
    named = NamedSharding(mesh, PartitionSpec("c", None, ("a", "b")))
    pinned = [sharding.with_memory_kind("unpinned_host") for sharding in (single, named)]
    for sharding in (single, named, over([last], "a"), *pinned):
        assert pickled(sharding).peek()["x"].sharding == sharding
    assert pickled(last).peek()["x"].devices() == {last}


def load_on_one_device(path):
    with pytest.raises(ValueError, match=r"device needs .* but this process has"):
        pickle.loads(Path(path).read_bytes())


def test_a_pickled_loader_names_the_device_that_is_missing(tmp_path):
    (tmp_path / "loader").write_bytes(pickle.dumps(pickled(jax.devices()[1])))
    run(load_on_one_device, str(tmp_path / "loader"))
