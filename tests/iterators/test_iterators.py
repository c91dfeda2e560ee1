import itertools
import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import reference, strategies

SAMPLES = [{"i": i, "ws": [1] * (1 + i % 5)} for i in range(40)]


def length(sample):
    return len(sample["ws"])


def members(batches):
    return {frozenset(sample["i"] for sample in batch) for batch in batches}


PIPELINES = [
    lambda s: t2a.BatchIterator(s, 3),
    lambda s: t2a.BatchIterator(s, max_tokens=20),
    lambda s: t2a.BatchIterator(t2a.ShuffleIterator(s, seed=1), 4),
    lambda s: t2a.BatchIterator(t2a.ShuffleIterator(s, length, rng=random.Random(1)), 4),
    lambda s: t2a.BatchIterator(t2a.ShuffleIterator(s, seed=1, buffer_size=5), 4),
    lambda s: t2a.BatchIterator(t2a.ShuffleIterator(s, length, seed=1, buffer_size=5), 4),
    lambda s: t2a.BucketIterator(s, length, 2, True, seed=1, shuffle_batches=True),
    lambda s: t2a.BucketIterator(t2a.ShuffleIterator(s, seed=1), length, max_tokens=20),
    lambda s: t2a.BucketIterator(s, lambda s: 0, 3, sort_bucket=True, sort_bucket_by=length),
    lambda s: t2a.ShuffleIterator(t2a.BatchIterator(t2a.ShuffleIterator(s, seed=1), 4), seed=2),
]


@pytest.mark.parametrize("pipeline", PIPELINES)
@given(samples=strategies.sentences(min_size=1, max_size=15))
def test_each_epoch_holds_each_sample_once_and_a_dataset_gives_the_same(pipeline, samples):
    plain, columnar = pipeline(samples), pipeline(t2a.Dataset.from_samples(samples))
    for _ in range(2):
        batches = [list(batch) for batch in plain]
        assert sorted(s["label"] for batch in batches for s in batch) == list(range(len(samples)))
        for batch, wanted in zip(columnar, batches, strict=True):
            arrays = batch.to_array()
            assert arrays.index.tolist() == [sample["label"] for sample in wanted]
            assert reference.unpad(arrays, "cs") == [sample["cs"] for sample in wanted]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_dataset_is_batched_without_dicts(pipeline, monkeypatch):
    data = t2a.Dataset.from_samples(SAMPLES)
    monkeypatch.delattr(type(data[0]), "__init__")  # making a sample now fails
    assert sum(len(batch.to_array()["i"]) for batch in pipeline(data)) == len(SAMPLES)
    with pytest.raises(TypeError):
        data[0]


def test_edits_show_in_to_array():
    data = t2a.Dataset.from_samples(SAMPLES)
    batch = next(iter(t2a.BatchIterator(data[5:], 3)))
    batch[0]["ws"].append(9)
    batch[1]["i"] = 0.5
    batch[2] = {"i": 3, "ws": []}
    arrays = batch.to_array()
    assert reference.unpad(arrays, "ws") == [[1, 9], [1, 1], []]
    assert arrays["i"].tolist() == [5, 0.5, 3]
    assert data[5] == SAMPLES[5]
    batch = list(t2a.BatchIterator(data, 3))[1]
    batch[0] = dict(batch[0])
    assert batch.to_array().index.tolist() == [3, 4, 5]


def test_a_lazy_view_gives_two_full_epochs():
    samples = [{"ws": ["a"]}] * 5
    batches = t2a.BatchIterator(t2a.Vocab.from_samples(samples).stoi(samples), 2)
    assert [[len(b) for b in batches] for _ in range(2)] == [[2, 2, 1]] * 2


@pytest.mark.parametrize(
    "wrap",
    [
        iter,
        lambda s: t2a.Vocab().stoi(iter(s)),
        lambda s: t2a.ShuffleIterator(iter(s), buffer_size=3),
    ],
)
def test_a_used_up_generator_is_an_error(wrap):
    batches = t2a.BatchIterator(wrap(SAMPLES), 8)
    assert len(list(batches)) == 5
    with pytest.raises(RuntimeError, match="used up"):
        list(batches)


def test_a_generator_left_halfway_goes_on():
    batches = t2a.BatchIterator((sample for sample in SAMPLES), 8)
    next(iter(batches))
    assert len(list(batches)) == 4


def test_shuffling_iterators_keep_a_copy():
    source = list(SAMPLES)
    iterators = [
        t2a.ShuffleIterator(source, seed=0),
        t2a.ShuffleIterator(iter(SAMPLES), length),
        t2a.BucketIterator(iter(SAMPLES), length),
    ]
    assert [len(list(it)) for it in iterators] == [40] * 3
    source.clear()
    assert [len(list(it)) for it in iterators] == [40] * 3


@pytest.mark.parametrize(
    "pipeline",
    [
        PIPELINES[-1],
        lambda s: t2a.BucketIterator(t2a.ShuffleIterator(s, seed=0), length, 4),
        lambda s: t2a.BucketIterator(t2a.Vocab().stoi(t2a.ShuffleIterator(s, seed=0)), length, 4),
    ],
)
def test_members_change_each_epoch(pipeline):
    batches = pipeline(SAMPLES)
    for a, b in itertools.combinations([members(batches) for _ in range(3)], 2):
        assert a != b


def test_keyed_shuffles_at_the_edges():
    assert list(t2a.ShuffleIterator([], abs)) == []
    assert list(t2a.ShuffleIterator([4], abs)) == [4]
    assert list(t2a.ShuffleIterator(range(20), lambda _: 1, seed=0)) != list(range(20))
    assert list(t2a.ShuffleIterator([3, 1, 2], np.int32, 0)) == [1, 2, 3]


def test_a_seed_and_an_epoch_decide_the_order():
    first = t2a.ShuffleIterator(range(8), seed=3)
    epochs = [list(first) for _ in range(3)]
    second = t2a.ShuffleIterator(range(8), seed=3)
    second.epoch = 2
    assert list(second) == epochs[2] != epochs[1]
    assert list(pickle.loads(pickle.dumps(first))) == list(first)


def test_any_rng_and_any_source():
    class Reverser:
        shuffle = staticmethod(list.reverse)

    class Indexed:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return index

    assert list(t2a.ShuffleIterator(Indexed(), rng=Reverser())) == [2, 1, 0]
    assert [list(b) for b in t2a.BatchIterator(Indexed(), 2)] == [[0, 1], [2]]


def test_a_buffer_shuffles_an_endless_stream():
    start = list(
        itertools.islice(t2a.ShuffleIterator(itertools.count(), seed=0, buffer_size=10), 50)
    )
    assert start != sorted(start)
    assert len(set(start)) == 50
    assert max(start) < 60


@given(st.integers(5, 30), st.none() | st.integers(1, 5))
def test_token_budgets(max_tokens, size):
    batches = t2a.BatchIterator(SAMPLES, size, max_tokens=max_tokens)
    assert len(batches) == len(list(batches))
    for batch, following in itertools.pairwise(batches):
        assert batch.to_array()["ws"].size <= max_tokens
        grown = t2a.collate([*batch, following[0]])["ws"]
        assert grown.size > max_tokens or len(batch) == size


def test_drop_last():
    for batches in (
        t2a.BatchIterator(SAMPLES, 3, drop_last=True),
        t2a.BucketIterator(SAMPLES, length, 3, drop_last=True),
    ):
        assert [len(batch) for batch in batches] == [3] * len(batches)


@pytest.mark.parametrize("shuffle_bucket", [True, False])
def test_a_bucket_smaller_than_a_batch_is_still_trained_on(shuffle_bucket):
    samples = [*SAMPLES, {"i": 40, "ws": [1] * 9}]
    source = samples if shuffle_bucket else t2a.ShuffleIterator(samples, seed=0)
    order = {"sort_bucket": not shuffle_bucket, "sort_bucket_by": length}
    batches = t2a.BucketIterator(source, length, 4, shuffle_bucket, seed=0, drop_last=True, **order)
    assert set().union(*(m for _ in range(6) for m in members(batches))) == set(range(41))


def test_setting_the_epoch_resumes_nested_iterators():
    def make(epoch):
        inner = t2a.ShuffleIterator(SAMPLES, seed=0)
        outer = t2a.BucketIterator(inner, length, 4, shuffle_batches=True, seed=0)
        if epoch:
            inner.epoch = outer.epoch = epoch
        return outer

    unbroken = make(0)
    assert [list(unbroken) for _ in range(3)][2] == list(make(2))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: t2a.BatchIterator([], 0), "greater than 0"),
        (lambda: t2a.BatchIterator([], 2.5), "must be an integer"),
        (lambda: t2a.BucketIterator([], len, 0), "greater than 0"),
        (lambda: t2a.BucketIterator([], len, 2.5), "must be an integer"),
        (lambda: t2a.BucketIterator([], len, sort_bucket=True), "sort_bucket_by"),
        (lambda: t2a.ShuffleIterator([], rng=random.Random(), seed=0), "not both"),
        (lambda: list(t2a.BatchIterator(SAMPLES, max_tokens=2)), "sample 2 has length 3"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
