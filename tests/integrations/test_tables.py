"""Tables of pandas, Hugging Face and Arrow, wherever samples are taken."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import text2array_jax as t2a
from tests.integrations.support import assert_same_batch, assert_same_batches, assert_same_data

SAMPLES = [
    {**review, **tagged, "score": i / 4, "ids": [i] * (i % 4), "even": i % 2 == 0, "n": i}
    for i, (review, tagged) in enumerate(
        zip(t2a.synthetic("sentences", 40), t2a.synthetic("zipf", 40), strict=True)
    )
]


def hugging_face(samples):
    return datasets.Dataset.from_list(samples)


def arrow(samples):
    return pa.Table.from_pylist(samples)


TABLES = {
    "pandas": pd.DataFrame,
    "pandas with an index": lambda samples: pd.DataFrame(samples[::-1]).iloc[::-1],
    "pandas with categories": lambda samples: pd.DataFrame(samples).astype({"label": "category"}),
    "pandas with nullable types": lambda samples: pd.DataFrame(samples).convert_dtypes(),
    "pandas with arrays": lambda samples: arrow(samples).to_pandas(),
    "pandas on arrow": lambda samples: arrow(samples).to_pandas(types_mapper=pd.ArrowDtype),
    "datasets": hugging_face,
    "datasets with indices": lambda samples: hugging_face(samples[::-1]).select(range(40)[::-1]),
    "datasets as arrow": lambda samples: hugging_face(samples).with_format("arrow"),
    "datasets as pandas": lambda samples: hugging_face(samples).with_format("pandas"),
    "datasets as polars": lambda samples: hugging_face(samples).with_format("polars"),
    "polars with categories": lambda samples: pl.DataFrame(samples).cast({"label": pl.Categorical}),
    "arrow": arrow,
    "arrow batch": pa.RecordBatch.from_pylist,
}


@pytest.fixture(params=[*TABLES, "streamed datasets"], scope="module")
def table(request):
    if request.param in TABLES:
        return TABLES[request.param](SAMPLES)
    return hugging_face(SAMPLES).to_iterable_dataset()


def test_schema(table, tmp_path):
    declared = t2a.Schema(
        text=t2a.Text(lower=True),
        label=t2a.Label(),
        words=t2a.Text(),
        chars=t2a.Text(),
        tags=t2a.Label(aligned_with="words"),
        score=t2a.Number(),
        even=t2a.Label(),
    )
    schema, wanted = declared.fit(table), declared.fit(SAMPLES)
    assert schema.vocab == wanted.vocab
    assert schema.decode("even", [0, 1]) == [False, True]
    assert_same_data(schema.encode(table), wanted.encode(SAMPLES))
    assert_same_data(schema.encode(table, tmp_path), wanted.encode(SAMPLES))
    assert_same_batch(schema(table), wanted(SAMPLES))


def test_vocab_and_dataset(table):
    vocab = t2a.Vocab.from_samples(table)
    assert vocab == t2a.Vocab.from_samples(SAMPLES)
    assert_same_batch(t2a.collate(vocab.stoi(table)), t2a.collate(vocab.stoi(SAMPLES)))
    assert_same_data(*(t2a.Dataset.from_samples(source, vocab) for source in (table, SAMPLES)))
    grown = t2a.Vocab.from_samples(SAMPLES[:1])
    grown.extend(table)
    assert set(grown["words"]) == set(vocab["words"])


def words(sample):
    return len(sample["words"])


@pytest.mark.parametrize(
    "batches",
    [
        lambda samples: [t2a.Batch(samples)],
        lambda samples: t2a.BatchIterator(samples, 16),
        lambda samples: t2a.BatchIterator(t2a.ShuffleIterator(samples, words, seed=1), 16),
        lambda samples: t2a.BucketIterator(samples, lambda s: words(s) // 20, 16),
    ],
    ids=["Batch", "BatchIterator", "ShuffleIterator", "BucketIterator"],
)
def test_iterators(table, batches):
    assert_same_batches(*(map(t2a.collate, batches(source)) for source in (table, SAMPLES)))


def test_loader(table):
    options = {"shuffle": True, "bucket_by": "words", "max_shapes": 2}
    assert_same_batches(*(t2a.DataLoader(source, 8, **options) for source in (table, SAMPLES)))


@pytest.mark.parametrize("kind", TABLES)
def test_from_arrow(kind):
    assert_same_data(
        t2a.Dataset.from_arrow(TABLES[kind](SAMPLES)), t2a.Dataset.from_samples(SAMPLES)
    )


def test_a_hugging_face_dataset_of_numpy_arrays():
    table = hugging_face(SAMPLES).with_format("numpy")
    assert list(t2a.Dataset.from_samples(table)) == SAMPLES
    assert t2a.Vocab.from_samples(table) == t2a.Vocab.from_samples(SAMPLES)


@pytest.mark.parametrize("take", [t2a.Dataset.from_samples, t2a.Dataset.from_arrow])
def test_the_chosen_columns_and_the_transform_of_a_hugging_face_dataset_count(take):
    table = hugging_face(SAMPLES)
    assert take(table.with_format("numpy", columns=["ids"]))[2] == {"ids": [2, 2]}
    doubled = table.with_transform(lambda batch: {"ids": [ids * 2 for ids in batch["ids"]]})
    assert take(doubled)[2] == {"ids": [2, 2, 2, 2]}


@pytest.mark.parametrize("make", [pd.DataFrame, hugging_face, arrow])
def test_nested_records_are_reached(make):
    samples = [{"pair": {"en": "a b", "fr": "c"}}, {"pair": {"en": "b", "fr": "d"}}]
    schema = t2a.Schema(src=t2a.Text("pair.en")).fit(make(samples))
    assert list(schema.encode(make(samples))) == [{"src": [3, 2]}, {"src": [2]}]


@pytest.mark.parametrize(
    "make", [pd.DataFrame, lambda s: pd.DataFrame(s).convert_dtypes(), hugging_face, arrow]
)
@pytest.mark.parametrize(("field", "value"), [(t2a.Text(), "a"), (t2a.Label(), 1)])
def test_a_missing_value_names_its_sample(make, field, value):
    table = make([{"x": value}] * 30 + [{"x": None}])
    with pytest.raises(TypeError, match="field 'x' of sample 30 holds"):
        t2a.Schema(x=field).fit(table)


TAKERS = [t2a.Dataset.from_samples, t2a.Dataset.from_arrow]


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["b", "a"])])
@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table])
def test_categories_of_polars_give_their_values(kind, convert):
    columns = {"x": ["a", "b"], "xs": [["b", "a"], []]}
    frame = pl.DataFrame(columns, {"x": kind, "xs": pl.List(kind)})
    assert list(t2a.Dataset.from_arrow(convert(frame))) == frame.to_dicts()


@pytest.mark.parametrize("take", TAKERS)
@pytest.mark.parametrize("stack", [np.stack, list])
def test_a_transform_may_give_arrays_of_several_axes(take, stack):
    table = hugging_face([{"n": 1}, {"n": 2}]).with_transform(
        lambda batch: {"x": stack([np.full((2, 1), n) for n in batch["n"]])}
    )
    assert list(take(table)) == [{"x": [[1], [1]]}, {"x": [[2], [2]]}]


EVERY_TAKER = [
    *TAKERS,
    t2a.Schema(x=t2a.Label()).fit,
    t2a.Schema(x=t2a.Number()),
    t2a.Vocab.from_samples,
    t2a.Batch,
    lambda source: t2a.DataLoader(source, 1),
    lambda source: list(t2a.BatchIterator(source, 1)),
]


@pytest.mark.parametrize("take", EVERY_TAKER)
def test_several_splits_are_refused(take):
    with pytest.raises(TypeError, match=r"choose a split, as in dataset\['train'\]"):
        take(datasets.DatasetDict(train=hugging_face([{"x": 1}])))


@pytest.mark.parametrize("take", EVERY_TAKER)
def test_two_columns_of_one_name_are_refused(take):
    for table in pd.DataFrame([[1, 2]], columns=["x", "x"]), pa.table([[1], [2]], ["x", "x"]):
        with pytest.raises(ValueError, match="two columns give the field 'x'"):
            take(table)


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]"])
def test_na_is_none_and_leaves_integers_whole(dtype):
    frame = pd.DataFrame({"x": pd.array([2**53 + 1, None], dtype)})
    assert list(t2a.Batch(frame)) == [{"x": 2**53 + 1}, {"x": None}]
