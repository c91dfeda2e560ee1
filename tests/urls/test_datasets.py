"""Datasets at URLs: written in order, copied when they are read, and never damaged."""

import gc
import gzip
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import text2array_jax as t2a
from tests import stores
from tests.data.test_faults import NEW, OLD, encode, fitted, save
from tests.integrations.support import assert_same_batches, assert_same_data, deadline
from tests.schema.test_out_of_core import shrink
from tests.urls.helpers import failing, get, lines, put, requests
from text2array_jax._src.cli.main import main
from text2array_jax._src.storage import folders

URL = "store://bucket/data"
SAMPLES = t2a.synthetic("zipf", 600)
SCHEMA = t2a.Schema(
    words=t2a.Text(eos="</s>", max_len=12),
    tags=t2a.Label(aligned_with="words"),
    chars=t2a.Text(max_len=(30, None), overflow="skip"),
).fit(SAMPLES)
DATA = SCHEMA.encode(SAMPLES)


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr(folders, "SHARD_VALUES", 10_000)


def test_a_url_holds_what_memory_would(bucket):
    DATA.save(f"{bucket}/saved")
    encoded = SCHEMA.encode(t2a.read(put(f"{bucket}/in.jsonl", lines(SAMPLES))), f"{bucket}/x")
    saved = t2a.Dataset.load(f"{bucket}/saved", verify=True)
    for data in (encoded, saved, pickle.loads(pickle.dumps(saved))):
        assert_same_data(data, DATA)
        assert data.source_index.tolist() == DATA.source_index.tolist()
        loaders = [t2a.DataLoader(each, 64, shuffle=True, device=False) for each in (data, DATA)]
        assert_same_batches(*loaders)


def test_the_manifest_is_written_last_and_a_shard_is_fetched_once_when_read():
    with requests() as made:
        DATA.save(URL)
    assert [key for kind, key in made if kind == "put"][-1] == "bucket/data/dataset.json"
    with requests() as made:
        data = t2a.Dataset.load(URL)
        assert (len(data), data.fields) == (len(DATA), DATA.fields)
        assert not [key for _, key in made if "shards" in key]
        assert data[-1] == DATA[-1]
        assert len({key.split("/")[3] for _, key in made if "shards" in key}) == 1
    with requests() as made:
        assert t2a.Dataset.load(URL)[-1] == DATA[-1]
    assert not [key for _, key in made if "shards" in key]


def prepare(samples, url):
    if main(["prepare", f"memory://{len(samples)}.jsonl", "--out", url, "--text", "text"]):
        raise OSError(f"the command failed at {url}")


def held(write):
    data = t2a.Dataset.load(URL, verify=True)
    samples = OLD if len(data) == len(OLD) else NEW
    schema = t2a.Schema.load(f"{URL}/schema.json") if write is prepare else fitted(samples)
    return [{"text": schema.decode("text", sample["text"], join=True)} for sample in data]


@pytest.mark.parametrize(
    ("write", "how"),
    [
        (save, "cut"),
        (encode, "outage"),
        *[
            pytest.param(write, how, marks=pytest.mark.slow)
            for write, how in [(encode, "refuse"), (prepare, "outage"), (prepare, "cut")]
        ],
    ],
)
def test_each_request_of_a_writer_may_fail(write, how, tmp_path, cache):
    put("memory://2.jsonl", lines(OLD)), put("memory://3.jsonl", lines(NEW))
    write(OLD, URL)
    shutil.copytree(tmp_path / "objects", tmp_path / "before")
    with requests() as made:
        write(NEW, URL)
    after, found = len(list((tmp_path / "objects").iterdir())), []
    for number in range(len(made)):
        shutil.rmtree(tmp_path / "objects")
        shutil.rmtree(cache, ignore_errors=True)
        shutil.copytree(tmp_path / "before", tmp_path / "objects")
        with failing(number, how), pytest.raises(OSError, match=URL):
            write(NEW, URL)
        found.append(held(write))
        write(NEW, URL)
        assert held(write) == NEW
        assert len(list((tmp_path / "objects").iterdir())) == after
    changed = found.index(NEW)
    assert found == [OLD] * changed + [NEW] * (len(found) - changed)


@pytest.mark.parametrize("how", ["refuse", "cut"])
def test_each_request_of_a_reader_may_fail(how, cache):
    save(NEW, URL)
    wanted = list(fitted(NEW).encode(NEW))
    with requests() as made:
        list(t2a.Dataset.load(URL))
    copies = {file.name: file.read_bytes() for file in cache.iterdir()}
    for number in range(len(made)):
        shutil.rmtree(cache)
        with failing(number, how), pytest.raises(OSError, match=f"transfer of {URL}/"):
            list(t2a.Dataset.load(URL))
        assert all(file.read_bytes() == copies[file.name] for file in cache.glob("*"))
        assert list(t2a.Dataset.load(URL)) == wanted


def test_a_changed_shard_is_refused_and_never_cached(cache):
    with requests() as made:
        encode(NEW, URL)
    url = next(f"store://{key}" for _, key in made if key.endswith("0.values.npy"))
    put(url, get(url)[:-1] + b"\x7f")
    with pytest.raises(ValueError, match=f"{url} fails its checksum.*delete it and write"):
        t2a.Dataset.load(URL)[0]
    assert not list(cache.iterdir())
    stores.Store().rm_file(url.removeprefix("store://"))
    encode(NEW, URL)
    assert held(encode) == NEW


def test_threads_share_the_copies_of_a_slow_store(monkeypatch):
    DATA.select("words").save(URL)
    monkeypatch.setattr(stores.Store, "delay", 0.005)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda _: list(t2a.Dataset.load(URL)), range(4)))
    assert found == [list(DATA.select("words"))] * 4


def test_only_changed_files_are_encoded_again():
    def uploads():
        with requests() as made:
            data = SCHEMA.encode(t2a.read("store://bucket/*.jsonl"), URL)
        assert_same_data(data, SCHEMA.encode(t2a.read("store://bucket/*.jsonl")))
        return sum(kind == "put" and key.endswith("shard.json") for kind, key in made)

    for number in range(6):
        put(f"store://bucket/{number}.jsonl", lines(SAMPLES[50 * number :][:50]))
    first = uploads()
    assert uploads() == 0
    put("store://bucket/00.jsonl", lines(SAMPLES[-5:]))
    assert 0 < uploads() < first


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Port 8787 is already in use", "ignore:unclosed <socket")
@pytest.mark.parametrize("kind", ["pool", "dask"])
def test_workers_read_and_write_urls_themselves(kind, tmp_path):
    def check(executor):
        records = t2a.read(put("store://ann:password@bucket/in.jsonl.gz", packed))
        with deadline(), requests() as made:
            data = SCHEMA.fit(records, executor=executor).encode(records, URL, executor=executor)
        moved = {key for kind, key in made if kind in ("get", "put")}
        assert moved == {"bucket/data/dataset.json"}
        assert_same_data(data, DATA)

    packed = gzip.compress(lines(SAMPLES))
    if kind == "pool":
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(2, spawn, stores.register) as pool:
            check(pool)
    else:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(2, processes=True, **options) as cluster, Client(cluster) as client:
            client.run(stores.register, tmp_path / "objects")
            check(client.get_executor())
            gc.collect()  # the socket that found its port taken
