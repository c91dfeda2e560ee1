"""Every kind of field gives the rows of a Dataset's batches, in one pytree structure."""

import collections

import jax
import numpy as np
import pytest

import text2array_jax as t2a
from tests.chats import HEADERS, byte_model, turns
from tests.streams.helpers import documents, on_host, rows_of

TAGS = ["N", "V", "X"]


def sentences(count, first):
    for number in range(first, first + count):
        size = 1 + number * 5 % 7
        yield {
            "number": number,
            "words": [chr(97 + (number + at) % 26) * (1 + (number + at) % 5) for at in range(size)],
            "tags": [TAGS[(number + at) % 3] if (number + at) % 4 else None for at in range(size)],
            "heads": [0, *range(1, size)],
            "verbs": list(range(0, size, 2))[: number % 4],
            "topics": TAGS[: number % 4],
        }


WORDS = {"words": t2a.Text(), "tags": t2a.Label(aligned_with="words", missing=[None])}
FIELDS = {
    "aligned": WORDS | {"heads": t2a.Head(aligned_with="words")},
    "index": WORDS | {"verbs": t2a.Index(of="words")},
    "dense characters": WORDS
    | {"chars": t2a.Text("words", tokenizer="chars", aligned_with="words")},
    "flat characters": WORDS
    | {"chars": t2a.Text("words", tokenizer="chars", flat=True, aligned_with="words")},
    "special tokens": WORDS | {"words": t2a.Text(bos="<s>", eos="</s>")},
    "classes": WORDS | {"topics": t2a.MultiLabel()},
}
SAMPLES = {"a": list(sentences(40, 0)), "b": list(sentences(25, 100))}


def fitted(kind):
    return t2a.Schema(FIELDS[kind], number=t2a.Number()).fit(SAMPLES["a"] + SAMPLES["b"])


def real_cells(batch, row, names):
    return {name: batch[name][row][batch.mask(name)[row]].tolist() for name in names}


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("kind", FIELDS)
def test_rows_from_many_buffers_are_those_of_a_dataset(kind, side):
    schema, pad = fitted(kind), {"words": t2a.Pad(max_len=5, side=side)}
    data = {name: schema.encode(samples) for name, samples in SAMPLES.items()}
    stream = t2a.Stream(
        {"a": data["a"], "b": SAMPLES["b"]}, schema=schema, repeat=False, buffer_size=150
    )
    batches = list(on_host(stream, 6, pad=pad))
    assert len({jax.tree.structure(batch) for batch in batches}) == 1
    both = t2a.concatenate(data.values())
    place = {number: at for at, number in enumerate(both.column("number"))}
    assert sorted(np.concatenate([batch["number"] for batch in batches])) == sorted(place)
    for batch in batches:
        shapes = [{name: array.shape for name, array in batch.items()}]
        rows = both[[place[number] for number in batch["number"]]]
        wanted = t2a.DataLoader(rows, 6, pad=pad, shapes=shapes, device=False).peek()
        jax.tree.map(np.testing.assert_array_equal, batch, wanted)


@pytest.mark.parametrize(
    ("kind", "strategy"),
    [(kind, "best_fit") for kind in FIELDS]
    + [(kind, "concat") for kind in FIELDS if kind != "special tokens"],
)
def test_packed_rows_are_those_of_pack(kind, strategy):
    schema = fitted(kind)
    options = {"schema": schema, "pack": 12, "strategy": strategy, "repeat": False}
    batches = list(on_host(t2a.Stream(SAMPLES, buffer_size=200, **options), 3, pad_last=True))
    assert len({jax.tree.structure(batch) for batch in batches}) == 1
    names = [name for name in schema.fields if name != "chars"]
    assert len({tuple(batch[name].shape for name in names) for batch in batches}) == 1
    assert sum(map(len, rows_of(batches, "words"))) == sum(
        schema.encode(samples).lengths("words").sum() for samples in SAMPLES.values()
    )

    stream = t2a.Stream(SAMPLES, shuffle=False, source_field="source", **options)
    found = collections.defaultdict(list)
    for batch in on_host(stream, 3):
        for row, source in enumerate(batch["source"]):
            found[source].append(real_cells(batch, row, schema.fields))
    for source, samples in enumerate(SAMPLES.values()):
        whole = t2a.collate(t2a.pack(schema.encode(samples), 12, strategy=strategy))
        rows = range(len(whole.valid))
        assert found[source] == [real_cells(whole, row, schema.fields) for row in rows]


def test_a_position_points_at_its_word_in_every_packed_row():
    schema = fitted("index")
    words = {
        s["number"]: [s["words"][at] for at in s["verbs"]] for s in SAMPLES["a"] + SAMPLES["b"]
    }
    stream = t2a.Stream(SAMPLES, schema=schema, pack=16, buffer_size=150)
    for batch in on_host(stream).steps(12):
        pointed = np.take_along_axis(batch["words"], batch["verbs"], 1)
        for row, numbers in enumerate(rows_of([batch], "number")):
            found = schema.decode("words", pointed[row][batch.mask("verbs")[row]])
            assert found == [word for number in numbers for word in words[number]]


def test_naming_the_room_for_characters_gives_one_shape():
    schema = fitted("flat characters")
    length = {"words": 12, "chars": 40}
    loader = on_host(t2a.Stream(SAMPLES, schema=schema, pack=length, buffer_size=150))
    [abstract] = loader.abstract_batches()
    for batch in loader.steps(10):
        assert jax.tree.map(np.shape, batch) == jax.tree.map(np.shape, abstract)
        assert batch["chars"].shape == (4, 40)


def test_missing_targets_in_one_source_alone_change_no_structure():
    def encode(missing, labels):
        schema = t2a.Schema(label=t2a.Label(classes=TAGS, missing=missing))
        return schema.encode([{"label": label} for label in labels])

    sources = {"whole": encode((), TAGS), "partly": encode([None], [None] * 3)}
    stream = t2a.Stream(sources, lambda step: {"whole": step != 1, "partly": step != 0})
    batches = list(on_host(stream, 2).steps(3))
    assert [batch.mask("label").sum() for batch in batches] == [2, 0, 1]
    assert len({jax.tree.structure(batch) for batch in batches}) == 1


def test_word_starts_do_not_depend_on_whether_a_buffer_is_cut():
    schema = t2a.Schema(words=t2a.Text(bos="<s>")).fit(SAMPLES["a"])
    for overflow in ("split", "skip"):
        stream = t2a.Stream(SAMPLES["a"], schema=schema, pack=7, overflow=overflow, buffer_size=40)
        assert len({jax.tree.structure(batch) for batch in on_host(stream, 1).steps(60)}) == 1


def test_a_chat_keeps_its_mask():
    chats = [{"messages": turns("ask" * (1 + n % 3), "say" * (1 + n % 4))} for n in range(20)]
    chat = t2a.Chat("messages", tokenizer=byte_model(HEADERS), template=HEADERS)
    schema = t2a.Schema(ids=chat, answer=t2a.AnswerMask("ids"))
    sources = {"raw": chats[:10], "encoded": schema.encode(chats[10:])}
    stream = t2a.Stream(sources, schema=schema, pack=160, repeat=False, buffer_size=150)
    batches = list(on_host(stream, 3))
    assert len({jax.tree.structure(batch) for batch in batches}) == 1
    found = [
        (batch["ids"][row][segment].tolist(), batch["answer"][row][segment].tolist())
        for batch in batches
        for row, numbers in enumerate(batch.segment_ids("ids"))
        for segment in numbers == np.arange(1, numbers.max() + 1)[:, None]
    ]
    assert sorted(found) == sorted((s["ids"], s["answer"]) for s in schema.encode(chats))


def test_a_vector_keeps_its_width_and_a_chance_cut_is_warned_of():
    data = t2a.Dataset.from_arrays(vector=np.ones((9, 3)), other=np.ones((9, 3)))
    assert on_host(t2a.Stream(data)).peek()["vector"].shape == (4, 3)
    with pytest.warns(UserWarning, match="'other' is as long as 'vector'"):
        batch = on_host(t2a.Stream(data), pad={"vector": t2a.Pad(max_len=2)}).peek()
    assert batch["other"].shape == (4, 2)


@pytest.mark.parametrize("overflow", ["truncate", "truncate_left"])
@pytest.mark.parametrize("later", [[5], [5, 6, 7, 8, 9, 10]])
def test_a_field_that_followed_the_words_at_first_must_go_on_doing_so(overflow, later):
    samples = [{"w": list("abcd"), "x": x} for x in ([1, 2, 3, 4], [1, 2, 3, 4], later, later)]

    def batches(text, **options):
        schema = t2a.Schema(w=text, x=t2a.Number()).fit(samples)
        stream = t2a.Stream(samples, schema=schema, shuffle=False, repeat=False, buffer_size=20)
        return list(on_host(stream, 1, **options))

    with pytest.raises(ValueError, match=r"'x' is cut with the words of 'w'.*in a later buffer"):
        batches(t2a.Text(bos="<s>"), pad={"w": t2a.Pad(max_len=3, overflow=overflow)})
    last = batches(t2a.Text(bos="<s>", max_len=3, overflow=overflow))[-1]
    assert last["x"][last.mask("x")].tolist() == later
    last = batches(t2a.Text(bos="<s>"))[-1]
    assert last["x"][last.mask("x")].tolist() == later


def test_the_words_of_another_text_must_go_on_following_too():
    samples = [{"w": list("abcd"), "x": list(x)} for x in ("efgh", "efgh", "e", "e")]
    schema = t2a.Schema(w=t2a.Text(bos="<s>"), x=t2a.Text(bos="<s>", eos="</s>")).fit(samples)
    stream = t2a.Stream(samples, schema=schema, shuffle=False, repeat=False, buffer_size=20)
    with pytest.raises(ValueError, match=r"'x' is cut with the words of 'w'.*in a later buffer"):
        list(on_host(stream, 1, pad={"w": t2a.Pad(max_len=3)}))


@pytest.mark.parametrize("overflow", ["truncate", "truncate_left"])
def test_subwords_that_were_whole_words_at_first_are_cut_as_in_a_dataset(overflow):
    samples = [{"w": ["a", "b", "c", "d"]}] * 2 + [{"w": ["Zanzibar", "sleeps", "now"]}]
    tokenizer = t2a.Subwords("google-bert/bert-base-cased", add_special_tokens=False)
    schema = t2a.Schema(w=t2a.Text(tokenizer=tokenizer))
    stream = t2a.Stream(samples, schema=schema, shuffle=False, repeat=False, buffer_size=9)
    pad = {"w": t2a.Pad(length=3, overflow=overflow)}
    found, wanted = list(on_host(stream, 1, pad=pad))[-1], schema(samples[-1:], pad=pad)
    assert found["w"].tolist() == wanted["w"].tolist()
    assert found.word_starts("w").tolist() == wanted.word_starts("w").tolist()


def test_strings_and_sources_that_were_packed_before():
    stream = t2a.Stream([{"words": ["a", "bc"]}, {"words": ["d"]}], shuffle=False)
    assert t2a.DataLoader(stream, 2).peek()["words"].tolist() == [["a", "bc"], ["d", ""]]
    rows = t2a.pack(t2a.Dataset.from_samples(documents(30)), 9)
    batch = on_host(t2a.Stream(rows, shuffle=False, buffer_size=30), len(rows)).peek()
    jax.tree.map(np.testing.assert_array_equal, batch, t2a.collate(rows))


def test_widths_are_powers_of_two_or_the_given_shapes():
    stream = t2a.Stream(t2a.Dataset.from_samples(documents(7)), shuffle=False)

    def widths(**options):
        return [batch["ids"].shape[1] for batch in on_host(stream, 1, **options).steps(7)]

    assert widths(max_shapes=None) == [1, 6, 4, 2, 7, 5, 3]
    assert widths() == [1, 8, 4, 2, 8, 8, 4]
    assert widths(pad={"ids": t2a.Pad(max_len=6)}) == [1, 6, 4, 2, 6, 6, 4]
    assert widths(shapes=[{"ids": (9, 3)}, {"ids": (9, 7)}]) == [3, 7, 7, 3, 7, 7, 3]
    with pytest.warns(UserWarning, match="none of the given shapes holds"):
        assert widths(shapes=[{"ids": (1, 6)}]) == [6, 6, 6, 6, 8, 6, 6]


@pytest.mark.parametrize("kind", FIELDS)
def test_the_shapes_of_a_loader_over_a_dataset_serve_and_come_back(kind):
    schema = fitted(kind)
    data = schema.encode(SAMPLES["a"])
    planned = on_host(data, shuffle=True, max_shapes=2, drop_last=True)
    loader = on_host(t2a.Stream(data, buffer_size=150), shapes=planned.shapes)

    def shapes(batches):
        return {str(jax.tree.map(np.shape, batch)) for batch in batches}

    assert shapes(loader.steps(20)) <= shapes(loader.abstract_batches())
    assert shapes(loader.abstract_batches()) == shapes(planned.abstract_batches())
    assert shapes([schema(SAMPLES["a"][:2], shapes=loader.shapes)]) <= shapes(planned)


def test_sources_that_do_not_fit_together_are_refused():
    def first_error(a, b):
        with pytest.raises((ValueError, TypeError)) as error:
            list(on_host(t2a.Stream({"a": a, "b": b}, buffer_size=4, repeat=False)))
        return str(error.value)

    assert "source 'b' has the fields ['y']" in first_error([{"x": 1}], [{"y": 1}])
    texts = [[{"text": word}] for word in ("one", "two")]
    datasets = [t2a.Schema(text=t2a.Text()).fit_encode(samples)[1] for samples in texts]
    assert "another vocabulary or padding in source 'b'" in first_error(*datasets)
    deeper = [{"x": [1, 2, 3]}, {"x": [[1]]}]
    assert "a later buffer of source 'b'" in first_error([{"x": [1]}], deeper)
    assert "holds 0.5, which int64 cannot hold" in first_error(
        [{"x": 1}], [{"x": 1}] * 2 + [{"x": 0.5}]
    )
