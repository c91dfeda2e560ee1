import collections
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import reference

lengths = st.lists(st.integers(0, 20), min_size=1, max_size=30)


def documents(sizes):
    ids = [[100 * i + j for j in range(size)] for i, size in enumerate(sizes)]
    return t2a.Dataset.from_arrays(
        ids=ids,
        loss=[[n % 2 == 0 for n in doc] for doc in ids],
        doc=range(len(ids)),
        name=list(map(str, sizes)),
    )


def segments(rows, name="ids"):
    """Each segment's document and values, found through the padded batch."""
    batch = t2a.collate(rows)
    return [
        (doc, batch[name][row][batch.segment_ids(name)[row] == number].tolist())
        for row, docs in enumerate(reference.unpad(batch, "doc"))
        for number, doc in enumerate(docs, 1)
    ]


def test_two_samples_in_a_row_of_six():
    batch = t2a.collate(t2a.pack(t2a.Dataset.from_arrays(ids=[[5, 6], [7, 8, 9]]), 6))
    assert batch.segment_ids("ids").tolist() == [[1, 1, 2, 2, 2, 0]]
    assert batch.positions("ids").tolist() == [[0, 1, 0, 1, 2, 0]]
    assert not batch.attention_mask("ids")[0, 0, 2:5, :2].any()
    _, weights = t2a.next_token_targets(batch["ids"], batch.segment_ids("ids"))
    assert weights.tolist() == [[1, 0, 1, 1, 0, 0]]


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_eleven_tokens_in_rows_of_four(strategy):
    assert t2a.pack(documents([11]), 4, strategy=strategy).lengths("ids").tolist() == [4, 4, 3]


@given(
    lengths,
    st.integers(1, 12),
    st.sampled_from(["best_fit", "concat"]),
    st.none() | st.integers(1, 3),
    st.none() | st.integers(0, 3),
)
def test_every_token_is_kept_in_step(sizes, length, strategy, most, seed):
    data = documents(sizes)
    rows = t2a.pack(data, length, strategy=strategy, max_segments=most, seed=seed)
    assert rows.fields == data.fields
    assert rows.lengths("ids").max() <= length
    assert 1 <= rows.lengths("doc").min() <= rows.lengths("doc").max() <= (most or np.inf)
    pieces = collections.defaultdict(list)
    for doc, ids in sorted(segments(rows)):
        pieces[doc].append(ids)
    assert [reference.leaves(pieces[i]) for i in range(len(sizes))] == [s["ids"] for s in data]
    if strategy == "best_fit":
        assert all(len(pieces[i]) == 1 for i, size in enumerate(sizes) if size <= length)
    elif most is None:
        assert (rows.lengths("ids")[: sum(sizes) // length] == length).all()
    for row in rows:
        assert row["loss"] == [n % 2 == 0 for n in row["ids"]]
        assert row["name"] == [str(sizes[doc]) for doc in row["doc"]]
    loader = t2a.DataLoader(rows, 2, shuffle=True, device=False)
    assert [own["ids"] for own in loader.shapes] == [(2, length)]


@given(st.lists(st.integers(1, 20), min_size=1, max_size=80))
def test_best_fit_takes_as_many_rows_as_the_reference(sizes):
    assert len(t2a.pack(documents(sizes), 20)) == reference.best_fit_rows(sizes, 20)


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 5)), min_size=1, max_size=30))
def test_source_and_target(sizes):
    src, tgt = ([[i] * size[side] for i, size in enumerate(sizes)] for side in (0, 1))
    data = t2a.Dataset.from_arrays(src=src, tgt=tgt, doc=range(len(sizes)))
    rows = t2a.pack(data, {"src": 8, "tgt": 5})
    assert sorted(segments(rows, "src")) == list(enumerate(src))
    assert sorted(segments(rows, "tgt")) == list(enumerate(tgt))
    assert t2a.collate(rows).attention_mask("tgt", "src").shape == (len(rows), 1, 5, 8)


@pytest.mark.parametrize(
    ("overflow", "kept", "truncated", "skipped"),
    [
        ("truncate", [100, 101, 102], 1, 0),
        ("truncate_left", [102, 103, 104], 1, 0),
        ("skip", None, 0, 1),
    ],
)
def test_overflow_is_counted(overflow, kept, truncated, skipped):
    rows = t2a.pack(documents([2, 5]), 3, overflow=overflow)
    assert dict(segments(rows)).get(1) == kept
    stats = rows.stats()
    assert (stats["ids"].truncated, stats["ids"].truncated_tokens, stats.skipped) == (
        truncated,
        2 * truncated,
        skipped,
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: t2a.pack(documents([2, 5]), 3, overflow="error"), "sample 1 has length 5"),
        (lambda: t2a.pack([{"a": [1] * 5, "b": [1]}], 3), "cannot be cut in step"),
        (lambda: t2a.pack([{"a": [1] * 5, "b": [1]}], {"a": 3}), "cannot be cut in step"),
        (lambda: t2a.pack(t2a.pack(documents([2]), 3), 9), "packed rows"),
        (lambda: t2a.pack([{"a": 1}], 3), "needs a field of sequences"),
        (lambda: t2a.pack(documents([2]), {"id": 3}), "did you mean 'ids'"),
        (lambda: t2a.windows(documents([2]), 3, 4), "tokens are lost"),
        (lambda: t2a.mix([documents([2])], [1, 2]), "one per dataset"),
        (
            lambda: t2a.mix([documents([2]), t2a.pack(documents([2]), 2)], [1, 2]),
            "all of them alike",
        ),
    ],
)
def test_mistakes(make, message):
    with pytest.raises((KeyError, ValueError), match=message):
        make()


def test_packed_rows_keep_their_segments_as_samples():
    rows = t2a.pack(documents([1, 2, 3]), 3)
    wanted = t2a.collate(rows).segment_ids("ids")
    samples = pickle.loads(pickle.dumps(list(rows)))
    samples[0]["ids"][0] = 7
    np.testing.assert_array_equal(t2a.collate(samples).segment_ids("ids"), wanted)
    samples[0]["ids"].pop()
    with pytest.raises(ValueError, match="edit the samples before packing"):
        t2a.collate(samples)


def test_nested_fields_and_word_starts_are_packed():
    samples = [{"w": ["ab", "c"], "t": [1, 2]}, {"w": ["def"], "t": [3]}]
    schema = t2a.Schema(
        w=t2a.Text(bos="<s>"), c=t2a.Text("w", tokenizer="chars"), t=t2a.Label(aligned_with="w")
    ).fit(samples)
    [batch] = t2a.DataLoader(t2a.pack(schema.encode(samples), 6), 1, device=False)
    assert batch.word_starts("w").tolist() == [[1, 2, 4, 0, 0, 0]]
    assert schema.decode("c", batch["c"][0, :3], join=True) == ["ab", "c", "def"]


def test_packing_shares_the_values():
    data = t2a.Dataset.from_arrays(ids=np.zeros((1000, 5000), np.int32))
    tracemalloc.start()
    rows = t2a.pack(t2a.windows(data, 4000), 8000)
    assert rows[0]["ids"] == [0] * 8000
    assert tracemalloc.get_traced_memory()[1] < 2 * 10**6
    tracemalloc.stop()


def test_anna_karenina_fills_its_rows(corpora):
    book = t2a.read(corpora / "anna_karenina" / "anna.txt", "paragraphs")
    data = t2a.Schema(text=t2a.Text(lower=True)).fit(book).encode(book)
    numbered = t2a.Dataset.from_arrays(ids=[s["text"] for s in data], doc=range(len(data)))
    rows, sizes = t2a.pack(numbered, 256), data.lengths("text")
    assert rows.lengths("ids").sum() == sizes.sum() >= 0.998 * 256 * len(rows)
    pieces = np.bincount([doc for row in rows for doc in row["doc"]])
    np.testing.assert_array_equal(pieces, -(-sizes // 256))


@given(lengths, st.integers(1, 8), st.data())
def test_windows_cover_each_document_and_know_their_place(sizes, length, drawn):
    stride, data = drawn.draw(st.integers(1, length)), documents(sizes)
    cut = t2a.windows(data, length, stride)
    for window in cut:
        source, start = data[window["window_source"]], window["window_start"]
        assert start % stride == 0
        assert start == 0 or start - stride + length < len(source["ids"])
        assert window["ids"] == source["ids"][start : start + length]
        assert window["loss"] == source["loss"][start : start + length]
        assert window["doc"] == source["doc"]
    assert {n for window in cut for n in window["ids"]} == {n for s in data for n in s["ids"]}
    assert t2a.collate(cut)["ids"].shape == (len(cut), length)


def test_windows_repeat_other_sequences():
    cut = t2a.windows([{"context": [1, 2, 3], "question": [9]}], {"context": 2})
    assert [(w["context"], w["question"]) for w in cut] == [([1, 2], [9]), ([3], [9])]


def test_a_length_of_none_keeps_a_field_whole():
    cut = t2a.windows([{"context": [1, 2], "question": [8, 9]}], {"context": 1, "question": None})
    assert [window["question"] for window in cut] == [[8, 9], [8, 9]]


def test_mix_of_truncated_and_whole_rows():
    parts = [t2a.pack(documents([5]), 3, overflow=how) for how in ("truncate", "split")]
    assert t2a.mix(parts, [1, 2]).stats()["ids"].truncated == 1


def test_mix():
    parts = [
        t2a.Dataset.from_arrays(x=[[n] * (n % 3) for n in own], n=own)
        for own in (range(4), range(100, 200))
    ]
    mixed = t2a.mix(parts, [1, 3], size=40, seed=1)
    drawn = [sample["n"] for sample in mixed]
    assert sorted(collections.Counter(n for n in drawn if n < 100).values()) == [2, 2, 3, 3]
    assert len({n for n in drawn if n >= 100}) == 30
    assert all(sample["x"] == [sample["n"]] * (sample["n"] % 3) for sample in mixed)
    assert (
        list(t2a.mix(parts, [1, 3], size=40, seed=1))
        == list(mixed)
        != list(t2a.mix(parts, [1, 3], size=40))
    )
    assert mixed.stats().skipped == 70


def test_mix_refuses_different_vocabularies():
    parts = [t2a.Schema(x=t2a.Text()).fit(s).encode(s) for s in ([{"x": "a"}], [{"x": "b"}])]
    with pytest.raises(ValueError, match="one fitted Schema"):
        t2a.mix(parts, [1, 1])


@pytest.mark.parametrize(
    "edit",
    [
        lambda join, data, new: join([data[:10], data[11:]]),
        lambda join, data, new: join([data, new]),
        lambda join, data, new: join([data[:3], join([data[4:], new])]),
    ],
)
def test_joining_again_and_again_stacks_no_views(edit, tmp_path):
    samples = [{"x": [n] * (n % 3)} for n in range(700)]
    data = t2a.Dataset.from_samples(samples)
    for n in range(600):
        new = [{"x": [-n]}]
        data = edit(t2a.concatenate, data, t2a.Dataset.from_samples(new))
        samples = edit(lambda parts: [sample for part in parts for sample in part], samples, new)
    data.save(tmp_path)
    assert list(pickle.loads(pickle.dumps(data))) == list(t2a.Dataset.load(tmp_path)) == samples


@given(st.lists(st.integers(0, 9), max_size=40), st.floats(0, 1), st.booleans())
def test_split_keeps_groups_together(groups, fraction, stratified):
    data = t2a.Dataset.from_arrays(g=groups, text=[[g, g] for g in groups])
    stratify = [group % 2 for group in groups] if stratified else None
    for group in ("g", "text", [str(group) for group in groups]):
        first, second = data.split(fraction, group=group, stratify=stratify)
        assert len(first) + len(second) == len(groups)
        assert set(first.column("g")).isdisjoint(second.column("g"))
        largest = max(map(groups.count, groups), default=0)
        assert abs(len(first) - fraction * len(groups)) <= largest + 0.5


def test_split_warns_if_it_parts_the_windows_of_a_sample():
    data = t2a.windows(t2a.Dataset.from_arrays(ids=[range(20), range(20)]), 2)
    with pytest.warns(UserWarning, match=r"windows of 2 samples.*group='window_source'"):
        data.split(0.5)
    assert [len(part) for part in data.split(0.5, group="window_source")] == [10, 10]
