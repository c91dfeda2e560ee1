"""Any nest of seeded iterators goes on from any item."""

import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

SAMPLES = [{"ws": ["w"] * (1 + n % 3), "n": n} for n in range(7)]
VOCAB = t2a.Vocab.from_samples(SAMPLES)
EPOCHS = 3


def number(item):
    return item["n"] if hasattr(item, "keys") else number(item[0])


def plain(item):
    return item["n"] if hasattr(item, "keys") else [plain(each) for each in item]


def layer(kind, **options):
    return st.fixed_dictionaries(options).map(lambda drawn: (kind, drawn))


seeds, sizes = st.integers(0, 3), st.integers(1, 3)
layers = st.one_of(
    layer(
        t2a.ShuffleIterator,
        seed=seeds,
        key=st.sampled_from([None, number]),
        buffer_size=st.none() | sizes,
    ),
    layer(t2a.BatchIterator, batch_size=sizes),
    layer(
        t2a.BucketIterator,
        key=st.just(lambda item: number(item) % 2),
        batch_size=sizes,
        seed=seeds,
        shuffle_bucket=st.booleans(),
        shuffle_batches=st.booleans(),
        drop_last=st.booleans(),
    ),
)


def nest(source, drawn):
    for kind, options in drawn:
        source = kind(source, **options)
    return source


def assert_resumes_anywhere(make):
    unbroken, epochs, states = make(), [], []
    for epoch in range(EPOCHS):
        epochs.append([])
        states.append((epoch, 0, unbroken.state_dict()))
        for item in unbroken:
            epochs[-1].append(plain(item))
            states.append((epoch, len(epochs[-1]), unbroken.state_dict()))
    for epoch, handed, state in states:
        for resumed in (make(), unbroken):
            resumed.load_state_dict(json.loads(json.dumps(state)))
            assert resumed.state_dict() | {"items": None} == state | {"items": None}
            rest = [list(map(plain, resumed)) for _ in range(epoch, EPOCHS)]
            assert rest == [epochs[epoch][handed:], *epochs[epoch + 1 :]]


@given(st.lists(layers, min_size=1, max_size=3), st.booleans())
def test_a_restored_nest_gives_the_rest_of_the_run(drawn, as_dataset):
    source = t2a.Dataset.from_samples(SAMPLES) if as_dataset and len(drawn) < 3 else SAMPLES
    assert_resumes_anywhere(lambda: nest(source, drawn))


def test_a_vocabulary_may_stand_between_iterators():
    assert_resumes_anywhere(
        lambda: t2a.BatchIterator(VOCAB.stoi(t2a.ShuffleIterator(SAMPLES, seed=1)), max_tokens=4)
    )


def test_a_stream_and_a_pickle_resume():
    def make():
        return t2a.BatchIterator(t2a.ShuffleIterator(iter(SAMPLES), seed=0, buffer_size=3), 2)

    first, second = make(), make()
    next(rest := iter(first))
    second.load_state_dict(first.state_dict())
    assert list(map(plain, pickle.loads(pickle.dumps(second)))) == list(map(plain, rest))


def test_a_loop_that_was_left_is_not_resumed_unasked():
    batches = t2a.BatchIterator(SAMPLES, 2)
    assert plain(next(iter(batches))) == plain(next(iter(batches))) == [0, 1]


def test_an_order_that_cannot_be_repeated_has_no_state():
    with pytest.raises(ValueError, match=r"ShuffleIterator draws from an rng.*seed="):
        t2a.BatchIterator(t2a.ShuffleIterator(SAMPLES), 2).state_dict()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (t2a.ShuffleIterator(SAMPLES, seed=1).state_dict(), "other data or settings"),
        (t2a.ShuffleIterator(SAMPLES[1:], seed=0).state_dict(), "items was 6 and is 7"),
        (t2a.ShuffleIterator(SAMPLES, seed=0).state_dict() | {"epochs": []}, "damaged"),
        ({"epoch": 1}, "no iterator's state"),
    ],
)
def test_another_state_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        t2a.ShuffleIterator(SAMPLES, seed=0).load_state_dict(state)
