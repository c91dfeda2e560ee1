"""Arrow tables as Datasets, and back."""

import datetime
import itertools

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.integrations.support import assert_same_data

LEAVES = {
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], st.text(max_size=3)),
    pa.dictionary(pa.int8(), pa.string()): st.sampled_from(["a", "é", ""]),
}


@st.composite
def tables(draw):
    """Columns of any kind of list, each chunked in its own way, with a slice taken."""
    size, columns = draw(st.integers(0, 7)), {}
    for name in "ab":
        kind, value = draw(st.sampled_from(list(LEAVES.items())))
        for _ in range(draw(st.integers(0, 3))):
            wrap = draw(st.sampled_from([pa.list_, pa.large_list, pa.list_view, None]))
            if wrap is None:
                kind, value = pa.list_(kind, 2), st.lists(value, min_size=2, max_size=2)
            else:
                kind, value = wrap(kind), st.lists(value, max_size=3)
        array = pa.array(draw(st.lists(value, min_size=size, max_size=size)), kind)
        cuts = sorted(draw(st.lists(st.integers(0, size), max_size=3)))
        chunks = [array[a:b] for a, b in itertools.pairwise([0, *cuts, size])]
        columns[name] = pa.chunked_array(chunks, kind)
    return pa.table(columns).slice(draw(st.integers(0, min(size, 2))), draw(st.integers(0, 7)))


@given(tables())
def test_a_table_gives_its_rows_and_comes_back(table):
    data, rows = t2a.Dataset.from_arrow(table), table.to_pylist()
    assert list(data) == rows
    assert list(data[::-1]) == rows[::-1]
    back = data.to_arrow()
    back.validate(full=True)
    assert back.to_pylist() == rows
    assert list(t2a.Dataset.from_arrow(back)) == rows


def test_a_record_batch_and_a_stream_are_tables_too():
    table = pa.table({"ids": [[1], [2, 3]]})
    for source in (table.to_batches()[0], table.to_reader()):
        assert list(t2a.Dataset.from_arrow(source)) == table.to_pylist()


def test_a_table_with_no_chunks_keeps_its_depth_and_dtype():
    table = pa.Table.from_batches([], pa.schema({"ids": pa.large_list(pa.large_list(pa.int16()))}))
    assert t2a.Dataset.from_arrow(table).to_arrow().schema.types == table.schema.types


def test_structs_get_dotted_names():
    rows = [
        {"s": {"n": i, "in": {"w": "x"}}, "spans": [{"a": i, "b": [0.5]}] * i} for i in range(3)
    ]
    assert list(t2a.Dataset.from_arrow(pa.Table.from_pylist(rows).slice(2))) == [
        {"s.n": 2, "s.in.w": "x", "spans.a": [2, 2], "spans.b": [[0.5], [0.5]]}
    ]


def test_a_tensor_column_keeps_its_shape():
    values = np.arange(18).reshape(3, 2, 3)
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})
    assert [row["x"] for row in t2a.Dataset.from_arrow(table.slice(1))] == values[1:].tolist()


@pytest.mark.parametrize(
    "table",
    [pa.table([[1], [2]], names=["a", "a"]), pa.table({"a.b": [1], "a": [{"b": 2}]})],
    ids=["columns", "struct"],
)
def test_two_fields_of_one_name_are_refused(table):
    with pytest.raises(ValueError, match=r"two columns give the field 'a.*rename"):
        t2a.Dataset.from_arrow(table)


@pytest.mark.parametrize(
    ("good", "bad", "name"),
    [
        (1, None, "x"),
        ("a", None, "x"),
        ([1, 2], None, "x"),
        ([[1], [2, 3]], [[], [4, None]], "x"),
        ([], [None], "x"),
        ({"y": [1]}, {"y": None}, "x.y"),
    ],
)
def test_a_null_names_its_row_unless_it_is_sliced_away(good, bad, name):
    array = pa.array([good] * 4 + [bad, good])
    table = pa.table({"x": pa.chunked_array([array[:2], array[2:]])})
    with pytest.raises(ValueError, match=f"field '{name}' of sample 3 holds a null"):
        t2a.Dataset.from_arrow(table.slice(1))
    assert len(t2a.Dataset.from_arrow(table.slice(0, 4))) == 4
    assert len(t2a.Dataset.from_arrow(table.slice(5))) == 1


@pytest.mark.parametrize("value", [datetime.date(2020, 1, 1), b"raw"])
def test_other_arrow_types_are_refused(value):
    with pytest.raises(TypeError, match="field 'x' has the Arrow type"):
        t2a.Dataset.from_arrow(pa.table({"x": [[value]]}))


@pytest.mark.parametrize("dtype", [np.complex64, jnp.bfloat16])
def test_a_dtype_that_arrow_lacks_is_refused(dtype):
    with pytest.raises(TypeError, match=f"field 'x' holds {np.dtype(dtype)}"):
        t2a.Dataset.from_arrays(x=np.ones(2, dtype)).to_arrow()


def test_numbers_and_strings_are_shared_with_the_table():
    numbers, letters = np.arange(6, dtype=np.int32), np.frombuffer(bytearray(b"abcdef"), np.uint8)
    offsets = np.array([0, 1, 3, 6], np.int32)
    ids = pa.ListArray.from_arrays(offsets, numbers)
    text = pa.StringArray.from_buffers(3, pa.py_buffer(offsets), pa.py_buffer(letters))
    table = pa.table({"ids": pa.chunked_array([ids[:2], ids[2:]]), "text": text})
    data = t2a.Dataset.from_arrow(table.slice(1))
    numbers[-1], letters[-1] = 99, ord("!")
    assert data[1] == {"ids": [3, 4, 99], "text": "de!"}


def test_a_table_shares_the_numbers_of_a_dataset():
    numbers = np.arange(6).reshape(3, 2)
    numbers.flags.writeable = False
    column = t2a.Dataset.from_arrays(ids=numbers).to_arrow()["ids"]
    assert np.shares_memory(column.chunk(0).values.to_numpy(), numbers)


@pytest.fixture(scope="module")
def samples():
    return t2a.synthetic("zipf", 120)


@pytest.fixture(scope="module")
def schema(samples):
    return t2a.Schema(
        words=t2a.Text(min_count=2, bos="<s>", max_len=20, side="left"),
        tags=t2a.Label(aligned_with="words"),
    ).fit(samples)


@pytest.mark.parametrize(
    "change",
    [lambda d: d, lambda d: d[::-3], lambda d: t2a.pack(d, 64), lambda d: d[:0]],
    ids=["whole", "view", "packed", "empty"],
)
def test_padding_and_segments_survive_a_parquet_file(schema, samples, change, tmp_path):
    data = change(schema.encode(samples, tmp_path / "data"))
    pq.write_table(data.to_arrow(), tmp_path / "data.parquet", row_group_size=16)
    assert_same_data(t2a.Dataset.from_arrow(pq.read_table(tmp_path / "data.parquet")), data)


def test_a_table_can_be_edited_before_it_comes_back(schema, samples):
    data = schema.encode(samples)
    table = data.to_arrow().select(["tags"]).append_column("n", pa.array(range(len(data))))
    assert t2a.Dataset.from_arrow(table.take([5]))[0] == {"tags": data[5]["tags"], "n": 5}


def test_parquet_through_a_schema(schema, samples, tmp_path):
    pq.write_table(pa.Table.from_pylist(samples), tmp_path / "in.parquet", row_group_size=16)
    records = t2a.read(tmp_path / "in.parquet")
    fitted = schema.fit(records)
    assert fitted.vocab == schema.vocab
    assert_same_data(fitted.encode(records, tmp_path / "out"), schema.encode(samples))


@pytest.mark.parametrize("axes", list(itertools.permutations([1, 2, 3])))
def test_tensors_follow_their_permutation(axes, tmp_path):
    stored = np.arange(72).reshape(3, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=[axis - 1 for axis in axes])
    storage = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    table = pa.table({"x": pa.ExtensionArray.from_storage(kind, storage)}).slice(1)
    expected = [{"x": tensor} for tensor in stored.transpose(0, *axes)[1:].tolist()]
    assert list(t2a.Dataset.from_arrow(table)) == expected
    pq.write_table(table, tmp_path / "a.parquet")
    flat = [{"x": np.ravel(sample["x"]).tolist()} for sample in expected]
    assert list(t2a.Dataset.from_samples(table)) == list(t2a.read(tmp_path / "a.parquet")) == flat
