"""A tagger with a character convolution, on dense batches and on flat, packed rows."""

import functools

import jax
import jax.numpy as jnp

import text2array_jax as t2a
from tests.benchmarks.timing import compare, race

DENSE, FLAT = "dense, 4 shapes", "flat and packed"


def convolve(x, kernel):
    return jax.lax.conv_general_dilated(
        x, kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")
    )


def dense_features(params, batch):
    real = batch.mask("chars")[..., None]
    x = params["chars"][batch["chars"]] * real
    spelling = convolve(x.reshape(-1, *x.shape[2:]), params["spelling"]).reshape(*x.shape[:3], -1)
    spelling = jax.nn.relu(spelling.max(axis=2, where=real, initial=-1))
    x = jnp.concatenate([params["words"][batch["words"]], spelling], axis=-1)
    if "context" not in params:
        return x
    return convolve(x * batch.mask("words")[..., None], params["context"])


def flat_features(params, batch):
    def convolve_segments(x, segments, kernel):
        return jnp.tensordot(t2a.segment_windows(x, segments, len(kernel)), kernel)

    words = batch.segment_ids("chars", inner=True)
    spelling = convolve_segments(params["chars"][batch["chars"]], words, params["spelling"])
    spelling = jax.nn.relu(batch.pool("chars", spelling, "max"))
    x = jnp.concatenate([params["words"][batch["words"]], spelling], axis=-1)
    if "context" not in params:
        return x
    return convolve_segments(x, batch.segment_ids("words"), params["context"])


def loss(features, params, batch):
    scores = jax.nn.log_softmax(jax.nn.relu(features(params, batch)) @ params["tags"])
    picked = jnp.take_along_axis(scores, batch["tags"][..., None], -1)[..., 0]
    return -t2a.masked_mean(picked, batch.mask("tags"))


def layouts(samples, rounds):
    schema = t2a.Schema(
        words=t2a.Text(lower=True, min_count=2),
        chars=t2a.Text(
            "words", tokenizer="chars", max_len=(None, 20), aligned_with="words", flat=True
        ),
        tags=t2a.Label(aligned_with="words"),
    ).fit(samples)
    data, dense = schema.encode(samples), {"chars": t2a.Pad(flat=False)}
    sizes = {"words": (schema.size("words"), 64), "chars": (schema.size("chars"), 24)}
    sizes |= {"spelling": (3, 24, 96), "context": (3, 160, 160), "tags": (160, schema.size("tags"))}
    first = {name: 0.1 * jax.random.normal(jax.random.key(0), size) for name, size in sizes.items()}
    wanted = loss(dense_features, first, t2a.collate(data[:9], pad=dense, device=True))
    found = loss(flat_features, first, t2a.collate(t2a.pack(data[:9], 128), device=True))
    assert abs(found - wanted) < 1e-4, "the two layouts must give the same loss"

    loader = functools.partial(t2a.DataLoader, shuffle=True, pad_last=True)
    flat = loader(t2a.pack(data, 128), 3)
    sentences = round(len(data) / len(flat))  # for as many words a step
    loaders = {
        DENSE: loader(data, sentences, bucket_by="words", max_shapes=4, pad=dense),
        FLAT: flat,
    }
    steps = {}

    def epoch(name, params, compiling):
        if compiling:
            gradient = jax.grad(
                functools.partial(loss, {DENSE: dense_features, FLAT: flat_features}[name])
            )
            steps[name] = jax.jit(
                lambda own, batch: jax.tree.map(lambda p, g: p - 0.1 * g, own, gradient(own, batch))
            )
        jax.block_until_ready(functools.reduce(steps[name], loaders[name], params))

    for name, own in loaders.items():
        real = ", ".join(f"{field} {share:.1%}" for field, share in own.report().real.items())
        print(f"{name}: {len(own)} steps; real cells: {real}")
    plain = {name: own for name, own in first.items() if name != "context"}
    # A layer over words costs both layouts about the same, so it narrows the lead.
    for model, params, target in (("", plain, 3), (", and one over words", first, None)):
        for title, compiling in (("first epoch, with compilation", True), ("later epochs", False)):
            contenders = {n: functools.partial(epoch, n, params, compiling) for n in loaders}
            title = f"layout: a convolution over characters{model}; {title}"
            compare(race(title, contenders, rounds), FLAT, DENSE, target)
