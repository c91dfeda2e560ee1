"""Two JAX processes share the batches of a Stream, and pass Orbax checkpoints to and from one."""

import json
import socket
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests.integrations.support import importing_orbax, started, wait
from tests.streams.helpers import documents, write_jsonl

with importing_orbax():
    from orbax.checkpoint import v1 as ocp


def make_loader(folder, **options):
    sources = {"web": t2a.Dataset.load(folder / "web"), "code": t2a.read(folder / "code.jsonl")}
    stream = t2a.Stream(sources, {"web": 0.7, "code": 0.3}, buffer_size=100, **options)
    rows = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))
    return t2a.DataLoader(stream, 4, device=rows)


def whole(batches):
    """The ids of all hosts."""
    found = []
    for batch in batches:
        everywhere = NamedSharding(batch["ids"].sharding.mesh, PartitionSpec())
        found.append(jax.device_put(batch["ids"], everywhere).addressable_data(0).tolist())
    return found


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
    folder = Path(folder)
    loader = make_loader(folder, pack=8)
    ocp.load_checkpointables(folder / "of one", {"loader": loader})
    out = {"packed": whole(loader.steps(6)), "stacked": whole(loader.steps(1, stack=2))}
    ocp.save_checkpointables(folder / "of two", {"loader": loader})
    out["padded"] = whole(make_loader(folder, repeat=False))
    (folder / f"{rank}.json").write_text(json.dumps(out))
    jax.distributed.shutdown()


@pytest.mark.slow
def test_two_processes_agree_with_one(tmp_path):
    t2a.Dataset.from_samples(documents(40)).save(tmp_path / "web")
    write_jsonl(tmp_path / "code.jsonl", [{"ids": [n] * (1 + n // 9)} for n in range(21)])
    alone = make_loader(tmp_path, pack=8)
    list(alone.steps(5))
    ocp.save_checkpointables(tmp_path / "of one", {"loader": alone})
    wanted = {"packed": whole(alone.steps(6)), "stacked": [whole(alone.steps(2))]}
    wanted["padded"] = whole(make_loader(tmp_path, repeat=False))
    assert len({np.shape(ids) for ids in wanted["padded"]}) > 1

    with socket.create_server(("127.0.0.1", 0)) as probe:
        arguments = f"127.0.0.1:{probe.getsockname()[1]}", str(tmp_path)
    with started(host, 0, *arguments) as a, started(host, 1, *arguments) as b:
        wait(a)
        wait(b)
    for rank in range(2):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == wanted

    resumed = make_loader(tmp_path, pack=8)
    ocp.load_checkpointables(tmp_path / "of two", {"loader": resumed})
    assert whole(resumed.steps(3)) == whole(alone.steps(3))
