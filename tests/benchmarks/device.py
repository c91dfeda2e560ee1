"""Feeding a device: the ways to transfer, a steady step, and a first epoch with compilation."""

import itertools
import time

import jax
import jax.numpy as jnp
import numpy as np

import text2array_jax as t2a
from tests.benchmarks import peers, workloads
from tests.benchmarks.host import EIGHT
from tests.benchmarks.timing import compare, drain, race


def transfers(data, rounds, count=1000):
    batch = t2a.DataLoader(data, 32, bucket_by=data.fields, device=False).peek()
    leaves = jax.tree.leaves(batch)
    identity, use = jax.jit(lambda x: x), jax.jit(lambda x: x["words"][0, 0])
    there = jax.device_put(batch)
    ways = {
        f"device_put of the {len(leaves)} leaves": lambda: jax.device_put(leaves),
        "device_put of the 3 fields": lambda: jax.device_put(leaves[:3]),
        "device_put of one joined array": lambda: jax.device_put(np.concatenate(leaves, axis=None)),
        "jitted identity": lambda: identity(batch),
        "step(host batch)": lambda: use(batch),
        "step(device_put(batch))": lambda: use(jax.device_put(batch)),
        "step(batch already there)": lambda: use(there),
    }
    for way in ways.values():
        way()
    contenders = {
        n: lambda way=way: drain(jax.block_until_ready(way()) for _ in range(count))
        for n, way in ways.items()
    }
    race(
        f"device: {count:,} transfers of one nested batch to {jax.devices()[0]}", contenders, rounds
    )


def feeding(data, rounds, steps=300):
    @jax.jit
    def step(state, batch, repeats):
        seen = batch["chars"].sum() + batch.mask("words").sum()
        return jax.lax.fori_loop(0, repeats, lambda _, x: jnp.tanh(x @ x + seen * 1e-9), state)

    def run(batches, repeats):
        state = jnp.ones((64, 64))
        for batch in itertools.islice(batches, steps):
            state = step(state, batch, repeats)
        state.block_until_ready()

    loader = t2a.DataLoader(data, 32, shuffle=True, bucket_by=data.fields, pad_last=True)
    resident = list(itertools.islice(loader, steps))
    run(resident, 1)
    start = time.perf_counter()
    run(resident, 200)
    repeats = round(200 * 0.005 * steps / (time.perf_counter() - start))
    contenders = {
        "already on the device": lambda: run(resident, repeats),
        "fed by the loader": lambda: run(loader, repeats),
    }
    medians = race(f"device: {steps} jitted steps of about 5 ms", contenders, rounds)
    compare(medians, "fed by the loader", "already on the device", round(1 / 1.1, 2))


def tagger_step(schema):
    """A new jitted training step, and its first parameters."""

    def loss(params, batch):
        spelling = params["chars"][batch["chars"]].max(axis=2)
        scores = jnp.tanh(params["words"][batch["words"]] + spelling) @ params["tags"].T
        picked = jnp.take_along_axis(jax.nn.log_softmax(scores), batch["tags"][..., None], -1)
        return -t2a.masked_mean(picked[..., 0], batch["tags"] > 0)

    @jax.jit
    def step(params, batch):
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params, batch))

    return step, {
        n: jax.random.normal(jax.random.key(0), (schema.size(n), 16)) for n in schema.fields
    }


def first_epoch(samples):
    schema = workloads.TAGGER.fit(samples)
    data = schema.encode(samples)
    ids = list(map(dict, data))

    def train(batches):
        step, params = tagger_step(schema)
        for batch in batches:
            params = step(params, batch)
        jax.block_until_ready(params)

    contenders = {
        "text2array": lambda: train(peers.text2array_epoch(ids, 32, True)),
        EIGHT: lambda: train(
            t2a.DataLoader(data, 32, shuffle=True, bucket_by=data.fields, pad_last=True)
        ),
    }
    medians = race(
        f"device: a tagger's first epoch on {len(samples):,} samples, with compilation",
        contenders,
        1,
    )
    compare(medians, EIGHT, "text2array")
