import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import strategies


@given(strategies.samples(strategies.ids) | strategies.samples(st.text(max_size=3)), st.slices(40))
def test_a_dataset_is_the_sequence_of_its_samples(samples, part):
    samples *= 5
    data = t2a.Dataset.from_samples(iter(samples))
    assert list(data) == list(pickle.loads(pickle.dumps(data))) == samples
    assert list(data[part][::-1]) == samples[part][::-1]
    assert [data[-1], data[np.int64(0)]] == list(data[[-1, 0]]) == [samples[-1], samples[0]]


def test_types_and_depths_that_show_late():
    samples = [{"a": [], "b": 1}] * 100 + [{"a": [["x"]], "b": 0.5}]
    assert list(t2a.Dataset.from_samples(samples)) == samples
    with pytest.raises(TypeError, match="field 'a' mixes strings and numbers"):
        t2a.Dataset.from_samples([{"a": 1}] * 16 + [{"a": "x"}])
    with pytest.raises(ValueError, match=r"field 'a' has inconsistent nesting.*sample 16"):
        t2a.Dataset.from_samples([{"a": 1}] * 16 + [{"a": [1]}])


def test_ids_are_int32():
    samples = [(["a", "b"], 1)]
    vocab = {"ws": t2a.StringStore("ba")}
    batch = t2a.collate(t2a.Dataset.from_samples(samples, vocab, names=("ws", "y")))
    assert (batch["ws"].tolist(), batch["ws"].dtype, batch["y"].dtype) == (
        [[1, 0]],
        np.int32,
        np.int64,
    )


def test_from_arrays():
    dense = np.arange(12, dtype=np.int16).reshape(2, 3, 2)
    data = t2a.Dataset.from_arrays({"x": dense}, y=["a", "b"])
    wanted = dense.copy()
    dense[:] = 0
    data[0]["x"].clear()
    np.testing.assert_array_equal(t2a.collate(data)["x"], wanted, strict=True)
    with pytest.raises(ValueError, match="same number of samples"):
        t2a.Dataset.from_arrays(x=[1], y=[1, 2])


def test_bad_indices():
    data = t2a.Dataset.from_arrays(x=[1, 2])
    for index in (2, -3, [0, 2]):
        with pytest.raises(IndexError, match="out of range"):
            data[index]
    for index in ("x", 1.0, [True]):
        with pytest.raises(TypeError, match="index a Dataset"):
            data[index]


def test_split():
    data = t2a.Dataset.from_arrays(x=np.arange(50))
    most, rest = ([s["x"] for s in part] for part in data.split(0.8, seed=1))
    assert (len(most), sorted(most + rest)) == (40, list(range(50)))
    assert (
        rest == [s["x"] for s in data.split(0.8, seed=1)[1]] != [s["x"] for s in data.split(0.8)[1]]
    )


def test_stats():
    schema = t2a.Schema(x=t2a.Text(eos="</s>", max_len=4)).fit([{"x": "a b"}])
    data = schema.encode([{"x": "a a a a a"}, {"x": "b z"}, {"x": ""}])
    stats = data.stats()["x"]
    assert stats.lengths == {
        "min": 1,
        "mean": 8 / 3,
        "p50": 3,
        "p90": 4,
        "p95": 4,
        "p99": 4,
        "max": 4,
    }
    assert (stats.tokens, stats.distinct, stats.most_common[0]) == (5, 3, ("a", 3))
    assert (stats.vocab_size, stats.coverage, stats.unknown_rate) == (5, 0.8, 0.2)
    assert (stats.truncated, stats.truncated_tokens) == (1, 2)
    assert data[1:].stats()["x"].truncated == 0


def test_stats_escape_the_data():
    stats = t2a.Dataset.from_arrays(x=[["<script>", "\x1b[2J"]]).stats()
    assert "\x1b" not in str(stats)
    assert "&lt;script&gt;" in stats._repr_html_()
