"""A small Transformer with rotary positions, for the text, music and translation examples."""

import jax
import optax
from flax import nnx

import text2array_jax as t2a

HEADS = 4


class Attention(nnx.Module):
    """Attention to ``x`` itself, with rotary ``positions``, or to a ``memory``."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.query, self.key, self.value = (
            nnx.LinearGeneral(width, (HEADS, width // HEADS), use_bias=False, rngs=rngs)
            for _ in range(3)
        )
        self.output = nnx.LinearGeneral((HEADS, width // HEADS), width, axis=(-2, -1), rngs=rngs)

    def __call__(
        self,
        x: jax.Array,
        mask: jax.Array,
        *,
        positions: jax.Array | None = None,
        memory: jax.Array | None = None,
    ) -> jax.Array:
        x = self.norm(x)
        source = x if memory is None else memory
        q, k, v = self.query(x), self.key(source), self.value(source)
        if positions is not None:
            q, k = (t2a.rope(heads, positions, seq_axis=1) for heads in (q, k))
        return self.output(jax.nn.dot_product_attention(q, k, v, mask=mask))


class Layer(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs, *, cross: bool) -> None:
        self.attend = Attention(width, rngs)
        self.attend_memory = Attention(width, rngs) if cross else None
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.expand = nnx.Linear(width, 4 * width, rngs=rngs)
        self.contract = nnx.Linear(4 * width, width, rngs=rngs)

    def __call__(
        self,
        x: jax.Array,
        positions: jax.Array,
        mask: jax.Array,
        memory: jax.Array | None,
        memory_mask: jax.Array | None,
    ) -> jax.Array:
        x += self.attend(x, mask, positions=positions)
        if self.attend_memory and memory_mask is not None:
            x += self.attend_memory(x, memory_mask, memory=memory)
        return x + self.contract(nnx.relu(self.expand(self.norm(x))))


class Transformer(nnx.Module):
    """Ids ``[B, T]`` to states ``[B, T, D]``. The masks make it an encoder or a decoder."""

    def __init__(
        self, tokens: int, width: int, depth: int, rngs: nnx.Rngs, *, cross: bool = False
    ) -> None:
        self.embed = nnx.Embed(tokens, width, rngs=rngs)
        self.layers = nnx.List([Layer(width, rngs, cross=cross) for _ in range(depth)])
        self.norm = nnx.RMSNorm(width, rngs=rngs)

    def __call__(
        self,
        ids: jax.Array,
        positions: jax.Array,
        mask: jax.Array,
        memory: jax.Array | None = None,
        memory_mask: jax.Array | None = None,
    ) -> jax.Array:
        x = self.embed(ids) * self.embed.features**0.5
        for layer in self.layers:
            x = layer(x, positions, mask, memory, memory_mask)
        return self.norm(x)

    def losses(self, states: jax.Array, targets: jax.Array) -> jax.Array:
        """The cross-entropy of each target, with the embeddings as the output weights."""
        return optax.softmax_cross_entropy_with_integer_labels(self.embed.attend(states), targets)
