"""Fitting and encoding give the same here, in a process pool and on a Dask cluster."""

import gc
import gzip
import json
import multiprocessing
import os
import pickle
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import attrs
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import text2array_jax as t2a
from tests.integrations.support import assert_same_data, deadline
from text2array_jax._src.schema import work

# With no dashboard Dask still opens a status page on loopback, and warns if its port is taken.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Port 8787 is already in use:UserWarning",
    r"ignore:unclosed <socket.*laddr=\('0.0.0.0', 0\):ResourceWarning",
)
SAMPLES = [
    {"text": " ".join(sample["words"]), "tags": sample["tags"], "title": sample["words"][::-1][:2]}
    for sample in t2a.synthetic("zipf", 1500)
]
SCHEMA = t2a.Schema(
    text=t2a.Text(max_size=2000, eos="</s>", max_len=30),
    title=t2a.Text(share="text"),
    chars=t2a.Text("text", tokenizer=("words", "chars"), max_len=(50, None), overflow="skip"),
    tags=t2a.Label(aligned_with="text"),
)


def lines(samples):
    return "".join(json.dumps(sample) + "\n" for sample in samples).encode()


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(work, "_LEAST_BYTES", 1000)
    monkeypatch.setattr(work, "_HELD_WEIGHT", 1000)


@pytest.fixture(autouse=True)
def _deadline():
    with deadline():
        yield


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The samples in a file that is cut into ranges, an empty one and a compressed one."""
    folder = tmp_path_factory.mktemp("files")
    (folder / "a.jsonl").write_bytes(lines(SAMPLES[:1200]))
    (folder / "b.jsonl").touch()
    (folder / "c.jsonl.gz").write_bytes(gzip.compress(lines(SAMPLES[1200:])))
    return t2a.read(folder / "*")


@pytest.fixture(scope="module")
def serial():
    schema = SCHEMA.fit(SAMPLES)
    return schema, schema.encode(SAMPLES)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        gc.collect()  # the socket that found its port taken
        yield client


class Measuring(ProcessPoolExecutor):
    """A pool that keeps what it sends and what comes back."""

    traffic = ()

    def submit(self, call):
        future = super().submit(call)
        self.traffic += ((call, future),)
        return future


@pytest.fixture(scope="module")
def pool():
    with Measuring(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["pool", "client"])
def executor(request):
    workers = request.getfixturevalue(request.param)
    return workers if request.param == "pool" else workers.get_executor()


def assert_same_vocab(found, wanted):
    assert list(found.vocab) == list(wanted.vocab)
    for name, store in found.vocab.items():
        assert list(store) == list(wanted.vocab[name])
        assert list(store.counts.items()) == list(wanted.vocab[name].counts.items())


def test_the_vocabulary_is_cut_among_ties(serial):
    store = serial[0].vocab["text"]
    left_out = [count for token, count in store.counts.items() if token not in store]
    assert store.counts[store[-1]] == max(left_out)


@pytest.mark.parametrize("kind", ["files", "generator", "pandas"])
@pytest.mark.slow
def test_results_equal_the_serial_ones(executor, kind, files, serial, tmp_path):
    def samples():
        return {"files": files, "generator": iter(SAMPLES), "pandas": pd.DataFrame(SAMPLES)}[kind]

    assert len(list(work.parts(samples(), None))) > 2
    schema = SCHEMA.fit(samples(), executor=executor)
    assert_same_vocab(schema, serial[0])
    for path in (None, tmp_path):
        assert_same_data(schema.encode(samples(), path, executor=executor), serial[1])


def test_threads_work_too(files, serial, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        schema = SCHEMA.fit(files, executor=threads)
        assert_same_data(schema.encode(files, tmp_path, executor=threads), serial[1])


def test_samples_of_files_do_not_pass_through_the_driver(pool, tmp_path):
    file = tmp_path / "in.txt"
    file.write_text(("one two three four " * 50 + "\n") * 4000)
    pool.traffic = ()
    schema = t2a.Schema(text=t2a.Text()).fit(t2a.read(file), executor=pool)
    data = schema.encode(t2a.read(file), tmp_path / "out", executor=pool)
    assert data.lengths("text").tolist() == [200] * 4000
    sizes = [len(pickle.dumps((call, future.result()))) for call, future in pool.traffic]
    assert len(sizes) > 20
    assert sum(sizes) < file.stat().st_size / 20


def test_an_error_names_the_line_and_a_mended_file_is_read_anew(executor, tmp_path):
    file = tmp_path / "in.jsonl"
    schema, good = t2a.Schema(text=t2a.Text()), lines([{"text": "ok"}] * 999)
    file.write_bytes(good + lines([{"text": None}]))
    with pytest.raises(TypeError, match=r"in\.jsonl, line 1000 holds None") as kept_alive:
        schema.fit(t2a.read(file), executor=executor)
    file.write_bytes(good + lines([{"text": "ok"}]))
    assert schema.fit(t2a.read(file), executor=executor).vocab["text"].counts == {"ok": 1000}
    assert kept_alive.value


def test_what_is_no_executor_is_refused():
    with pytest.raises(TypeError, match=r"must be a concurrent\.futures\.Executor \(got 2\)"):
        SCHEMA.fit(SAMPLES, executor=2)


def test_a_dask_client_serves_as_it_is(client, files, serial):
    assert_same_vocab(SCHEMA.fit(files, executor=client), serial[0])


@pytest.mark.slow
def test_a_dask_worker_is_killed_midway(client, files, serial, tmp_path):
    fuse, middle = tmp_path / "fuse", SAMPLES[700]["text"]

    def fatal(text):
        if text == middle and fuse.exists():
            fuse.unlink()
            # Let its finished parts be fetched: Dask's executor fails if one is lost just then.
            time.sleep(1.5)
            os.kill(os.getpid(), signal.SIGKILL)
        return text.split()

    def surviving(method, *arguments):
        fuse.touch()
        result = method(files, *arguments, executor=client.get_executor())
        assert not fuse.exists()
        return result

    text = attrs.evolve(SCHEMA.fields["text"], tokenizer=fatal)
    schema = surviving(t2a.Schema(SCHEMA.fields, text=text).fit)
    assert_same_vocab(schema, serial[0])
    assert_same_data(surviving(schema.encode), serial[1])
    assert_same_data(surviving(schema.encode, tmp_path / "out"), serial[1])
    assert_same_data(t2a.Dataset.load(tmp_path / "out", verify=True), serial[1])
