"""Every kind of field, and each option that changes its layout, on every path."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pytest

import text2array_jax as t2a
from text2array_jax._src.fields.base import Field

pytestmark = pytest.mark.filterwarnings("ignore:.*padding before the choices")

WORDS = ["Rain", "fell", "on", "Zanzibar", "in", "1999", "café"]
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }} [SEP] {% endfor %}"


def sample(n):
    words = (WORDS * 2)[n % 7 :][: 1 + n % 6]
    text, answer = " ".join(words), WORDS[n % 7]
    return {
        "words": words,
        "text": text,
        "answer": answer,
        "choices": [answer, text, "no"][: 2 + n % 2],
        "tags": [["X", "x", "Y", "_"][(n + at) % 4] for at in range(len(words))],
        "heads": [len(words)] * (len(words) - 1) + [0],
        "topics": words[:2],
        "verbs": [len(words) - 1, 0][: n % 3],
        "spans": [[0, len(words[0]), "X"], [len(text) - len(words[-1]), len(text), "Y"]][
            : min(n % 3, len(words))
        ],
        "turns": [{"role": "user", "content": text}, {"role": "assistant", "content": answer}],
        **({"score": n / 4} if n % 3 else {}),
    }


SAMPLES = list(map(sample, range(20)))  # more than the first chunk holds


def tags(**options):
    return t2a.Label(missing="_", normalize=True, unknown="missing", **options)


KINDS = {
    "words": lambda bert, side: {
        "words": t2a.Text(normalize=("accents", "digits"), max_len=4, side=side),
        "chars": t2a.Text("words", tokenizer="chars", flat=True, aligned_with="words"),
        "tags": tags(aligned_with="words"),
        "heads": t2a.Head(aligned_with="words"),
        "score": t2a.Number(missing=None),
        "topics": t2a.MultiLabel(),
        "cases": t2a.MultiLabel("tags", aligned_with="words", missing="_"),
        "verbs": t2a.Index(of="words"),
    },
    "windows": lambda bert, side: {
        "words": t2a.Text(tokenizer=bert, max_len=7, overflow="window", stride=2, side=side),
        "tags": tags(aligned_with="words"),
        "heads": t2a.Head(aligned_with="words"),
        "verbs": t2a.Index(of="words"),
        "pair": t2a.Pair("answer", "text", tokenizer=bert, max_len=9, side=side),
        "types": t2a.TypeIds("pair"),
        "score": t2a.Number(missing=None),
    },
    "spans": lambda bert, side: {
        "words": t2a.Pair(
            "answer", "text", tokenizer=bert, max_len=12, overflow="window", overlap=2, side=side
        ),
        "types": t2a.TypeIds("words"),
        "spans": t2a.Spans(of="words"),
        "entities": t2a.Tags("spans", of="words"),
        "offsets": t2a.Offsets("words"),
    },
    "choices": lambda bert, side: {
        "pair": t2a.Pair("text", "choices", tokenizer=bert, max_len=12, side=side),
        "types": t2a.TypeIds("pair"),
        "choices": t2a.Text(tokenizer=bert, presplit=False, side=side),
        "answer": t2a.Label(),
    },
    "answers": lambda bert, side: {
        "ids": t2a.Text("answer", template="Q: {text} A: ", tokenizer=bert, side=side),
        "loss": t2a.AnswerMask("ids"),
        "turns": t2a.Chat(tokenizer=bert, template=TEMPLATE, side=side),
        "scored": t2a.AnswerMask("turns"),
    },
}


@pytest.fixture(scope="module")
def bert():
    return t2a.Subwords("google-bert/bert-base-cased")


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def schema(kind, bert):
    return t2a.Schema(KINDS[kind](bert, "left")).fit(SAMPLES)


def test_every_kind_is_listed(bert):
    exported = {own for own in vars(t2a).values() if isinstance(own, type)}
    listed = {type(own) for fields in KINDS.values() for own in fields(bert, "left").values()}
    assert listed == {own for own in exported if issubclass(own, Field)}


def saved(schema, folder, pool):
    schema.save(folder / "schema.json")
    return t2a.Schema.load(folder / "schema.json").encode(SAMPLES)


def stored(schema, folder, pool):
    schema.encode(SAMPLES).save(folder)
    return t2a.Dataset.load(folder, verify=True)


def by_workers(schema, folder, pool):
    return schema.fit(SAMPLES, executor=pool).encode(SAMPLES, folder, executor=pool)


ROUTES = {
    "saved": saved,
    "stored": stored,
    "by workers": by_workers,
    "to disk": lambda schema, folder, _: schema.encode(SAMPLES, folder),
    "in one pass": lambda schema, *_: schema.fit_encode(iter(SAMPLES))[1],
    "pickled": lambda schema, *_: pickle.loads(pickle.dumps(schema)).encode(SAMPLES),
    "edited": lambda schema, *_: schema.replace().without().encode(SAMPLES),
    "arrow": lambda schema, *_: t2a.Dataset.from_arrow(schema.encode(SAMPLES).to_arrow()),
    "as samples": lambda schema, *_: t2a.Dataset.from_samples(list(schema.encode(SAMPLES))),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_same_batch_and_stats(schema, route, tmp_path, pool):
    wanted, found = schema.encode(SAMPLES), ROUTES[route](schema, tmp_path, pool)
    jax.tree.map(np.testing.assert_array_equal, t2a.collate(found), t2a.collate(wanted))
    figures = [
        [(own.tokens, own.truncated_tokens, own.missing) for own in data.stats().fields.values()]
        for data in (found, wanted)
    ]
    assert figures[0] == figures[1]
    assert all(tokens for tokens, *_ in figures[0])


def test_a_call_gives_the_batch_of_the_encoded_samples(schema):
    served, wanted = schema(SAMPLES), t2a.collate(schema.encode(SAMPLES))
    assert jax.tree.structure(served) == jax.tree.structure(wanted)
    assert all(np.array_equal(served[name], wanted[name]) for name in wanted)


def meaning(batch, name):
    """The unmasked values of a field; of heads, how far each is; of positions, the id meant."""
    array = batch[name] - (np.arange(batch[name].shape[1]) if name == "heads" else 0)
    if name in ("verbs", "spans"):
        ids = np.take_along_axis(batch["words"], array.reshape(len(array), -1), 1)
        array = ids.reshape(array.shape)
    return array[batch.mask(name)].tolist()


def test_left_padding_and_packing_change_no_value(kind, schema, bert):
    plain = t2a.collate(t2a.Schema(KINDS[kind](bert, "right")).fit(SAMPLES).encode(SAMPLES))
    data = schema.encode(SAMPLES)
    left, packed = t2a.collate(data), t2a.collate(t2a.pack(data, 40))
    assert len(packed.index) < len(left.index)
    for name in schema.fields:
        assert meaning(left, name) == meaning(plain, name)
        assert sorted(meaning(packed, name)) == sorted(meaning(plain, name))
        if left[name].ndim > 1 and name not in ("verbs", "spans"):
            assert left.segment_ids(name)[:, -1].all()


def test_masks_are_the_same_under_jit(schema):
    def masks(batch):
        return {name: batch.mask(name) for name in batch}

    loader = t2a.DataLoader(t2a.pack(schema.encode(SAMPLES), 40), 4)
    batch = loader.peek()
    jax.tree.map(np.testing.assert_array_equal, jax.jit(masks)(batch), masks(jax.device_get(batch)))
