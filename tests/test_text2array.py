"""The same programs, run on text2array 0.2.1 and on this package, give the same results."""

import collections.abc as abc
import copy
import pickle
import random

import numpy as np
import pytest
import text2array
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

import text2array_jax as t2a
from tests import strategies

options = st.fixed_dictionaries(
    {},
    optional={
        "min_count": st.integers(0, 3),
        "max_size": st.none() | st.integers(0, 4),
        "pad": st.sampled_from([None, "a", "P"]),
        "unk": st.sampled_from(["b", "U", "P"]),
    },
)


def agree(program, raises=()):
    """Run `program` on both libraries. Errors must have one type, and begin alike.

    Only an error that it `raises` on purpose counts, so a broken program does not pass.
    """
    try:
        wanted = program(text2array)
    except raises as error:
        wanted = error
    if not isinstance(wanted, Exception):
        assert program(t2a) == wanted
        return "returned"
    with pytest.raises(type(wanted)) as caught:
        program(t2a)
    assert str(caught.value.args[0]).startswith(str(wanted.args[0]))
    return "raised"


def test_a_program_that_is_broken_in_both_libraries_fails():
    with pytest.raises(AttributeError):
        agree(lambda lib: lib.Vocab.from_smaples([]))


def vocab_of(lib, samples, options=None):
    return lib.Vocab.from_samples(samples, options, tqdm(disable=True))


def plain(arrays):
    return [(name, array.dtype, array.tolist()) for name, array in arrays.items()]


@given(strategies.samples(strategies.tokens, max_depth=4, min_length=1), options, st.integers(1, 4))
def test_vocabularies_ids_and_arrays(samples, options, batch_size):
    def program(lib):
        vocab = vocab_of(lib, samples[: len(samples) // 2 + 1], {"f0": options})
        ids = list(vocab.stoi(samples))
        arrays = [plain(b.to_array()) for b in lib.BatchIterator(ids, batch_size)]
        return repr(vocab), ids, list(vocab.itos(ids)), arrays

    agree(program)


@given(strategies.numbers.flatmap(lambda n: strategies.samples(n, 4, 1)), st.integers(-3, 3))
def test_numbers(samples, fill):
    agree(lambda lib: plain(lib.Batch(samples).to_array(fill)))
    agree(lambda lib: plain(lib.Batch(samples).to_array(pad_with={"f0": fill})))


@given(st.lists(st.integers(0, 9), min_size=2, max_size=30), st.sampled_from([0, 0.3, 1.0]))
def test_orders_and_calls_on_the_rng(lengths, scale):
    samples = [{"n": n, "i": i} for i, n in enumerate([*lengths, 10])]

    def program(lib):
        rng = random.Random(7)
        iterators = [
            lib.ShuffleIterator(samples, rng=rng),
            lib.ShuffleIterator(samples, lambda s: s["n"], scale, rng),
            lib.BatchIterator(lib.ShuffleIterator(samples, rng=rng), 4),
            lib.BucketIterator(samples, lambda s: s["n"] // 3, 2, True, rng),
            lib.BucketIterator(
                samples, lambda s: s["n"] % 2, 3, False, rng, True, lambda s: s["n"]
            ),
            lib.ShuffleIterator(lib.BucketIterator(samples, lambda s: s["n"] // 3, 2), rng=rng),
        ]
        epochs = [(len(it), repr(list(it))) for _ in range(3) for it in iterators]
        first = [
            lib.ShuffleIterator(lib.BatchIterator(iterators[0], 3), rng=rng),
            lib.BucketIterator(iterators[1], lambda s: s["n"] // 3, 2, True, rng),
        ]
        return epochs, [repr(list(it)) for it in first], rng.getstate()

    agree(program)


letters = st.lists(st.sampled_from("abcde"), max_size=5)


@given(letters, letters, st.sampled_from([None, "a", "z"]))
@pytest.mark.parametrize(
    "operation",
    [
        "s.add('c'), s.append('q'), s.update(t), s.update([])",
        "s.index('b')",
        "s.index(t), s.get_loc('a'), s.items, s.map",
        "s.discard('b'), s.count('a'), 'a' in s, list(reversed(s))",
        "s.pop()",
        "s.remove('c')",
        "s.clear()",
        "s[0], s[-1], list(s[1:]), s[[0, 0]]",
        "[list(x) for x in (s | o, s & o, s - o, s ^ o, s.copy(), s[:])]",
        "[list(x) for x in (s.union(t, 'x'), s.intersection(t), s.difference(t, 'a'))]",
        "list(s.symmetric_difference(t)), s.isdisjoint(t), s <= o, s > o",
        "s.issubset(o), s.issuperset(o), s == o, s != o, s == list(s)",
        "s.difference_update(t), o.intersection_update(s)",
        "s.symmetric_difference_update(o)",
        "s.update(5)",
        "pickle.loads(pickle.dumps(s)) == s, copy.deepcopy(s) == s",
    ],
)
def test_string_store(operation, initial, t, default):
    def program(lib):
        s, o = lib.StringStore(initial, default), lib.StringStore(t)
        return eval(operation, {"s": s, "o": o, "t": t, **globals()}), repr(s), repr(o)

    may_fail = operation.startswith(("s.index", "s.pop", "s.remove", "s[0]", "s.update(5)"))
    agree(program, (LookupError, ValueError) if may_fail else ())


@pytest.mark.parametrize(
    ("program", "error"),
    [
        (lambda lib: lib.Vocab()["ws"], KeyError),
        (lambda lib: lib.BatchIterator([], 0), ValueError),
        (lambda lib: lib.ShuffleIterator([], scale=-1), ValueError),
        (lambda lib: len(lib.BatchIterator(iter([]))), TypeError),
        (lambda lib: lib.Batch([{"a": 1}, {"b": 1}]).to_array(), KeyError),
        (lambda lib: lib.Batch([{"a": [[1]]}, {"a": [1]}]).to_array(), ValueError),
        (
            lambda lib: list(vocab_of(lib, [{"w": "a"}], {"w": {"unk": None}}).stoi([{"w": "b"}])),
            ValueError,
        ),
    ],
)
def test_errors(program, error):
    assert agree(program, error) == "raised"


@pytest.mark.parametrize(
    "program",
    [
        lambda lib: lib.Batch().to_array(),
        lambda lib: repr(lib.Batch([{"a": "x", "b": True, "c": (1.5, 2)}]).to_array()),
        lambda lib: plain(lib.Batch([{"a": b"hi", "b": range(2)}]).to_array()),
        lambda lib: repr(
            vocab_of(lib, [{"w": ["a", ["b"]], "m": {"k": 1}}, {"w": None, "t": "c"}])
        ),
        lambda lib: repr(vocab_of(lib, [{"w": [], "n": [1, "a"]}, {"w": "a"}, {"w": 5}])),
        lambda lib: list(vocab_of(lib, [{"w": "a"}]).stoi([{"w": [["a"], "bc", 4, ("a",)]}])),
        lambda lib: list(lib.Vocab({"w": ["x", "y"]}).stoi([{"w": ["y"]}])),
        lambda lib: repr((lib.Batch([{"a": 1}]) + [{"a": 2}])[1:]),  # noqa: RUF005
        lambda lib: repr(pickle.loads(pickle.dumps(copy.copy(lib.Batch([{"a": 1}]))))),
        lambda lib: (lib.BatchIterator([], 3).batch_size, lib.BucketIterator([], len).batch_size),
        lambda lib: (lib.Vocab.PAD_TOKEN, lib.Vocab.UNK_TOKEN),
    ],
)
def test_programs(program):
    agree(program)


@pytest.mark.parametrize("name", sorted(set(text2array.__all__) - {"Sample"}))
def test_abstract_base_classes(name):
    for base in (abc.MutableSet, abc.MutableSequence, abc.MutableMapping, abc.Sequence, abc.Sized):
        agree(lambda lib: issubclass(getattr(lib, name), base))  # noqa: B023


def test_sorting_and_shuffling_together_warns():
    def program(lib):
        with pytest.warns(UserWarning, match="sort_bucket") as seen:
            it = lib.BucketIterator(range(9), bool, 2, True, random.Random(1), True, lambda n: -n)
        return str(seen[0].message), repr(list(it))

    agree(program)


def test_a_whole_program(ewt):
    samples = [
        {"ws": s["form"], "cs": [list(w) for w in s["form"]], "n": len(s["id"])} for s in ewt
    ]

    def program(lib):
        bar = tqdm(disable=True)
        vocab = lib.Vocab.from_samples(samples[:300], {"ws": {"min_count": 2}}, pbar=bar)
        vocab.extend(samples[300:310], ["ws"])
        vocab = pickle.loads(pickle.dumps(vocab))
        ids = list(vocab.stoi(samples[:600]))
        shuffled = lib.ShuffleIterator(ids, key=lambda s: s["n"], rng=random.Random(0))
        batches = lib.BatchIterator(shuffled, batch_size=32)
        return [
            np.asarray(a).tobytes()
            for _ in range(2)
            for b in batches
            for a in b.to_array().values()
        ]

    agree(program)


def test_an_old_vocabulary_keeps_its_ids(tmp_path):
    old = vocab_of(text2array, [{"ws": ["b", "a", "a"]}])
    t2a.Vocab(old).save(tmp_path / "vocab.json")
    new = t2a.Vocab.load(tmp_path / "vocab.json")
    assert type(new["ws"]) is t2a.StringStore
    assert repr(new) == repr(old)
