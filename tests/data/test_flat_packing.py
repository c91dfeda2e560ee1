"""Packing against two lengths, and undoing packing and windows with ``collect``."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.padding.test_flat import as_lists

SCHEMA = t2a.Schema(
    words=t2a.Text(tokenizer=t2a.Hashed(1000)),
    chars=t2a.Text("words", tokenizer="bytes", flat=True, aligned_with="words"),
    number=t2a.Number(),
)
word_lists = st.lists(st.lists(st.text("abc", max_size=4), max_size=7), min_size=1, max_size=9)


def encoded(lists):
    return SCHEMA.encode([{"words": words, "number": at} for at, words in enumerate(lists)])


def unpacked(data, name, like=None, **options):
    loader = t2a.DataLoader(data, 3, device=False, **options)
    return loader.collect(lambda batch: batch[name], like=like or name, unpack=True)


@given(
    word_lists,
    st.sampled_from([5, {"words": 5}, {"words": 5, "chars": 6}, {"chars": 6}]),
    st.sampled_from(["split", "truncate", "truncate_left", "skip"]),
    st.none() | st.integers(1, 3),
    st.none() | st.integers(0, 3),
    st.sampled_from(["right", "left"]),
)
def test_rows_respect_both_lengths_and_unpack_to_the_samples(
    lists, length, overflow, max_segments, seed, side
):
    data = encoded(lists)
    rows = t2a.pack(data, length, overflow=overflow, max_segments=max_segments, seed=seed)
    if not len(rows):
        assert rows.stats().skipped == len(data)
        return
    batch, named = t2a.collate(rows), {"words": 5} if length == 5 else length
    width, room = batch["words"].shape[1], named.get("chars", 10**6)
    assert all(batch[name].shape[1] == size for name, size in named.items())
    assert batch.segment_ids("words").max(initial=0) <= (max_segments or 99)
    pad = {"words": t2a.Pad(side=side)}
    found, cut = unpacked(rows, "chars", pad=pad), 0
    for sample, words, chars in zip(data, unpacked(rows, "words", pad=pad), found, strict=True):
        kept = slice(None)
        while overflow != "split" and (
            len(own := sample["chars"][kept]) > width or sum(map(len, own)) > room
        ):
            kept = slice(1 - len(own), None) if "left" in overflow else slice(len(own) - 1)
        cut += kept != slice(None)
        if overflow == "skip" and kept != slice(None):
            assert words is chars is None
        else:
            assert (words.tolist(), as_lists(chars)) == (
                sample["words"][kept],
                sample["chars"][kept],
            )
    stats = rows.stats()
    assert stats.skipped + stats["words"].truncated == cut


def test_the_treebank_fills_both_axes_and_compiles_once(ewt, compilations):
    schema = t2a.Schema(
        words=t2a.Text("form"),
        chars=t2a.Text("form", tokenizer="chars", flat=True, aligned_with="words"),
    ).fit(ewt)
    data = schema.encode(ewt)
    loader = t2a.DataLoader(t2a.pack(data, 128), 4, shuffle=True, pad_last=True)

    @jax.jit
    def step(batch):
        return batch.mask("words").sum(), batch.pool("chars", batch.mask("chars"), "sum").sum()

    real = np.sum([step(batch) for _ in range(5) for batch in loader], axis=0) // 5
    assert real.tolist() == [data.stats()[name].tokens for name in data.fields]
    assert compilations.count("jit(step)") == 1
    [shape] = loader.shapes
    assert (real / len(loader) / [np.prod(shape[name]) for name in data.fields] >= 0.95).all()

    dense = t2a.DataLoader(data, 32, bucket_by="words", pad={"chars": t2a.Pad(flat=False)}).report()
    assert dense.flat["chars"] == pytest.approx(loader.report().real["chars"], abs=0.02)
    assert "flat=True" in repr(dense)
    assert loader.report().flat is None


def test_concatenated_rows_get_the_room_of_the_fullest():
    data = encoded([["a", "bbb", "cc"], ["dddd"]])
    rows = t2a.pack(data, 2, strategy="concat")
    assert t2a.collate(rows)["chars"].shape == (2, 6)
    assert as_lists(unpacked(rows, "chars")) == [sample["chars"] for sample in data]
    with pytest.raises(ValueError, match="up to 6 values, more than 5"):
        t2a.pack(data, {"words": 2, "chars": 5}, strategy="concat")


@pytest.mark.parametrize(
    ("overflow", "message"), [("error", "sample 1 overfills"), ("split", "sample 1 has a word of")]
)
def test_a_sample_with_too_many_characters_is_named(overflow, message):
    with pytest.raises(ValueError, match=message):
        t2a.pack(encoded([["a"], ["bbbb"]]), {"words": 4, "chars": 3}, overflow=overflow)


def test_stored_rows_give_one_result_for_each_segment(tmp_path):
    rows = t2a.pack(encoded([["a"] * n for n in (3, 0, 1, 4, 2)]), 4, seed=1)
    rows.save(tmp_path / "rows")
    for copy in (t2a.Dataset.load(tmp_path / "rows"), t2a.Dataset.from_arrow(rows.to_arrow())):
        assert unpacked(copy, "number") == [0, 1, 2, 3, 4]
    loader = t2a.DataLoader(rows, 3)

    def count(batch):
        segments = batch.segment_ids("words")
        return {"words": t2a.segment_pool(segments > 0, segments, 5, "sum")}

    assert [own["words"] for own in loader.collect(count, unpack=True)] == [3, 0, 1, 4, 2]


@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=4),
    st.integers(1, 5),
    st.data(),
    st.booleans(),
)
def test_each_entry_comes_from_the_window_it_is_most_central_in(sizes, length, data, packed):
    stride = data.draw(st.integers(1, length))
    parts = t2a.windows(t2a.Dataset.from_arrays(at=[list(range(n)) for n in sizes]), length, stride)
    rows = t2a.pack(parts, 7) if packed else parts
    loader = t2a.DataLoader(rows, 3, device=False)
    found = loader.collect(lambda b: (b["at"], b.positions("at")), like="at", unpack=True)
    for number, (size, (entries, positions)) in enumerate(zip(sizes, found, strict=True)):
        spans = [own["at"] for own in parts if own["window_source"] == number]
        assert entries.tolist() == list(range(size))
        for at, position in enumerate(positions):
            holding = [span for span in spans if at in span]
            assert position == at - max(holding, key=lambda s: min(at - s[0], s[-1] - at))[0]


def test_one_result_for_each_window_is_stacked():
    parts = t2a.windows(t2a.Dataset.from_arrays(ids=[[1, 2, 3], [4]]), 2)
    assert as_lists(unpacked(parts, "window_start")) == [[0, 2], [0]]


def test_what_cannot_be_unpacked_is_refused():
    data = encoded([["a"] * 5, ["b"]])
    rows = t2a.pack(data, 2)
    for source, name, like, message in [
        (data, "words", None, "needs a Dataset from pack or windows"),
        (list(rows), "words", None, "made from dicts"),
        (t2a.concatenate([rows[:1], rows[1:]]), "words", None, "mixed, joined"),
        (t2a.mix([t2a.windows(data, 2)] * 2, [1, 1], size=2), "words", None, "mixed, joined"),
        (rows, "number", None, "sample 0 was split over 3 rows"),
        (rows[[0, 0]], "words", None, "the same part of sample 0"),
        (rows[[0, 2]], "words", None, "no row holds entry 2 of sample 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            unpacked(source, name, like)
    for result in (lambda batch: batch.index, lambda batch: batch["words"]):
        with pytest.raises(ValueError, match="a result for each of the 1 samples of row 0"):
            t2a.DataLoader(rows, 3, device=False).collect(result, unpack=True)


def test_a_sample_that_no_row_holds_gives_none():
    data = t2a.Dataset.from_arrays(ids=[[1], [2, 3, 4]])
    assert unpacked(t2a.pack(data[1:], 2, overflow="skip"), "ids") == [None]
    for parts in (t2a.pack(t2a.windows(data, 3), 2, overflow="skip"), t2a.windows(data, 3)[:1]):
        [first, second] = unpacked(parts, "ids")
        assert (first.tolist(), second) == ([1], None)


def test_a_multiple_keeps_the_one_shape():
    rows = t2a.pack(encoded([["abc"] * 3, ["a"] * 3]), 3)
    loader = t2a.DataLoader(rows, 1, pad={"chars": t2a.Pad(multiple_of=4)})
    assert [shape["chars"] for shape in loader.shapes] == [(1, 12)]


def test_a_deeper_flat_field_takes_no_length_of_its_own():
    data = t2a.Schema(x=t2a.Text(tokenizer="bytes", flat=True)).encode([{"x": [["ab", "c"]]}])
    assert t2a.collate(t2a.pack(data, 2))["x"].shape == (1, 2, 3)
    with pytest.raises(ValueError, match="packed along its first axis"):
        t2a.pack(data, {"x": 640})
