import collections.abc as abc
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import strategies

SAMPLES = [{"ws": ["b", "a", "a"], "y": "pos"}, {"ws": ["c"], "y": "neg"}]


@pytest.mark.parametrize(
    "value", [[[], ["a"]], np.array(["a"]), np.array([["a"]], object), (np.str_("a"),)]
)
def test_any_nesting_and_arrays_are_counted(value):
    vocab = t2a.Vocab.from_samples([{"ws": value}])
    assert list(vocab["ws"]) == ["<pad>", "<unk>", "a"]
    assert 2 in t2a.collate(vocab.stoi([{"ws": value}]))["ws"]


@pytest.mark.parametrize("fields", [None, "ws", ["ws"], iter(["ws"])])
def test_extend(fields):
    vocab = t2a.Vocab({"ws": t2a.StringStore("a")})
    vocab.extend([{"ws": [["b"], [], ["c", "a"]]}, {"ws": "dd"}], fields)
    assert list(vocab["ws"]) == ["a", "b", "c", "dd"]


def test_wrong_options():
    with pytest.raises(ValueError, match=r"'min_freq'.*min_count"):
        t2a.Vocab.from_samples(SAMPLES, {"ws": {"min_freq": 2}})
    with pytest.warns(UserWarning, match="'wz'.*did you mean 'ws'"):
        t2a.Vocab.from_samples(SAMPLES, {"wz": {"min_count": 2}})


def test_bad_values_name_field_and_sample():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(TypeError, match="field 'ws' of sample 1"):
        t2a.Vocab.from_samples([{"ws": ["a"]}, {"ws": ["a", 1]}])
    with pytest.raises(ValueError, match="field 'ws' of sample 1 has nesting"):
        t2a.Vocab.from_samples([{"ws": ["a"]}, {"ws": cycle}])
    with pytest.raises(ValueError, match="field 'ws' of sample 0 has nesting"):
        list(t2a.Vocab.from_samples(SAMPLES).stoi([{"ws": cycle}]))


def test_special_tokens_counts_and_coverage():
    options = {"specials": ["<m>"], "eos": "</s>", "bos": "<s>", "max_size": 1}
    vocab = t2a.Vocab.from_samples(iter(SAMPLES), {"ws": options})
    assert list(vocab["ws"]) == ["<pad>", "<unk>", "<s>", "</s>", "<m>", "a"]
    assert vocab["ws"].counts == {"a": 2, "b": 1, "c": 1}
    assert vocab.coverage(SAMPLES) == {"ws": 0.5, "y": 1.0}


def test_an_unseen_token_with_no_unknown():
    vocab = t2a.Vocab.from_samples(SAMPLES, {"ws": {"unk": None}})
    samples = [{"ws": ["a"]}, {"ws": ["zz"]}]
    for encode in (
        lambda: list(vocab.stoi(samples)),
        lambda: t2a.Dataset.from_samples(samples, vocab),
    ):
        with pytest.raises(ValueError, match=r"cannot find 'zz'.*field 'ws' \(sample 1\)"):
            encode()


def test_itos():
    vocab = t2a.Vocab.from_samples(SAMPLES)
    for xp in (np, jnp):
        assert next(vocab.itos([{"ws": xp.array([[2, 3]]), "y": xp.array(1)}])) == {
            "ws": [["a", "b"]],
            "y": "pos",
        }
    with pytest.raises(IndexError, match="id -1 in field 'ws'"):
        list(vocab.itos([{"ws": [-1]}]))


@pytest.mark.parametrize(
    "derive", [lambda s: s.copy(), lambda s: s[:1], lambda s: s | {"c"}, lambda s: s.union("c")]
)
def test_derived_stores_keep_the_default(derive):
    assert derive(t2a.StringStore("ab", default="a")).index("z") == 0


def test_the_default_may_come_later():
    store = t2a.StringStore("a", default="?")
    store.add("?")
    assert store.index("z") == 1


def test_views_can_do_what_their_source_can():
    vocab = t2a.Vocab.from_samples(SAMPLES)
    view = vocab.stoi(SAMPLES)
    first, second = view
    assert (len(view), view[-1], list(view[:1])) == (2, second, [first])
    assert next(view) == first
    assert list(view) == [second]
    assert list(pickle.loads(pickle.dumps(view))) == list(view) == [first, second]
    assert not isinstance(vocab.stoi(iter(SAMPLES)), abc.Sized)


@given(strategies.samples(st.sampled_from(["", " ", "p\nq", "\0", "\ud800"]) | st.text()))
def test_save_load_and_pickle(tmp_path_factory, samples):
    path = tmp_path_factory.mktemp("vocab") / "vocab.json"
    vocab = t2a.Vocab.from_samples(samples)
    vocab.save(path)
    for back in (t2a.Vocab.load(path), pickle.loads(pickle.dumps(vocab))):
        assert back == vocab
        assert [vars(store) for store in back.values()] == [vars(store) for store in vocab.values()]
