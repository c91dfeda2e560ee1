"""Models give the same outputs and gradients on flat packed rows, dense rows and lone sentences."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import text2array_jax as t2a
from tests.tokens.test_subwords import BERT, subwords

DIM, SENTENCES = 4, 12


def lstm(weights, carry, x):
    memory, hidden = carry
    keep, write, read, new = jnp.split(jnp.concatenate([x, hidden], -1) @ weights, 4, -1)
    memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(write) * jnp.tanh(new)
    hidden = jax.nn.sigmoid(read) * jnp.tanh(memory)
    return (memory, hidden), hidden


def with_segments(params, batch):
    """A character CNN, a character BiLSTM and mean subwords for each word."""
    x, words = params["chars"][batch["chars"]], batch.segment_ids("chars", inner=True)
    cnn = jnp.einsum("btwi,wio->bto", t2a.segment_windows(x, words, 3), params["conv"])
    cell, start = functools.partial(lstm, params["lstm"]), (jnp.zeros(DIM),) * 2
    return jnp.concatenate(
        [
            batch.pool("chars", cnn, "max"),
            batch.pool("chars", t2a.segment_scan(cell, start, x, words), "last"),
            batch.pool("chars", t2a.segment_scan(cell, start, x, words, reverse=True), "first"),
            batch.pool("ids", params["ids"][batch["ids"] % 97], "mean"),
        ],
        axis=-1,
    )


def by_word(params, batch):
    """The same from ``[words, length]`` arrays, with no segment kernel."""
    real, pieces = batch.mask("chars")[..., None], batch.mask("ids")[..., None]
    x = params["chars"][batch["chars"]] * real
    axes = "NWC", "WIO", "NWC"
    cnn = jax.lax.conv_general_dilated(x, params["conv"], (1,), "SAME", dimension_numbers=axes)

    def final_state(reverse):
        def step(carry, cell):
            new, _ = lstm(params["lstm"], carry, cell[0])
            return jax.tree.map(functools.partial(jnp.where, cell[1]), new, carry), None

        start, cells = (jnp.zeros((len(x), DIM)),) * 2, (x.swapaxes(0, 1), real.swapaxes(0, 1))
        return jax.lax.scan(step, start, cells, reverse=reverse)[0][1]

    largest = cnn.max(axis=1, where=real, initial=-1e9) * real.any(axis=1)
    mean = (params["ids"][batch["ids"] % 97] * pieces).sum(axis=1) / pieces.sum(axis=1)
    return jnp.concatenate([largest, final_state(False), final_state(True), mean], axis=-1)


def with_gradients(model):
    def loss(params, batch):
        return jnp.sin(features := model(params, batch)).sum(), features

    return jax.jit(jax.grad(loss, has_aux=True))


@pytest.fixture(scope="module")
def case(ewt):
    samples = [*ewt[:SENTENCES], {"form": []}, {"form": ["a", "", "b"]}]
    schema = t2a.Schema(
        words=t2a.Text("form"),
        chars=t2a.Text("form", tokenizer="chars", flat=True, aligned_with="words"),
        ids=t2a.Text("form", tokenizer=subwords(BERT), flat=True, aligned_with="words"),
    ).fit(samples)
    data, normal = schema.encode(samples), np.random.default_rng(0).normal
    sizes = {"chars": (schema.size("chars"), DIM), "ids": (97, DIM), "conv": (3, DIM, DIM)}
    sizes["lstm"] = 2 * DIM, 4 * DIM
    params = {name: normal(size=size).astype(np.float32) for name, size in sizes.items()}
    alone = t2a.Schema(ids=t2a.Text(tokenizer=subwords(BERT)))
    words = [word for sample in samples for word in sample["form"]]
    ids = [own["ids"][1:-1] for own in alone.encode([{"ids": [word]} for word in words])]
    chars = [word for sample in data for word in sample["chars"]]
    batch = t2a.collate(t2a.Dataset.from_arrays(chars=chars, ids=ids))
    return data, params, with_gradients(by_word)(params, batch)


@pytest.mark.parametrize("layout", ["packed", "alone, padded on the left"])
def test_outputs_and_gradients_equal_those_of_dense_words(case, layout):
    data, params, (gradients, features) = case
    step, found, packed = with_gradients(with_segments), [], layout == "packed"
    pad = {} if packed else dict.fromkeys(data.fields, t2a.Pad(side="left"))
    loader = t2a.DataLoader(t2a.pack(data, 128) if packed else data, 1, max_shapes=1, pad=pad)

    def run(batch):
        own, output = step(params, batch)
        found.append(own)
        return output

    outputs = loader.collect(run, like="words", unpack=packed)
    np.testing.assert_allclose(np.concatenate(outputs), features, atol=1e-4)
    for name, wanted in gradients.items():
        np.testing.assert_allclose(sum(own[name] for own in found), wanted, atol=2e-3, rtol=1e-3)


def test_a_dense_field_pools_as_a_flat_one_at_depth_three():
    samples = [{"cs": [[[1, 5], []], [], [[2]]]}, {"cs": []}]
    for flat in (False, True):
        batch = t2a.collate(samples, pad={"cs": t2a.Pad(flat=flat)})
        assert batch.pool("cs", batch["cs"], "mean").tolist() == [
            [[3, 0], [0, 0], [2, 0]],
            [[0, 0]] * 3,
        ]
