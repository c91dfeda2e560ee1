"""A file at a URL reads as it does on disk."""

import glob
import gzip
import http.server
import io
import itertools
import os
import pickle
import socket
import threading
import traceback
from pathlib import Path

import datasets
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pytest

import text2array_jax as t2a
from tests.urls.helpers import failing, faults, get, lines, put, requests
from text2array_jax._src.cli.main import main

SAMPLES = [{"text": f"w{i % 7} and w{i}", "label": "ab"[i % 2]} for i in range(300)]


def made_files():
    workbook, sheet, table = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [("text", "label"), ("a rose", "x")]:
        workbook.active.append(row)
    workbook.save(sheet)
    pyarrow.feather.write_feather(pa.Table.from_pylist(SAMPLES), table, chunksize=50)
    yield from {"a.xlsx": sheet.getvalue(), "a.arrow": table.getvalue()}.items()
    yield from {
        "long.jsonl": lines(SAMPLES * 8),
        "a.jsonl.gz": gzip.compress(lines(SAMPLES)),
    }.items()
    for file in (Path(__file__).parents[1] / "formats/v1/files").iterdir():
        yield file.name, file.read_bytes()


FILES = dict(sorted(made_files()))


@pytest.mark.parametrize("name", FILES)
def test_every_format(name, bucket, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    options = {"file_field": "file", "names": ["text", "label"] if name == "a.tsv" else None}
    local = t2a.read(tmp_path / name, **options)
    wanted, records = list(local), t2a.read(put(f"{bucket}/{name}", FILES[name]), **options)
    assert list(records) == wanted != []
    parts = pickle.loads(pickle.dumps(records.parts(len(FILES[name]) // 3)))
    assert list(itertools.chain(*parts)) == wanted
    assert len(parts) == len(local.parts(len(FILES[name]) // 3))


@pytest.mark.parametrize("how", ["refuse", "cut"])
@pytest.mark.parametrize(
    "name", ["long.jsonl", "a.jsonl.gz", "a.csv", "a.parquet", "a.arrow", "a.xlsx"]
)
def test_each_request_may_fail(name, how):
    url = put(f"store://bucket/{name}", FILES[name])
    with requests() as made:
        list(t2a.read(url))
    for number in range(len(made)):
        with failing(number, how), pytest.raises(OSError, match=f"transfer of {url} failed"):
            list(t2a.read(url))


@pytest.mark.parametrize(
    "pattern", ["*.txt", "*/*.txt", "**/*.txt", "**", "[ab].txt", "?.txt", "x/**/d*"]
)
def test_globs_match_what_they_would_on_disk(pattern, bucket, tmp_path):
    for name in ["a.txt", "b.txt", ".hidden.txt", "x/c.txt", "x/y/d.txt", "x/e.md"]:
        put(f"{bucket}/{name}", name.encode())
        (tmp_path / "local" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "local" / name).write_text(name)
    found = glob.glob(f"{tmp_path}/local/{pattern}", recursive=True)
    wanted = [{"text": Path(path).read_text()} for path in sorted(filter(os.path.isfile, found))]
    assert list(t2a.read(f"{bucket}/{pattern}", "lines")) == wanted


def test_a_failed_listing_loses_no_files():
    put("store://bucket/x/a.txt", b"a"), put("store://bucket/y/b.txt", b"b")
    with requests() as made:
        t2a.read("store://bucket/*/*.txt")
    for number in range(len(made)):
        with failing(number, "refuse"), pytest.raises(OSError, match="transfer of store://bucket"):
            t2a.read("store://bucket/*/*.txt")


def test_mistakes_name_the_url(bucket):
    put(f"{bucket}/x/a.jsonl", b'{"a": 1}\n{"a": \n')
    for path, error, words in [
        (f"{bucket}/none.txt", FileNotFoundError, f"no such file: {bucket}/none.txt"),
        (f"{bucket}/*.csv", FileNotFoundError, f"no file matches {bucket}/"),
        (f"{bucket}/x", IsADirectoryError, f"pass a glob, such as '{bucket}/x/"),
        (f"{bucket}/x/a.jsonl", ValueError, f"{bucket}/x/a.jsonl, line 2"),
        (Path(f"{bucket}/x/a.jsonl"), ValueError, "lost a slash.*pass it as a string"),
        ("nowhere://bucket/a.txt", ValueError, "nowhere://bucket/a.txt.*no protocol"),
    ]:
        with pytest.raises(error, match=words):
            list(t2a.read(path))


def test_a_hugging_face_folder(bucket, tmp_path):
    datasets.Dataset.from_list(SAMPLES).save_to_disk(tmp_path / "saved")
    for file in (tmp_path / "saved").iterdir():
        put(f"{bucket}/saved/{file.name}", file.read_bytes())
    assert list(t2a.read(f"{bucket}/saved")) == SAMPLES


def test_the_other_readers_and_writers(bucket):
    pair = t2a.read_parallel(a=put(f"{bucket}/a", b"x\ny\n"), b=put(f"{bucket}/b", b"1\n2\n"))
    assert list(pair) == [{"a": "x", "b": "1"}, {"a": "y", "b": "2"}]
    vectors = t2a.read_vectors(put(f"{bucket}/glove.txt", b"sun 1 0.5\nmoon -2 0\n"), ["moon"])
    assert vectors.table.tolist() == [[-2, 0]]
    source = put(f"{bucket}/in.conll", b"Ulm B-LOC\ngrows O\n")
    t2a.write_conll(f"{bucket}/out.conll", source, guess=[["B-ORG", "O"]])
    assert get(f"{bucket}/out.conll") == b"Ulm B-LOC B-ORG\ngrows O O\n"
    vocab, schema = t2a.Vocab.from_samples(SAMPLES), t2a.Schema(text=t2a.Text()).fit(SAMPLES)
    vocab.save(f"{bucket}/vocab.json"), schema.save(f"{bucket}/schema.json")
    assert t2a.Vocab.load(f"{bucket}/vocab.json") == vocab
    assert t2a.Schema.load(f"{bucket}/schema.json").vocab == schema.vocab


def test_music_and_pictures_go_to_the_url_too(bucket):
    t2a.write_midi(["velocity_20", "note_on_60", "time_shift_99", "note_off_60"], f"{bucket}/c.mid")
    assert "note_on_60" in next(iter(t2a.read(f"{bucket}/c.mid")))["events"]
    source = put(f"{bucket}/a.jsonl", lines(SAMPLES))
    assert not main(["inspect", source, "--plot", f"{bucket}/a.svg"])
    assert b"<svg" in get(f"{bucket}/a.svg")


@pytest.mark.parametrize("protocol", ["file", "local"])
def test_the_url_of_a_local_folder(protocol, tmp_path, cache):
    t2a.Dataset.from_samples(SAMPLES).save(f"{protocol}://{tmp_path}/new/data")
    assert list(t2a.Dataset.load(f"{protocol}://{tmp_path}/new/data")) == SAMPLES
    assert (tmp_path / "new/data/dataset.json").is_file()
    assert not any(cache.iterdir())


def test_a_web_server_that_fails_is_not_taken_for_a_missing_file(tmp_path, monkeypatch):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(503) if "busy" in self.path else super().send_head()

        def translate_path(self, path):
            return f"{tmp_path}{path}"

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.jsonl").write_bytes(lines(SAMPLES))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            assert list(t2a.read(f"{site}/a.jsonl")) == SAMPLES
            with pytest.raises(FileNotFoundError, match=f"{site}/none.jsonl"):
                t2a.read(f"{site}/none.jsonl")
            with pytest.raises(OSError, match=f"transfer of {site}/busy.jsonl failed.*503"):
                t2a.read(f"{site}/busy.jsonl")
        finally:
            server.shutdown()
            server.socket.shutdown(socket.SHUT_RDWR)  # the port stays ours, and refuses connections
        with pytest.raises(OSError, match=f"transfer of {site}/a.jsonl failed"):
            t2a.read(f"{site}/a.jsonl")


def test_token_files(bucket):
    for name, ids in {"0.bin": [5, 0, 6], "1.bin": [7, 0]}.items():
        put(f"{bucket}/{name}", np.array(ids, "uint16").tobytes())
    pickled = pickle.dumps(t2a.Dataset.from_tokens(f"{bucket}/*.bin", dtype="uint16", eos=0))
    assert [sample["ids"] for sample in pickle.loads(pickled)] == [[5, 0], [6], [7, 0]]
    put(f"{bucket}/1.bin", np.array([0, 7], "uint16").tobytes())
    with pytest.raises(ValueError, match=f"{bucket}/1.bin was changed"):
        pickle.loads(pickled)


def test_the_command(bucket, capsys):
    put(f"{bucket}/in/a.jsonl", lines(SAMPLES[:100]))
    put(f"{bucket}/in/b.jsonl", lines(SAMPLES[100:]))
    assert not main(["inspect", f"{bucket}/in/*.jsonl"])
    assert f"{bucket}/in/*.jsonl" in capsys.readouterr().out
    assert not main(["prepare", f"{bucket}/in/*.jsonl", "--out", f"{bucket}/out", "--text", "text"])
    schema = t2a.Schema.load(f"{bucket}/out/schema.json")
    assert list(t2a.Dataset.load(f"{bucket}/out")) == list(schema.encode(SAMPLES))


@pytest.mark.parametrize(
    "spelling",
    ["store://ann:SECRET@bucket/{}", "store://SECRET@bucket/{}", "store://bucket/{}?sig=SECRET123"],
)
def test_nothing_gives_credentials_away(spelling, tmp_path, capsys):
    url, shown = spelling.format, []
    put(url("a.jsonl"), lines(SAMPLES)), put(url("bad.jsonl"), b"{")
    records = t2a.read(url("a.jsonl"), file_field="file")
    data = t2a.Schema(text=t2a.Text()).fit(records).encode(records, url("out"))
    shown += [records, next(records.located()), data, t2a.DataLoader(data, 4).state_dict()]

    def quoting_the_url(kind, key):
        raise PermissionError(f"no access to {url(key)}")

    calls = [
        lambda: list(t2a.read(url("bad.jsonl"))),
        lambda: t2a.read(url("none*")),
        lambda: t2a.read(Path(url("a.jsonl"))),
        lambda: t2a.Dataset.load(url("none")),
        lambda: t2a.Dataset.from_tokens(url("a.jsonl")),
        lambda: t2a.Schema.load(url("a.jsonl")),
        lambda: t2a.Vocab.load(url("none")),
        lambda: t2a.read_vectors(url("a.jsonl")),
        lambda: data.save(url("a.jsonl")),
    ]
    for fault, call in itertools.product([lambda *_: None, quoting_the_url], calls):
        with faults(fault), pytest.raises((OSError, ValueError), match="store://bucket/") as caught:
            call()
        shown += traceback.format_exception(caught.value)
    for words in (
        ["inspect"],
        ["inspect", "--json"],
        ["prepare", "--out", url("prepared"), "--text", "text"],
    ):
        assert not main([*words, url("a.jsonl")])
    assert main(["inspect", url("bad.jsonl")])
    shown += capsys.readouterr()
    shown += [(file, file.read_bytes()) for file in tmp_path.rglob("*") if file.is_file()]
    assert "SECRET" not in str(shown)
