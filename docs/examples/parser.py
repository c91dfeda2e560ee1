"""Parse dependencies from words and their characters, and write the trees as CoNLL-U."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from numpy.typing import NDArray
from tagger import Convolution, compile_times
from training import adamw, command_line, train

import text2array_jax as t2a

COLUMNS = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
#: Heads that are further from a word than this share one distance bias.
REACH = 12


class Result(NamedTuple):
    losses: list[float]
    unlabelled: float | None
    labelled: float | None
    compilations: int


def invented_tree(sample: t2a.Sample) -> t2a.Sample:
    """Each word depends on the last one before it with a lower tag, or else on the first."""
    tags = sample["tags"]
    heads = [
        max((j + 1 for j in range(i) if j == 0 or tags[j] < tag), default=0)
        for i, tag in enumerate(tags)
    ]
    return {"form": sample["words"], "upos": tags, "head": heads, "deprel": ["root", *tags[1:]]}


def treebanks(paths: Sequence[Path]) -> list[Iterable[t2a.Sample]]:
    """The sentences to train on, and those to parse."""
    if paths:
        return [t2a.read(path, "conllu") for path in paths]
    corpora = t2a.synthetic("zipf", 2000), t2a.synthetic("zipf", 50, seed=1)
    return [list(map(invented_tree, corpus)) for corpus in corpora]


def pipeline(
    known: Iterable[t2a.Sample], unseen: Iterable[t2a.Sample], max_words: int | None, seed: int
) -> tuple[t2a.Schema, t2a.DataLoader, t2a.DataLoader]:
    schema = t2a.Schema(
        words=t2a.Text("form", lower=True, normalize="digits", min_count=2),
        chars=t2a.Text(
            "form",
            tokenizer="chars",
            flat=True,
            aligned_with="words",
            bos="<w>",
            eos="</w>",
            max_len=(None, 20),
        ),
        heads=t2a.Head("head", aligned_with="words"),
        # The root's relation follows from its head, so it is not a class.
        relations=t2a.Label("deprel", aligned_with="words", missing=["_", "root"]),
        tags=t2a.Label("upos", aligned_with="words", missing=["_"]),
    ).fit(known)
    rows = t2a.pack(schema.replace(words={"max_len": max_words}).encode(known), 64)
    loader = t2a.DataLoader(rows, 8, shuffle=True, seed=seed, pad_last=True)
    # A tree needs its whole sentence in one row.
    inputs = schema.without("relations", "tags").encode(unseen, serving=True)
    test_rows = t2a.pack(inputs, max(map(len, inputs.column("words"))))
    return schema, loader, t2a.DataLoader(test_rows, 8, pad_last=True)


class BiLSTM(nnx.Module):
    """An LSTM in each direction, which starts afresh in each sentence of a row."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.forward = nnx.OptimizedLSTMCell(inputs, outputs // 2, rngs=rngs)
        self.backward = nnx.OptimizedLSTMCell(inputs, outputs // 2, rngs=rngs)

    def __call__(self, x: jax.Array, segment_ids: jax.Array) -> jax.Array:
        zeros = jnp.zeros(self.forward.hidden_features)
        forward = t2a.segment_scan(self.forward, (zeros, zeros), x, segment_ids)
        backward = t2a.segment_scan(self.backward, (zeros, zeros), x, segment_ids, reverse=True)
        return jnp.concatenate([forward, backward], axis=-1)


class Parser(nnx.Module):
    """A convolution over each word's characters, two BiLSTMs, and biaffine scores for arcs."""

    def __init__(self, schema: t2a.Schema, rngs: nnx.Rngs) -> None:
        self.words = nnx.Embed(schema.size("words"), 64, rngs=rngs)
        self.chars = nnx.Embed(schema.size("chars"), 24, rngs=rngs)
        self.spelling = Convolution(24, 96, 4, rngs)
        self.lower, self.upper = BiLSTM(160, 192, rngs), BiLSTM(192, 192, rngs)
        self.dropout = nnx.Dropout(0.3, rngs=rngs)
        self.tag = nnx.Linear(192, schema.size("tags"), rngs=rngs)
        self.dependent = nnx.Linear(192, 128, rngs=rngs)
        self.head = nnx.Linear(192, 128, rngs=rngs)
        self.arc = nnx.Linear(128, 128, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.root = nnx.Linear(128, 1, rngs=rngs)
        self.distance = nnx.Param(jnp.zeros(2 * REACH + 1))
        self.relation = nnx.Linear(3 * 128, schema.size("relations"), rngs=rngs)

    def __call__(self, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Each word's vectors as a dependent and as a head, and the scores of its tags."""
        spelling = self.spelling(self.chars(batch["chars"]), batch.segment_ids("chars", inner=True))
        spelling = nnx.relu(batch.pool("chars", spelling, "max"))
        x = jnp.concatenate([self.words(batch["words"]), spelling], axis=-1)
        lower = self.dropout(self.lower(self.dropout(x), batch.segment_ids("words")))
        x = lower + self.dropout(self.upper(lower, batch.segment_ids("words")))
        dependents, heads = (nnx.leaky_relu(role(x), 0.1) for role in (self.dependent, self.head))
        return self.dropout(dependents), self.dropout(heads), self.tag(lower)

    def arcs(self, batch: t2a.Arrays, dependents: jax.Array, heads: jax.Array) -> jax.Array:
        """``[B, T, T]``: the score of each word for each head. A root is its own head."""
        at = jnp.arange(heads.shape[1])
        offsets = at - at[:, None]
        scores = jnp.einsum("bid,bjd->bij", self.arc(dependents), heads)
        scores += self.distance[offsets.clip(-REACH, REACH) + REACH]
        scores = jnp.where(offsets == 0, self.root(dependents), scores)
        return jnp.where(batch.attention_mask("words")[:, 0], scores, -1e9)

    def relations(self, dependents: jax.Array, heads: jax.Array, chosen: jax.Array) -> jax.Array:
        """The scores of each word's relations to the head at the position ``chosen``."""
        heads = jnp.take_along_axis(heads, chosen[..., None], axis=1)
        return self.relation(jnp.concatenate([dependents, heads, dependents * heads], axis=-1))


def loss_fn(model: Parser, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array]:
    dependents, heads, tags = model(batch)
    scores = {
        "heads": model.arcs(batch, dependents, heads),
        "relations": model.relations(dependents, heads, batch["heads"]),
        "tags": tags,
    }
    losses = [optax.softmax_cross_entropy_with_integer_labels(scores[n], batch[n]) for n in scores]
    # A word whose head was cut off has no arc to label.
    masks = batch.mask("heads"), batch.mask("heads") & batch.mask("relations"), batch.mask("tags")
    return jnp.stack(losses), jnp.stack(masks)


def best_tree(scores: NDArray[Any]) -> NDArray[Any]:
    """Each word's head in the best projective tree with one root, by Eisner's algorithm."""
    size = len(scores)
    # whole[h, e] is the best score of h with all its descendants on one side, which end at e.
    # arc[h, d] is that of the arc from h to d with the words between them.
    whole, arc = np.zeros((2, size, size))
    last_child, middle = np.zeros((2, size, size), int)
    for width in range(1, size):
        left = np.arange(size - width)[:, None]
        right, splits = left + width, left + np.arange(width)
        halves = whole[left, splits] + whole[right, splits + 1]
        for head, end, children in (left, right, splits + 1), (right, left, splits):
            middle[head, end] = left + halves.argmax(axis=1, keepdims=True)
            arc[head, end] = halves.max(axis=1, keepdims=True) + scores[end, head]
            totals = arc[head, children] + whole[children, end]
            whole[head, end] = totals.max(axis=1, keepdims=True)
            last_child[head, end] = children[:, :1] + totals.argmax(axis=1, keepdims=True)

    root = (whole[:, 0] + whole[:, -1] + scores.diagonal()).argmax()
    heads, spans = np.full(size, root), [(root, 0), (root, size - 1)]
    while spans:
        head, end = spans.pop()
        if head != end:
            child = last_child[head, end]
            heads[child], split = head, middle[head, child]
            spans += [(child, end), (min(head, child), split), (max(head, child), split + 1)]
    return heads


@nnx.jit
def score_arcs(model: Parser, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array, jax.Array]:
    dependents, heads, _ = model(batch)
    return model.arcs(batch, dependents, heads), dependents, heads


def predict(model: Parser, batch: t2a.Arrays) -> tuple[NDArray[Any], jax.Array]:
    """The position of each word's head in its row, and the id of its relation."""
    arcs, dependents, heads = score_arcs(model, batch)
    scores, chosen = np.asarray(arcs), np.zeros(batch["words"].shape, np.int32)
    for row, sentences in enumerate(np.asarray(batch.segment_ids("words"))):
        for sentence in range(1, sentences.max() + 1):
            words = np.flatnonzero(sentences == sentence)
            chosen[row, words] = words[best_tree(scores[row][np.ix_(words, words)])]
    return chosen, model.relations(dependents, heads, jnp.asarray(chosen)).argmax(axis=-1)


def parse(model: Parser, schema: t2a.Schema, test: t2a.DataLoader) -> Iterator[t2a.Sample]:
    """The columns ``head`` and ``deprel`` of each sentence, in file order."""
    results = test.collect(functools.partial(predict, model), like="heads", unpack=True)
    for positions, relation_ids in results:
        heads = schema.decode("heads", positions)
        relations = zip(heads, schema.decode("relations", relation_ids), strict=True)
        yield {"head": heads, "deprel": [name if head else "root" for head, name in relations]}


def conllu(sentence: t2a.Sample) -> str:
    """The lines of a sentence, with no enhanced dependencies: they would not match its tree."""
    blank = ["_"] * len(sentence["form"])
    columns = {**sentence, "id": range(1, len(blank) + 1), "deps": blank}
    words = zip(*(columns.get(name, blank) for name in COLUMNS), strict=True)
    return "".join("\t".join(map(str, word)) + "\n" for word in words) + "\n"


def arcs_of(sentences: Iterable[t2a.Sample]) -> Iterator[tuple[int, str]]:
    return itertools.chain(*(zip(s["head"], s["deprel"], strict=True) for s in sentences))


def main(argv: Sequence[str] | None = None) -> Result:
    data = "a CoNLL-U file to train on, and one to parse"
    parser = command_line(__doc__, data, steps=1000)
    parser.add_argument("--output", type=Path, help="a CoNLL-U file for the predicted trees")
    parser.add_argument("--max-words", type=int, help="cut the training sentences to this length")
    args = parser.parse_args(argv)
    if len(args.paths) not in (0, 2):
        parser.error("give two CoNLL-U files, or none")
    known, unseen = treebanks(args.paths)
    schema, loader, test = pipeline(known, unseen, args.max_words, args.seed)
    model = Parser(schema, nnx.Rngs(args.seed))
    with compile_times("train_step") as times:
        losses = train(loss_fn, model, adamw(model, 8e-3, args.steps), loader, args.steps)
    print(f"compilations of train_step: {len(times)}")

    parsed = [{**s, **tree} for s, tree in zip(unseen, parse(model, schema, test), strict=True)]
    if args.output:
        args.output.write_text("".join(map(conllu, parsed)), encoding="utf-8")
    # A head of "_" is read as -1.
    pairs = [p for p in zip(arcs_of(unseen), arcs_of(parsed), strict=True) if p[0][0] != -1]
    if not pairs:
        print(f"parsed {len(parsed):,} sentences, which have no heads to compare with")
        return Result(losses, None, None, len(times))
    unlabelled = sum(gold[0] == arc[0] for gold, arc in pairs) / len(pairs)
    labelled = sum(gold == arc for gold, arc in pairs) / len(pairs)
    print(f"{len(pairs):,} held-out words: UAS {unlabelled:.1%}, LAS {labelled:.1%}")
    return Result(losses, unlabelled, labelled, len(times))


if __name__ == "__main__":
    main()
