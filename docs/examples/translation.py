"""Train an encoder and a decoder on sentence pairs, in subwords and under a token budget."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
from flax import nnx
from training import adamw, command_line, held_out_loss, train
from transformer import Transformer

import text2array_jax as t2a


class Result(NamedTuple):
    losses: list[float]
    untrained: float
    held_out: float


def sentence_pairs(paths: Sequence[Path]) -> Iterable[t2a.Sample]:
    """Two line-aligned files, or sentences and their words in reverse."""
    if paths:
        return t2a.read_parallel(source=paths[0], target=paths[1])
    texts = [sample["text"] for sample in t2a.synthetic("sentences", 1000)]
    return [{"source": text, "target": " ".join(reversed(text.split()))} for text in texts]


def pipeline(
    paths: Sequence[Path], tokenizer: str, max_tokens: int, max_shapes: int, seed: int
) -> tuple[t2a.Schema, t2a.DataLoader, t2a.DataLoader]:
    text = t2a.Text(tokenizer=t2a.Subwords(tokenizer), max_len=64, overflow="skip")
    schema = t2a.Schema(source=text, target=text)
    test, rest = schema.encode(sentence_pairs(paths)).split(0.1)
    batches = functools.partial(
        t2a.DataLoader, max_tokens=max_tokens, bucket_by=["target", "source"], pad_last=True
    )
    loader = batches(rest, shuffle=True, seed=seed, max_shapes=max_shapes)
    return schema, loader, batches(test, max_shapes=1)


class Translator(nnx.Module):
    def __init__(self, schema: t2a.Schema, rngs: nnx.Rngs) -> None:
        self.start_id = schema.special_ids("target")["pad"]
        self.encoder = Transformer(schema.size("source"), 32, 1, rngs)
        self.decoder = Transformer(schema.size("target"), 32, 1, rngs, cross=True)

    def __call__(self, batch: t2a.Arrays) -> jax.Array:
        """The decoder's state before each target token."""
        memory = self.encoder(
            batch["source"], batch.positions("source"), batch.attention_mask("source")
        )
        return self.decoder(
            t2a.shift_right(batch["target"], batch.segment_ids("target"), start_id=self.start_id),
            batch.positions("target"),
            batch.attention_mask("target", causal=True),
            memory,
            batch.attention_mask("target", keys="source"),
        )


def token_losses(model: Translator, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array]:
    return model.decoder.losses(model(batch), batch["target"]), batch.mask("target")


def main(argv: Sequence[str] | None = None) -> Result:
    data = "a file of sentences, and one of their translations"
    parser = command_line(__doc__, data, steps=300, max_shapes=3)
    parser.add_argument("--tokenizer", default="google-t5/t5-small", help="a name or a file")
    parser.add_argument("--max-tokens", type=int, default=256, help="target cells in a batch")
    args = parser.parse_args(argv)
    if len(args.paths) not in (0, 2):
        parser.error("give two line-aligned files, or none")
    schema, loader, test = pipeline(
        args.paths, args.tokenizer, args.max_tokens, args.max_shapes, args.seed
    )
    print(loader.report())
    model = Translator(schema, nnx.Rngs(args.seed))
    untrained = held_out_loss(token_losses, model, test)
    losses = train(token_losses, model, adamw(model, 1e-2, args.steps), loader, args.steps)
    held_out = held_out_loss(token_losses, model, test)
    print(f"held-out loss {held_out:.3f} nats per token, from {untrained:.3f} before training")
    return Result(losses, untrained, held_out)


if __name__ == "__main__":
    main()
