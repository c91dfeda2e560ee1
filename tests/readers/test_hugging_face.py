"""The files that Hugging Face's datasets saves, and other Arrow files."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Json, List, Value

import text2array_jax as t2a
from tests.readers.checks import described, refusal, samples

FEATURES = datasets.Features(
    text=Value("string"),
    label=ClassLabel(names=list("abcd")),
    tags=List(ClassLabel(names=["O", "B"])),
    meta={"kind": ClassLabel(names=["y", "x"]), "raw": Json()},
    messages=List(Json()),
)
DATASET = datasets.Dataset.from_list(
    [
        {
            "text": f"[{i}]",
            "label": label,
            "tags": [1] * i,
            "meta": {"kind": 1, "raw": {"n": [i]} if i else None},
            "messages": [{"role": "user"}, "plain"],
        }
        for i, label in enumerate([0, 2, 2, 3, -1])
    ],
    features=FEATURES,
)
SCHEMA = t2a.Schema(label=t2a.Label(), tags=t2a.Label(), kind=t2a.Label("meta.kind"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    DATASET.to_parquet(folder / "a.parquet", batch_size=2)
    DATASET.save_to_disk(folder / "shards", num_shards=2)
    datasets.DatasetDict(train=DATASET).save_to_disk(folder / "splits")
    return folder


def encoded(source, **options):
    schema = SCHEMA.fit(source, **options)
    batch = t2a.collate(schema.encode(source, **options), device=False)
    return {
        name: (list(schema.vocab[name]), batch[name].tolist(), batch.mask(name).tolist())
        for name in batch
    }


@pytest.mark.parametrize("name", ["a.parquet", "shards", "shards/*.arrow", "splits/train"])
def test_the_files_of_a_dataset_give_what_it_gives(folder, name):
    assert samples(folder / name) == list(DATASET)
    records, expected = t2a.read(folder / name), encoded(DATASET)
    assert expected["label"] == (list("abcd"), [0, 2, 2, 3, 0], [True] * 4 + [False])
    assert encoded(records) == expected
    with ThreadPoolExecutor(2) as pool:
        assert encoded(records.filter(bool).map(dict), executor=pool) == expected


def test_class_names_follow_the_options_and_reach_serving(folder):
    records = t2a.read(folder / "a.parquet", columns=["LABEL"], file_field="file")
    schema = t2a.Schema(y=t2a.Label("LABEL", classes=list("dcba"))).fit(records)
    assert schema(records)["y"].tolist() == [3, 1, 1, 0, 0]


def test_files_that_number_their_classes_differently_are_refused(folder, tmp_path):
    other = DATASET.cast_column("label", ClassLabel(names=list("dcba")))
    other.to_parquet(tmp_path / "b.parquet")
    both = t2a.read([folder / "a.parquet", tmp_path / "b.parquet"])
    for use in (list, lambda records: records.parts(1)):
        with pytest.raises(ValueError, match=r"the classes of 'label' are \['d'.*b.parquet"):
            use(both)


def test_a_file_without_the_names_takes_those_of_the_others(folder, tmp_path):
    pq.write_table(pa.table({"label": [1]}), tmp_path / "b.parquet")
    records = t2a.read([folder / "a.parquet", tmp_path / "b.parquet"])
    assert list(t2a.Schema(label=t2a.Label()).fit(records).vocab["label"]) == list("abcd")


def test_map_cannot_renumber_named_classes(folder):
    records = t2a.read(folder / "a.parquet")
    with pytest.raises(ValueError, match=r"row 2: .* changed 'label'.* new key"):
        list(records.map(lambda sample: sample | {"label": sample["label"] // 2}))
    halved = records.map(lambda sample: {"half": sample["label"] // 2})
    assert [sample["half"] for sample in halved] == [0, 1, 1, 1, -1]


def test_folders_that_are_not_one_dataset(folder, tmp_path):
    with pytest.raises(ValueError, match=r"splits \['train'\]: choose one, such as .*train"):
        t2a.read(folder / "splits")
    (tmp_path / "state.json").write_text("[]")
    with pytest.raises(IsADirectoryError, match="pass a glob"):
        t2a.read(tmp_path)


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "lz4"])
def test_arrow_files_and_streams(tmp_path, write, writer, compression):
    table = pa.table({"n": range(9), "word": pa.array(list("abc") * 3).dictionary_encode()})
    path, options = tmp_path / "a.feather", pa.ipc.IpcWriteOptions(compression=compression)
    with writer(path, table.schema, options=options) as file:
        file.write_table(table, max_chunksize=4)
    data = path.read_bytes()
    assert samples(path) == samples(write("a.gz", gzip.compress(data))) == table.to_pylist()
    parts = t2a.read(path, columns="N").parts(len(data) // 2)
    assert [len(list(part)) for part in parts] == [4, 4, 1]
    assert described(parts[-1]) == [({"N": 8}, f"{path}, row 9")]
    assert "cut off" in refusal(write("a.arrow", data[:-30]))
