"""The flat layout, against the dense one and on every path."""

import json
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import text2array_jax as t2a
from tests.strategies import nested
from tests.tokens.test_subwords import BERT, subwords

FLAT = {"cs": t2a.Pad(flat=True)}
TEXTS = ["Rain fell", "Run", "", "a bb ccc dddd", "to be or not"]
SAMPLES = [{"form": text.split(), "tags": [len(w) for w in text.split()]} for text in TEXTS]
sides = st.sampled_from(["right", "left"])


def schema_of(**options):
    return t2a.Schema(
        words=t2a.Text("form"),
        tags=t2a.Label(aligned_with="words"),
        chars=t2a.Text("form", tokenizer="chars", flat=True, aligned_with="words", **options),
    ).fit(SAMPLES)


def as_lists(value):
    return [as_lists(each) for each in value] if isinstance(value, list) else value.tolist()


def assert_same(one, other):
    assert jax.tree.structure(one) == jax.tree.structure(other)
    assert as_lists(jax.tree.leaves(one)) == as_lists(jax.tree.leaves(other))


def test_the_picture_in_the_manual():
    rows = t2a.pack(schema_of().encode(SAMPLES[:2]), {"words": 4, "chars": 14})
    batch = t2a.collate(rows)
    assert batch.segment_ids("words").tolist() == [[1, 1, 2, 0]]
    assert batch.segment_ids("chars").tolist() == [[1] * 8 + [2] * 3 + [0] * 3]
    assert batch.segment_ids("chars", inner=True).tolist() == [
        [1] * 4 + [2] * 4 + [3] * 3 + [0] * 3
    ]
    assert batch.positions("chars", inner=True).tolist() == [[0, 1, 2, 3] * 2 + [0, 1, 2, 0, 0, 0]]
    assert batch.word_starts("chars").tolist() == [[0, 4, 8, 0]]
    seen = batch.attention_mask("chars", "words", inner=True)[0, 0, :11]
    assert seen.argmax(axis=1).tolist() == [0] * 4 + [1] * 4 + [2] * 3


@given(st.data(), st.integers(2, 3), sides, st.none() | st.integers(1, 2))
def test_a_flat_row_holds_the_real_cells_of_the_dense_one(data, depth, side, cap):
    values = data.draw(st.lists(nested(st.integers(1, 9), depth, 0, 3), max_size=3))
    samples = [{"cs": value} for value in [*values, np.ones((1,) * depth, int).tolist()]]
    options = {"side": side, "max_len": (*[None] * (depth - 1), cap)}
    dense = t2a.collate(samples, rows=5, pad={"cs": t2a.Pad(**options)})
    pad = {"cs": t2a.Pad(flat=True, multiple_of=2, **options)}
    flat = t2a.collate(samples, rows=5, pad=pad)
    real, cells = flat.mask("cs"), dense.mask("cs")
    assert flat["cs"].shape[:-1] == dense["cs"].shape[:-2]
    assert flat["cs"].shape[-1] % 2 == 0
    assert flat.lengths("cs", -1).tolist() == cells.sum(axis=(-2, -1)).tolist()
    assert flat["cs"][real].tolist() == dense["cs"][cells].tolist()
    assert not flat["cs"][~real].any()
    for method in (t2a.Arrays.segment_ids, t2a.Arrays.positions):
        found = method(flat, "cs", inner=True)
        assert found[real].tolist() == method(dense, "cs", inner=True)[cells].tolist()
        assert not found[~real].any()
    loaders = [
        t2a.DataLoader(samples, 2, pad=own, max_shapes=2, bucket_by="cs", device=False)
        for own in (pad, {"cs": t2a.Pad(**options)})
    ]
    found, wanted = (own.collect(lambda b: b["cs"], like="cs") for own in loaders)
    assert as_lists(found) == as_lists(wanted)


@given(st.lists(nested(st.integers(1, 9), 2), min_size=1, max_size=4), st.booleans())
def test_a_length_cuts_the_joined_axis_and_keeps_every_word(values, left):
    pad = t2a.Pad(flat=True, length=3, overflow="truncate_left" if left else "truncate")
    batch = t2a.collate([{"cs": value} for value in values], pad={"cs": pad})
    for row, value in enumerate(values):
        cells = [(c, 1 + at) for at, word in enumerate(value) for c in word]
        found = zip(batch["cs"][row], batch.segment_ids("cs", inner=True)[row], strict=True)
        assert list(found) == [*(cells[-3:] if left else cells[:3]), *[(0, 0)] * 3][:3]


def test_limits_and_special_tokens_stay_per_word():
    schema = schema_of(bos="<w>", eos="</w>", max_len=(1, 4))
    batch = schema(SAMPLES[:2])
    assert schema.decode("chars", batch["chars"][0], skip_specials=False) == [
        "<w>",
        "R",
        "a",
        "</w>",
    ]
    batch = (schema := schema_of(eos="</w>"))(SAMPLES[:1])
    assert schema.decode("chars", batch["chars"]) == [list("Rainfell")]


def test_a_pad_can_make_a_flat_field_dense_again():
    batch = schema_of()(SAMPLES, pad={"chars": t2a.Pad(flat=False)})
    assert batch["chars"].shape == (5, 4, 4)


@pytest.mark.parametrize("packed", [False, True])
def test_every_path_gives_the_same_batch(packed, tmp_path):
    schema_of(side="left").save(tmp_path / "schema.json")
    data = t2a.Schema.load(tmp_path / "schema.json").encode(SAMPLES)
    data = t2a.pack(data, 5) if packed else data
    wanted = t2a.collate(data)
    assert wanted["chars"].ndim == 2
    data.save(tmp_path / "data")
    copies = [t2a.Dataset.load(tmp_path / "data"), t2a.Dataset.from_arrow(data.to_arrow())]
    for copy in (*copies, pickle.loads(pickle.dumps(data)), list(data)):
        assert_same(t2a.collate(copy), wanted)
        assert_same(t2a.DataLoader(copy, len(data)).peek(), wanted)
        assert_same(next(iter(t2a.BatchIterator(copy, 9))).to_array(), wanted)
    assert_same(pickle.loads(pickle.dumps(wanted)), wanted)


def test_shards_and_a_resumed_loader_give_the_same_rows():
    data = t2a.pack(schema_of().encode(SAMPLES * 6), {"words": 4, "chars": 12})

    def loader(**options):
        return t2a.DataLoader(data, 4, shuffle=True, pad_last=True, **options)

    mesh = jax.make_mesh((1, 2), ("data", "seq"))
    whole, split = list(loader()), loader(device=NamedSharding(mesh, P("data", "seq")))
    hosts = [list(loader(shard=(host, 2), device=False)) for host in range(2)]
    for batch, *parts in zip(whole, *hosts, strict=True):
        assert_same(jax.tree.map(lambda *own: np.concatenate(own), *parts), batch)
    next(iter(first := loader()))
    split.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert_same(list(split), whole[1:])


def test_words_that_no_array_shows_have_their_own_entry_in_a_shape():
    samples = [{"cs": [[1], [], [2, 3]]}, {"cs": [[4, 5, 6, 7]]}]
    loader = t2a.DataLoader(samples, 2, pad=FLAT, device=False)
    assert loader.shapes == [{"cs": (2, 4), "cs#words": (2, 3)}]
    other = t2a.DataLoader(samples[1:], 2, pad=FLAT, shapes=loader.shapes, pad_last=True)
    for batch in (other.peek(), t2a.collate(samples[1:], pad=FLAT, shapes=loader.shapes)):
        assert batch.word_starts("cs").shape == (2, 3)


def test_flat_words_follow_the_given_shapes_of_an_equally_long_field():
    samples = [{"cs": [[1] * n] * n, "ws": [1] * n} for n in (1, 2, 3, 5)]
    shapes = t2a.DataLoader(samples, 2, pad=FLAT, bucket_by="ws").shapes
    batches = [t2a.collate(samples[2:3], pad=FLAT, shapes=shapes)]
    for batch in [
        *batches,
        *t2a.DataLoader(samples[::2], 1, pad=FLAT, shapes=shapes, device=False),
    ]:
        assert batch.word_starts("cs").shape == batch["ws"].shape


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("packed", [False, True])
def test_each_subword_knows_its_word(side, packed):
    samples = [{"w": text.split()} for text in ["Unbelievably wet", "", "a [SEP] zyzzyva"]]
    schema = t2a.Schema(
        w=t2a.Text(side=side),
        ids=t2a.Text("w", tokenizer=subwords(BERT), aligned_with="w", flat=True),
    ).fit(samples)
    data = schema.encode(samples)
    batch = t2a.collate(t2a.pack(data, 6) if packed else data)
    numbers, alone = (
        batch.segment_ids("ids", inner=True),
        t2a.Schema(x=t2a.Text(tokenizer=t2a.Subwords(BERT, add_special_tokens=False))),
    )
    assert (numbers > 0).sum() == batch.mask("ids").sum() - 2 * len(samples)
    for row, at in np.argwhere(batch.mask("w")):
        wanted = alone([{"x": schema.decode("w", batch["w"][row, at])}])["x"][0]
        assert batch["ids"][row][numbers[row] == at + 1].tolist() == wanted.tolist()
    found = jax.jit(lambda own: own.segment_ids("ids", inner=True))(batch)
    assert found.tolist() == numbers.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: t2a.collate([{"cs": [1]}], pad=FLAT), "field 'cs' has 1"),
        (
            lambda: t2a.Schema(x=t2a.Text(tokenizer="bytes", flat=True))([{"x": "a"}]),
            "nothing to join",
        ),
        (
            lambda: t2a.collate([{"cs": [1]}]).segment_ids("cs", inner=True),
            "does not know its words",
        ),
        (
            lambda: t2a.collate([{"cs": [[1]]}], pad={"cs": t2a.Pad(flat=True, length=(4,))}),
            "an int for the joined axis",
        ),
        (
            lambda: t2a.collate(
                [{"cs": []}, {"cs": [[1, 2], [3]]}],
                pad={"cs": t2a.Pad(flat=True, length=2, overflow="error")},
            ),
            "'cs' of sample 1 has length 3 on axis 1",
        ),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_pooling_on_the_host_keeps_wide_values():
    batch = t2a.collate([{"cs": [[2**40, 1], []]}], pad=FLAT)
    assert batch.pool("cs", batch["cs"], "max").tolist() == [[2**40, 0]]
