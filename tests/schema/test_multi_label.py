"""MultiLabel on every path that a field takes."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

SAMPLES = [
    {"text": "green tea is hot", "topics": ["tea", "heat"]},
    {"text": "nothing", "topics": []},
    {"text": "iced tea", "topics": ["tea", "ice", "tea"]},
]
FLAGS = [[True, False, True], [False, False, False], [False, True, True]]
TOPICS = [["heat", "tea"], [], ["ice", "tea"]]


def fitted(**options):
    return t2a.Schema(text=t2a.Text(), topics=t2a.MultiLabel(**options)).fit(SAMPLES)


def flags(data):
    return [np.asarray(sample["topics"]).tolist() for sample in data]


@given(st.lists(st.lists(st.integers(0, 12), max_size=5), min_size=1), st.booleans())
def test_a_class_is_true_where_the_sample_has_it(lists, as_text):
    samples = [{"y": ", ".join(map(str, labels)) if as_text else labels} for labels in lists]
    schema = t2a.Schema(y=t2a.MultiLabel(sep="," if as_text else None)).fit(samples)
    classes = sorted({label for labels in lists for label in labels})
    array = schema(samples, device=False)["y"]
    assert array.dtype == bool
    assert array.tolist() == [[each in labels for each in classes] for labels in lists]
    restore = str if as_text else int
    assert schema.decode("y", array) == [[*map(restore, sorted(set(own)))] for own in lists]


@pytest.mark.parametrize("value", ["tea", ("tea",), {"tea"}, np.array(["tea"]), [" tea "]])
def test_one_label_in_any_container(value):
    assert fitted()([{"text": "a", "topics": value}])["topics"].tolist() == [[False, False, True]]


def test_given_classes_keep_their_order():
    schema = fitted(classes=["tea", "milk", "ice", "heat"])
    assert schema.size("topics") == 4
    assert schema(SAMPLES)["topics"][0].tolist() == [True, False, False, True]


def test_a_saved_or_pickled_schema_gives_the_same(tmp_path):
    samples = [{"labels": "b|a"}, {"labels": ""}, {"labels": "c|"}]
    schema = t2a.Schema(y=t2a.MultiLabel("labels", sep="|")).fit(samples)
    schema.save(tmp_path / "schema.json")
    for copy in (t2a.Schema.load(tmp_path / "schema.json"), pickle.loads(pickle.dumps(schema))):
        assert copy.decode("y", copy(samples)["y"]) == [["a", "b"], [], ["c"]]


@pytest.mark.slow
def test_processes_fit_and_encode_as_one_does(tmp_path):
    samples = SAMPLES * 2000
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        schema = t2a.Schema(topics=t2a.MultiLabel()).fit(samples, executor=pool)
        data = schema.encode(samples, tmp_path / "data", executor=pool)
    assert flags(data) == FLAGS * 2000


def test_stored_and_exported_datasets_keep_the_flags_and_their_stats(tmp_path):
    data = fitted().encode(SAMPLES)
    data.save(tmp_path / "data")
    for copy in (
        data,
        t2a.Dataset.load(tmp_path / "data"),
        t2a.Dataset.from_arrow(data.to_arrow()),
    ):
        assert flags(copy) == FLAGS
        assert copy.stats()["topics"] == data.stats()["topics"]
    assert data.stats()["topics"].most_common == [("tea", 2), ("heat", 1), ("ice", 1)]


def test_a_table_gives_what_its_samples_give():
    assert flags(fitted().encode(pd.DataFrame(SAMPLES))) == FLAGS


def test_loaders_keep_one_column_for_each_class():
    schema = fitted()
    loader = t2a.DataLoader(schema.encode(SAMPLES), 2, pad_last=True, bucket_by="text")
    assert {shape["topics"] for shape in loader.shapes} == {(2, 3)}
    predicted = loader.collect(jax.jit(lambda batch: batch["topics"]))
    assert schema.decode("topics", predicted) == TOPICS
    assert schema([], rows=2)["topics"].tolist() == [[False] * 3] * 2


def test_packed_rows_and_windows_keep_each_samples_flags():
    data = fitted().encode(SAMPLES)
    [row] = t2a.pack(data, 8)
    assert sorted(np.asarray(row["topics"]).tolist()) == sorted(FLAGS)
    assert flags(t2a.windows(data, 3)) == [FLAGS[0], *FLAGS]


def test_serving_needs_no_labels():
    assert list(fitted()([{"text": "tea"}])) == ["text"]


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (["tea", "soup"], ValueError, "'soup'.*'topics'.*sample 1.*classes="),
        (None, TypeError, "'topics' of sample 1 holds None"),
        ([["tea"]], ValueError, "'topics'.*sample 1"),
    ],
)
def test_a_bad_value_is_refused_with_its_sample(value, error, message):
    with pytest.raises(error, match=message):
        fitted().encode([SAMPLES[0], {"text": "a", "topics": value}])


@pytest.mark.parametrize("value", [[0.2, 0.9, 0.1], [0, 2, 1], [True, False], True])
def test_decode_takes_a_bool_for_each_class(value):
    with pytest.raises(TypeError, match=r"each of its 3 classes.*threshold"):
        fitted().decode("topics", value)


def test_no_field_can_follow_its_classes():
    with pytest.raises(ValueError, match="topics"):
        t2a.Schema(topics=t2a.MultiLabel(), tags=t2a.Label(aligned_with="topics"))
