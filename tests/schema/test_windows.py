"""Long samples as several rows, with overflow="window"."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import text2array_jax as t2a


@pytest.fixture(scope="module")
def bert():
    return t2a.Subwords("google-bert/bert-base-cased")


def spans(sizes, room, stride):
    """The first word and the end of each window, one word at a time."""
    start = 0
    while True:
        end = min(start + 1, len(sizes))
        while end < len(sizes) and sum(sizes[start : end + 1]) <= room:
            end += 1
        yield start, end
        if end == len(sizes):
            return
        start = min(start + (stride or end), end)


WORDS = {"a": [170], "sleeps": [2946, 1116], "Zanzibar": [163, 1389, 5303, 6824]}
strides = st.none() | st.integers(1, 5)
documents = st.lists(st.lists(st.sampled_from(list(WORDS)), max_size=12), min_size=1, max_size=20)


@settings(max_examples=25)
@given(documents=documents, room=st.integers(3, 7), stride=strides, side=st.booleans())
def test_windows_hold_whole_words_and_join_again(bert, documents, room, stride, side):
    samples = [{"ws": own, "at": range(len(own)), "n": n} for n, own in enumerate(documents)]
    options = {"max_len": room + 2, "stride": stride, "side": "left" if side else "right"}
    schema = t2a.Schema(
        ids=t2a.Text("ws", tokenizer=bert, overflow="window", **options),
        at=t2a.Number(dtype="int32", aligned_with="ids"),
        n=t2a.Number(dtype="int32"),
    )
    data, wanted = schema.encode(samples), []
    for n, words in enumerate(documents):
        for start, end in spans([len(WORDS[word]) for word in words], room, stride):
            ids = [id_ for word in words[start:end] for id_ in WORDS[word]]
            row = {"ids": [101, *ids[:room], 102], "at": list(range(start, end)), "n": n}
            wanted.append(row | {"window_source": n, "window_start": start})
    assert list(data) == wanted
    assert data.source_index.tolist() == data.column("n").tolist() == schema(samples).index.tolist()
    for rows in (data, t2a.pack(data, 20)):
        loader = t2a.DataLoader(rows, 3, device=False)
        found = loader.collect(lambda batch: batch["at"], like="at", unpack=True)
        assert [own.tolist() for own in found] == [list(own["at"]) for own in samples]


@given(st.lists(st.text("ab", max_size=15), min_size=1), st.booleans(), strides, st.booleans())
def test_results_for_tokens_join_without_their_special_tokens(texts, wrapped, stride, packed):
    specials = {"bos": "<s>", "eos": "</s>"} if wrapped else {}
    text = t2a.Text(tokenizer="bytes", max_len=5, overflow="window", stride=stride, **specials)
    schema = t2a.Schema(text=text)
    data = schema.encode([{"text": own} for own in texts])
    loader = t2a.DataLoader(t2a.pack(data, 12) if packed else data, 4, device=False)
    found = loader.collect(lambda batch: batch["text"], like="text", unpack=True)
    assert schema.decode("text", found, skip_specials=False, join=True) == texts
    assert data.stats()["text"].truncated == 0


def test_wnut_gives_one_tag_for_each_word(corpora, bert):
    posts = list(t2a.read(corpora / "wnut17" / "emerging.dev.conll"))
    schema = t2a.Schema(
        ids=t2a.Text("tokens", tokenizer=bert, max_len=32, overflow="window", stride=8),
        tags=t2a.Label(aligned_with="ids"),
    ).fit(posts)
    data, ids = schema.encode(posts), schema.special_ids("ids")
    assert len(data) > len(posts)
    assert {(row[0], row[-1]) for row in data.column("ids")} == {(ids["bos"], ids["eos"])}
    assert data.lengths("ids").max() == 32
    loader = t2a.DataLoader(data, 64, shuffle=True, bucket_by="ids", max_shapes=2)
    found = loader.collect(lambda batch: batch["tags"], like="tags", unpack=True)
    assert schema.decode("tags", found) == [post["tags"] for post in posts]
    with pytest.raises(ValueError, match=r"word by word.*aligned"):
        loader.collect(lambda batch: batch["ids"], like="ids", unpack=True)


@pytest.mark.slow
def test_workers_and_shards_number_the_samples_as_one_pass_does(tmp_path):
    lines = [f"{'w ' * (n % 9) * 20},{'x ' * (n % 5)}" for n in range(2400)]
    (tmp_path / "a.csv").write_text("\n".join(["text,title", *lines]))
    samples = t2a.read(tmp_path / "a.csv")
    schema = t2a.Schema(
        text=t2a.Text(vocab=["w"], max_len=50, overflow="window"),
        title=t2a.Text(vocab=["x"], max_len=3, overflow="skip"),
    )
    wanted = schema.encode(samples)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        copies = [schema.encode(samples, path, executor=pool) for path in (None, tmp_path / "d")]
    assert len(list(tmp_path.glob("d/shards/*"))) > 1
    copies[1][::-1].save(tmp_path / "e")
    for data in (wanted, *copies, t2a.Dataset.load(tmp_path / "e")[::-1]):
        assert np.array_equal(data.column("window_source"), wanted.source_index)
        assert np.array_equal(data.source_index, wanted.source_index)
    loader = t2a.DataLoader(copies[1], 512, device=False)
    found = loader.collect(lambda batch: batch["text"], like="text", unpack=True)
    read = [own["text"].count("w") if own["title"].count("x") < 4 else None for own in samples]
    assert [None if own is None else len(own) for own in found] == read


def test_other_fields_repeat_and_inner_axes_are_truncated():
    samples = [{"ws": ["abc", "d", "efg"], "title": "x y z"}]
    schema = t2a.Schema(
        chars=t2a.Text("ws", tokenizer="chars", flat=True, max_len=(2, 2), overflow="window"),
        title=t2a.Text(max_len=2),
    ).fit(samples)
    data = schema.encode(samples)
    assert schema.decode("chars", data.column("chars"), join=True) == [["ab", "d"], ["ef"]]
    assert schema.decode("title", data.column("title"), join=True) == ["x y"] * 2
    assert [data.stats()[name].truncated_tokens for name in ("chars", "title")] == [2, 1]
    loader = t2a.DataLoader(data, 1, device=False)
    assert loader.collect(lambda own: own.lengths("chars"), unpack=True)[0].tolist() == [3, 2]


WINDOW = {"max_len": 4, "overflow": "window", "vocab": ["a"]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": {"overflow": "window"}}, "needs a max_len"),
        ({"a": {"stride": 2}}, 'set overflow="window"'),
        ({"a": WINDOW | {"stride": 5}}, "at most 4"),
        ({"a": WINDOW | {"prompt": "b"}}, "part an answer from its prompt"),
        ({"a": WINDOW | {"max_len": 1, "eos": "a"}}, "max_len of at least 2"),
        ({"a": WINDOW, "b": WINDOW}, "not aligned"),
        ({"a": WINDOW, "window_start": {}}, "rename yours"),
        ({"a": WINDOW, "b": {"vocab": ["a"], "max_len": 2, "aligned_with": "a"}}, "would truncate"),
    ],
)
def test_what_cannot_be_windowed_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        t2a.Schema({name: t2a.Text(**own) for name, own in fields.items()})([{"a": "a", "b": "a"}])
