"""Feeding a device: epochs that end there, a steady step, and a first epoch with compilation."""

import functools
import itertools
import time

import jax
import jax.numpy as jnp

import text2array_jax as t2a
from tests.benchmarks import host, peers, workloads
from tests.benchmarks.host import BUCKETED, DEFAULT, LISTS, OWN_MAXIMA
from tests.benchmarks.timing import compare, drain, race


def awaited(batches):
    """Run through `batches`, waiting until each is on the device."""
    drain(map(jax.block_until_ready, batches))


def epochs(samples, rounds, size=32):
    """Gives the median seconds of the peers and of the library."""
    vocab = t2a.Vocab.from_samples(samples)
    ids, data = list(vocab.stoi(samples)), t2a.Dataset.from_samples(samples, vocab)
    loader = functools.partial(t2a.DataLoader, data, size)
    ways = {**peers.DEVICE_EPOCHS, LISTS: functools.partial(host.to_array_epoch, device=True)}
    for way in ways.values():
        host.check_same(way(ids, size, False), loader(max_shapes=None))
    contenders = {name: lambda way=way: awaited(way(ids, size, True)) for name, way in ways.items()}
    settings = {DEFAULT: {}, OWN_MAXIMA: {"max_shapes": None}, BUCKETED: {"bucket_by": data.fields}}
    singly = {}
    for name, options in settings.items():
        moved, left = (loader(shuffle=True, device=device, **options) for device in (True, False))
        host.check_padded(moved, ids)
        contenders[name] = functools.partial(awaited, moved)
        singly[f"{name}, by device_put"] = lambda left=left: awaited(map(jax.device_put, left))
    medians = race(
        f"device: one shuffled epoch of {len(samples):,} samples, batch {size}, "
        f"awaited on {jax.devices()[0]}",
        contenders | singly,
        rounds,
    )
    for name in settings:
        targets = name != OWN_MAXIMA
        compare(medians, name, f"{name}, by device_put", 2 if targets else None)
        for peer in peers.DEVICE_EPOCHS:
            compare(medians, name, peer, 3 if targets and peer == "PyTorch" else None)
    compare(medians, LISTS, "NumPy loop", 1.3)
    return {name: medians[name] for name in contenders}


def bucketed_lists(samples, rounds, size=32):
    """Batches of lists that are about equally long, where padding costs least."""
    ids = list(t2a.Vocab.from_samples(samples).stoi(samples))
    batches = list(t2a.BucketIterator(ids, lambda sample: len(sample["words"]) // 4, size))
    contenders = {
        "NumPy loop": lambda: awaited(
            jax.device_put(peers.pad_by_hand(batch.data, "int32")) for batch in batches
        ),
        LISTS: lambda: awaited(batch.to_array(device=True) for batch in batches),
    }
    medians = race(f"device: {len(batches):,} bucketed batches of lists", contenders, rounds)
    compare(medians, LISTS, "NumPy loop", 1.3)


def tiny_steps(data, rounds):
    """Whether a step that takes no time is better left to move its own batch."""
    step = jax.jit(lambda batch: batch["words"][0, 0] + batch["chars"][0, 0, 0])
    loader = functools.partial(t2a.DataLoader, data, 32, shuffle=True, bucket_by=data.fields)
    loaders = {f"device={device}": loader(device=device) for device in (True, False)}
    contenders = {name: lambda it=it: awaited(map(step, it)) for name, it in loaders.items()}
    for run in contenders.values():
        run()
    medians = race("device: a bucketed epoch of trivial steps", contenders, rounds)
    compare(medians, "device=False", "device=True")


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
        BUCKETED: lambda: train(
            t2a.DataLoader(data, 32, shuffle=True, bucket_by=data.fields, pad_last=True)
        ),
    }
    medians = race(
        f"device: a tagger's first epoch on {len(samples):,} samples, with compilation",
        contenders,
        1,
    )
    compare(medians, BUCKETED, "text2array")
