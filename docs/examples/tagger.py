"""Tag parts of speech from words and their characters, in one shape with little padding."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from training import adamw, command_line, train

import text2array_jax as t2a


class Result(NamedTuple):
    losses: list[float]
    accuracy: float
    compilations: int


def treebanks(paths: Sequence[Path]) -> list[Iterable[t2a.Sample]]:
    """The sentences to train on, and those to tag."""
    if paths:
        return [t2a.read(path, "conllu") for path in paths]
    corpora = t2a.synthetic("zipf", 2000), t2a.synthetic("zipf", 200, seed=1)
    return [[{"form": s["words"], "upos": s["tags"]} for s in corpus] for corpus in corpora]


def pipeline(
    known: Iterable[t2a.Sample], unseen: Iterable[t2a.Sample], seed: int
) -> tuple[t2a.Schema, t2a.DataLoader, t2a.DataLoader]:
    schema = t2a.Schema(
        words=t2a.Text("form", lower=True, min_count=2),
        chars=t2a.Text(
            "form",
            tokenizer="chars",
            flat=True,
            aligned_with="words",
            bos="<w>",
            eos="</w>",
            max_len=(None, 20),
        ),
        tags=t2a.Label("upos", aligned_with="words"),
    ).fit(known)
    rows, test_rows = (t2a.pack(schema.encode(samples), 128) for samples in (known, unseen))
    loader = t2a.DataLoader(rows, 3, shuffle=True, seed=seed, pad_last=True)
    return schema, loader, t2a.DataLoader(test_rows, 3, pad_last=True)


class Convolution(nnx.Module):
    """A convolution that sees no further than the word or the sentence that a cell is in."""

    def __init__(self, inputs: int, outputs: int, width: int, rngs: nnx.Rngs) -> None:
        self.width = width
        self.linear = nnx.LinearGeneral((width, inputs), outputs, axis=(-2, -1), rngs=rngs)

    def __call__(self, x: jax.Array, segment_ids: jax.Array) -> jax.Array:
        return self.linear(t2a.segment_windows(x, segment_ids, self.width))


class Tagger(nnx.Module):
    """A convolution over each word's characters, then two over the sentence."""

    def __init__(self, schema: t2a.Schema, rngs: nnx.Rngs) -> None:
        self.words = nnx.Embed(schema.size("words"), 64, rngs=rngs)
        self.chars = nnx.Embed(schema.size("chars"), 24, rngs=rngs)
        self.spelling = Convolution(24, 96, 4, rngs)
        self.context = nnx.List([Convolution(160, 160, 3, rngs) for _ in range(2)])
        self.dropout = nnx.Dropout(0.3, rngs=rngs)
        self.output = nnx.Linear(160, schema.size("tags"), rngs=rngs)

    def __call__(self, batch: t2a.Arrays) -> jax.Array:
        spelling = self.spelling(self.chars(batch["chars"]), batch.segment_ids("chars", inner=True))
        spelling = nnx.relu(batch.pool("chars", spelling, "max"))
        x = jnp.concatenate([self.words(batch["words"]), spelling], axis=-1)
        for conv in self.context:
            x = self.dropout(x)
            x += nnx.relu(conv(x, batch.segment_ids("words")))
        return self.output(self.dropout(x))


def loss_fn(model: Tagger, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array]:
    losses = optax.softmax_cross_entropy_with_integer_labels(model(batch), batch["tags"])
    return losses, batch.mask("tags")


@nnx.jit
def predict(model: Tagger, batch: t2a.Arrays) -> jax.Array:
    return model(batch).argmax(axis=-1)


@contextlib.contextmanager
def compile_times(function: str) -> Iterator[list[float]]:
    """A list that receives the seconds of each compilation of a jitted function."""
    times: list[float] = []

    def listen(event: str, seconds: float, **details: Any) -> None:
        compiled = event == "/jax/core/compile/backend_compile_duration"
        if compiled and details.get("fun_name") == f"jit({function})":
            times.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield times
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def main(argv: Sequence[str] | None = None) -> Result:
    data = "a CoNLL-U file to train on, and one to tag"
    parser = command_line(__doc__, data, steps=1000)
    parser.add_argument("--output", type=Path, help="a file for each word and its predicted tag")
    args = parser.parse_args(argv)
    if len(args.paths) not in (0, 2):
        parser.error("give two CoNLL-U files, or none")
    known, unseen = treebanks(args.paths)
    schema, loader, test = pipeline(known, unseen, args.seed)
    model = Tagger(schema, nnx.Rngs(args.seed))
    with compile_times("train_step") as times:
        losses = train(loss_fn, model, adamw(model, 5e-3, args.steps), loader, args.steps)
    print(f"compilations of train_step: {len(times)}")

    predicted_ids = test.collect(functools.partial(predict, model), like="words", unpack=True)
    tags = schema.decode("tags", predicted_ids)
    lines, right = [], []
    for sentence, predicted in zip(unseen, tags, strict=True):
        for word, gold, tag in zip(sentence["form"], sentence["upos"], predicted, strict=True):
            lines.append(f"{word}\t{tag}\n")
            right.append(tag == gold)
        lines.append("\n")
    if args.output:
        args.output.write_text("".join(lines), encoding="utf-8")
    accuracy = sum(right) / len(right)
    print(f"{len(right):,} held-out words: accuracy {accuracy:.1%}")
    return Result(losses, accuracy, len(times))


if __name__ == "__main__":
    main()
