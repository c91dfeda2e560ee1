import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import text2array_jax as t2a
from tests.readers.checks import described, refusal, samples

ROWS = [{"Text": f"t{i}", "ids": [[i], []], "meta": {"n": i or None}} for i in range(10)]


@pytest.fixture
def parquet(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet", row_group_size=3)
    return tmp_path / "a.parquet"


def test_parquet_splits_by_row_group(parquet):
    assert samples(parquet) == ROWS
    parts = t2a.read(parquet, columns=["meta", "text"]).parts(1)
    assert [len(list(part)) for part in parts] == [3, 3, 3, 1]
    assert described(parts[-1]) == [({"meta": {"n": 9}, "text": "t9"}, f"{parquet}, row 10")]
    assert len(t2a.read(parquet).parts(10**6)) == 1


def test_parquet_is_known_by_its_content(parquet, write):
    assert samples(write("part-0", parquet.read_bytes())) == ROWS
    assert samples(write("a.parquet.gz", gzip.compress(parquet.read_bytes()))) == ROWS


def test_parquet_refusals(parquet, write):
    assert "cut off" in refusal(write("a.parquet", parquet.read_bytes()[:-9]))
    assert "no column is named 'label'" in refusal(parquet, columns=["label"])
    assert "no use for skip_rows=" in refusal(parquet, skip_rows=1)
    pq.write_table(pa.table({"text": ["a", "b" * 2000], "n": [1, 2]}), parquet)
    assert "row 2: a record is larger" in refusal(parquet, max_record_bytes=1000)
    assert samples(parquet, columns="n", max_record_bytes=1000) == [{"n": 1}, {"n": 2}]


def test_a_page_whose_checksum_fails_is_refused(tmp_path):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"text": ["a good film"]}), path, **options)
    assert samples(path) == [{"text": "a good film"}]
    path.write_bytes(path.read_bytes().replace(b"good", b"poor"))
    assert "damaged" in refusal(path)


def test_midi_gives_one_sample_a_file(corpora, write):
    paths = sorted(corpora.glob("midi/mond*.mid"))
    found = described(t2a.read(corpora / "midi" / "mond*.mid"))
    assert [(list(sample), place) for sample, place in found] == [
        (["events"], str(path)) for path in paths
    ]
    assert len(found[1][0]["events"]) > 2 * 898
    assert list(t2a.read(write("song", gzip.compress(paths[1].read_bytes())))) == [found[1][0]]
    assert "max_record_bytes=" in refusal(paths[1], max_record_bytes=100)
