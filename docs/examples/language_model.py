"""Train a causal language model on a Stream of packed paragraphs, with exact resuming."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from orbax.checkpoint import v1 as ocp
from training import adamw, command_line, held_out_loss, train
from transformer import Transformer

import text2array_jax as t2a


class Result(NamedTuple):
    losses: list[float]
    held_out: float
    unigram: float


def pipeline(paths: Sequence[Path], seed: int) -> tuple[t2a.Schema, t2a.DataLoader, t2a.DataLoader]:
    book = list(t2a.read(paths, "paragraphs")) if paths else t2a.synthetic("phrases", 2000)
    cut = len(book) * 9 // 10
    text = t2a.Text("text", lower=True, max_size=4000, bos="<s>", eos="</s>")
    schema = t2a.Schema(ids=text).fit(book[:cut])
    stream = t2a.Stream(book[:cut], schema=schema, pack=128, seed=seed)
    test = t2a.pack(schema.encode(book[cut:]), 128)
    return schema, t2a.DataLoader(stream, 8), t2a.DataLoader(test, 8, pad_last=True)


def token_losses(model: Transformer, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array]:
    """The loss of predicting each next token, and its weight."""
    ids = batch["ids"]
    targets, weights = t2a.next_token_targets(ids, batch.segment_ids("ids"))
    states = model(ids, batch.positions("ids"), batch.attention_mask("ids", causal=True))
    return model.losses(states, targets), weights


def unigram_loss(seen: Iterable[t2a.Arrays], test: t2a.DataLoader, tokens: int) -> float:
    """The loss on ``test`` of the frequencies of the targets in ``seen``, each count plus one."""

    def counts(batches: Iterable[t2a.Arrays]) -> np.ndarray:
        total = np.zeros(tokens)
        for batch in batches:
            targets, weights = t2a.next_token_targets(batch["ids"], batch.segment_ids("ids"))
            total += np.bincount(targets.ravel(), weights.ravel(), minlength=tokens)
        return total

    frequencies = counts(seen) + 1
    return float(np.average(-np.log(frequencies / frequencies.sum()), weights=counts(test)))


def evaluate(
    model: Transformer, seen: Iterable[t2a.Arrays], test: t2a.DataLoader
) -> tuple[float, float]:
    """The held-out loss of the model and of a unigram model, in nats per token."""
    loss = held_out_loss(token_losses, model, test)
    unigram = unigram_loss(seen, test, model.embed.num_embeddings)
    print(f"held-out loss {loss:.3f} nats per token; a unigram model has {unigram:.3f}")
    return loss, unigram


def train_with_checkpoints(
    model: Transformer,
    optimizer: nnx.Optimizer[Any],
    loader: t2a.DataLoader,
    steps: int,
    folder: Path,
    every: int,
) -> list[float]:
    """Continue from the latest checkpoint in ``folder``, if it has one, and add more."""

    def checkpointables() -> dict[str, Any]:
        return {"state": nnx.to_pure_dict(nnx.state((model, optimizer))), "loader": loader}

    with ocp.training.Checkpointer(folder.resolve()) as checkpoints:
        if latest := checkpoints.latest:
            restored = checkpoints.load_checkpointables(latest.step, checkpointables())
            nnx.update((model, optimizer), restored["state"])
            print(f"resuming after step {latest.step}")

        def save(step: int) -> None:
            if step % every == 0 or step == steps:
                checkpoints.save_checkpointables(step, checkpointables())

        return train(token_losses, model, optimizer, loader, steps, save)


def main(argv: Sequence[str] | None = None) -> Result:
    parser = command_line(__doc__, "text files with blank lines between paragraphs", steps=1000)
    parser.add_argument("--checkpoints", type=Path, help="a folder to save in and resume from")
    parser.add_argument("--save-every", type=int, default=250, help="steps between checkpoints")
    args = parser.parse_args(argv)
    schema, loader, test = pipeline(args.paths, args.seed)
    model = Transformer(schema.size("ids"), width=96, depth=2, rngs=nnx.Rngs(args.seed))
    job = model, adamw(model, 3e-3, args.steps), loader, args.steps
    if args.checkpoints:
        losses = train_with_checkpoints(*job, args.checkpoints, args.save_every)
    else:
        losses = train(token_losses, *job)
    return Result(losses, *evaluate(model, loader.steps(args.steps), test))


if __name__ == "__main__":
    main()
