"""Classify reviews with the convolutional network of Kim (2014), trained from scratch."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from training import adamw, command_line, train

import text2array_jax as t2a


class Result(NamedTuple):
    losses: list[float]
    accuracy: float
    f1: float


def reviews(paths: Sequence[Path]) -> list[t2a.Sample]:
    """A table of text and label, or one file of lines for each class."""
    if not paths:
        return list(t2a.synthetic("sentences", 2000))
    if len(paths) == 1:
        return list(t2a.read(paths, columns=["text", "label"]))
    return list(t2a.read(paths, "lines", file_field="label"))


def pipeline(
    paths: Sequence[Path], max_shapes: int, seed: int
) -> tuple[t2a.Schema, t2a.DataLoader, t2a.DataLoader]:
    test, rest = t2a.Dataset.from_samples(reviews(paths)).split(0.1)
    text = t2a.Text(lower=True, min_count=2, max_len=400)
    schema = t2a.Schema(text=text, label=t2a.Label()).fit(rest)
    batches = functools.partial(t2a.DataLoader, batch_size=50, bucket_by="text", pad_last=True)
    loader = batches(schema.encode(rest), shuffle=True, seed=seed, max_shapes=max_shapes)
    return schema, loader, batches(schema.encode(test), max_shapes=1)


class Classifier(nnx.Module):
    """Filters over 3, 4 and 5 words, each pooled to its greatest value on the real words."""

    def __init__(self, words: int, classes: int, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(words, 128, rngs=rngs)
        self.filters = nnx.List([nnx.Conv(128, 100, size, rngs=rngs) for size in (3, 4, 5)])
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.output = nnx.Linear(300, classes, rngs=rngs)

    def __call__(self, batch: t2a.Arrays) -> jax.Array:
        real = batch.mask("text")[..., None]
        x = self.dropout(self.embed(batch["text"])) * real
        pooled = [conv(x).max(axis=1, where=real, initial=0) for conv in self.filters]
        return self.output(self.dropout(jnp.concatenate(pooled, axis=-1)))


def loss_fn(model: Classifier, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array]:
    losses = optax.softmax_cross_entropy_with_integer_labels(model(batch), batch["label"])
    return losses, batch.valid


@nnx.jit
def predict(model: Classifier, batch: t2a.Arrays) -> jax.Array:
    return model(batch).argmax(axis=-1)


def scores(predicted: np.ndarray, gold: np.ndarray) -> tuple[float, float]:
    """The accuracy, and the mean of each class's F1."""
    right = predicted == gold
    f1 = [
        2 * right[gold == label].sum() / ((gold == label).sum() + (predicted == label).sum())
        for label in np.union1d(predicted, gold)
    ]
    return float(right.mean()), float(np.mean(f1))


def main(argv: Sequence[str] | None = None) -> Result:
    data = "a table with the columns text and label, or one file of lines for each class"
    args = command_line(__doc__, data, steps=1000, max_shapes=4).parse_args(argv)
    schema, loader, test = pipeline(args.paths, args.max_shapes, args.seed)
    model = Classifier(schema.size("text"), schema.size("label"), nnx.Rngs(args.seed))
    losses = train(loss_fn, model, adamw(model, 1e-3, args.steps), loader, args.steps)

    pairs = test.collect(lambda batch: (predict(model, batch), batch["label"]))
    accuracy, f1 = scores(*np.transpose(pairs))
    print(f"{len(pairs):,} held-out reviews: accuracy {accuracy:.1%}, macro F1 {f1:.1%}")
    return Result(losses, accuracy, f1)


if __name__ == "__main__":
    main()
