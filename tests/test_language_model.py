"""A transformer must not be able to tell how its documents were batched."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import text2array_jax as t2a

DIM, HEADS = 16, 4
DOCUMENTS = [[1, 0, 3, 7, 2], [4, 4, 9], [8, 1, 5, 6, 0, 2, 3], [9, 2]]  # as many as heads


@functools.partial(jax.jit, static_argnums=1)
def token_losses(batch, kind):
    rng = np.random.default_rng(0)
    table = jnp.asarray(rng.normal(size=(10, DIM)))
    positions = batch.positions("ids")
    x = table[batch["ids"]] + (t2a.sinusoidal(positions, DIM) if kind == "sinusoidal" else 0)
    for _ in range(2):
        weights = rng.normal(size=(4, DIM, DIM)) / 4
        q, k, v = ((x @ w).reshape(*x.shape[:2], HEADS, -1) for w in weights[:3])
        if kind == "rotary":
            q, k = (t2a.rope(part, positions, seq_axis=1) for part in (q, k))
        bias = t2a.alibi(positions, HEADS) if kind == "alibi" else None
        mixed = jax.nn.dot_product_attention(
            q, k, v, bias, batch.attention_mask("ids", causal=True)
        )
        x = x + jnp.tanh(mixed.reshape(x.shape) @ weights[3])
    targets, counted = t2a.next_token_targets(batch["ids"], batch.segment_ids("ids"))
    return -jnp.take_along_axis(jax.nn.log_softmax(x @ table.T), targets[..., None], -1)[
        ..., 0
    ], counted


def by_document(batch, kind):
    losses, counted = map(np.asarray, token_losses(batch, kind))
    docs = np.take_along_axis(
        batch["doc"].reshape(len(losses), -1), batch.segment_ids("ids") - 1, 1
    )
    return [
        losses[(docs == doc) & (counted > 0)] for doc in np.unique(batch["doc"][batch.mask("doc")])
    ]


@pytest.mark.parametrize("kind", ["sinusoidal", "rotary", "alibi"])
@pytest.mark.slow
def test_packed_padded_and_alone_give_the_same_loss(kind):
    data = t2a.Dataset.from_arrays(ids=DOCUMENTS, doc=range(4))
    alone = [by_document(t2a.collate([sample]), kind)[0] for sample in data]
    assert [len(losses) + 1 for losses in alone] == list(map(len, DOCUMENTS))
    left = {"ids": t2a.Pad(side="left")}
    rows = t2a.pack(data, 11)
    for batch in (
        t2a.collate(data),
        t2a.collate(data, pad=left),
        t2a.collate(rows),
        t2a.collate(rows, pad=left),
    ):
        found = by_document(batch, kind)
        np.testing.assert_allclose(
            np.concatenate(found), np.concatenate(alone), rtol=1e-4, atol=1e-5
        )
