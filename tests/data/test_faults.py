"""Whatever goes wrong while a folder is written, it holds the old data or the new, whole."""

import contextlib
import errno
import hashlib
import io
import itertools
import json
import multiprocessing
import os
import resource
import shutil
import signal
import stat
import time
from pathlib import Path

import numpy as np
import pytest

import text2array_jax as t2a
from tests.data.test_storage import descriptors_left, files
from tests.integrations.support import run, started, wait
from text2array_jax._src.cli.main import main

OLD, NEW = [{"text": "a b"}, {"text": "b"}], [{"text": "x y z"}, {"text": "z"}, {"text": "y z"}]


def fitted(samples):
    return t2a.Schema(text=t2a.Text()).fit(samples)


def save(samples, folder):
    fitted(samples).encode(samples).save(folder)


def encode(samples, folder):
    fitted(samples).encode(samples, folder)


def prepare(samples, folder):
    source = folder.with_name(f"{len(samples)}.jsonl")
    with open(source, "w") as file:
        file.write("\n".join(map(json.dumps, samples)))
    if main(["prepare", str(source), "--out", str(folder), "--text", "text"]):
        raise OSError("the command failed")


def held(folder):
    """The samples that a folder holds, decoded by the Schema beside them if there is one."""
    data = t2a.Dataset.load(folder, verify=True)
    samples = OLD if len(data) == len(OLD) else NEW
    beside = folder / "schema.json"
    schema = t2a.Schema.load(beside) if beside.exists() else fitted(samples)
    return [{"text": schema.decode("text", sample["text"], join=True)} for sample in data]


@contextlib.contextmanager
def before_each_change(hook):
    """Call `hook(kind)` before each write, sync, rename and delete. A failing write is cut."""

    class File(io.FileIO):
        def write(self, content):
            content = memoryview(content).cast("B")
            half = super().write(content[: len(content) // 2])
            hook("write")
            return half + super().write(content[half:])

    def hooked(function):
        def call(*arguments, **options):
            hook(function.__name__)
            return function(*arguments, **options)

        return call

    def opened(path, mode="r", *arguments, plain=Path.open, **options):
        if mode == "wb":
            return io.BufferedWriter(File(path, mode))
        return plain(path, mode, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", opened)
        for name in ("fsync", "replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, hooked(getattr(os, name)))
        yield


writers = pytest.mark.parametrize("write", [save, encode, prepare])


@writers
def test_each_change_may_fail(write, tmp_path):
    write(OLD, tmp_path / "old")
    outcomes, failed = set(), []
    for number in itertools.count():
        folder, calls = shutil.copytree(tmp_path / "old", tmp_path / str(number)), itertools.count()

        def fail(kind, number=number, calls=calls):
            if next(calls) == number:
                failed.append(kind)
                raise OSError(errno.EIO, "the disk failed")

        succeeded = False
        with before_each_change(fail), contextlib.suppress(OSError):
            write(NEW, folder)
            succeeded = True
        assert held(folder) in ([NEW] if succeeded else [OLD, NEW])
        outcomes.add((succeeded, held(folder) == NEW))
        write(NEW, folder)
        assert held(folder) == NEW
        assert not list(folder.rglob(".*"))
        if len(failed) == number:
            break
    assert {"write", "fsync", "replace", "unlink", "rmdir"} <= set(failed)
    assert {(False, False), (True, True)} <= outcomes


@writers
def test_a_writer_may_be_killed_at_each_change(write, tmp_path):
    """A copy of the folder at that moment is what a kill would leave."""
    folder, copies = tmp_path / "data", []
    write(OLD, folder)
    with before_each_change(
        lambda _: copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))
    ):
        write(NEW, folder)
    found = [held(copy) for copy in copies]
    changed = found.index(NEW)
    assert found == [OLD] * changed + [NEW] * (len(found) - changed)
    assert changed > 0
    encode(NEW, copies[changed])
    assert held(copies[changed]) == NEW, "the next writer ends what the killed one began"


@pytest.mark.parametrize("how", ["save", "encode"])
def test_a_write_that_the_system_cuts_short(how, tmp_path):
    t2a.Dataset.from_arrays(x=[1, 2]).save(tmp_path)
    data, limits = (
        t2a.Dataset.from_arrays(x=np.arange(1000)),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    schema = t2a.Schema(x=t2a.Number(dtype="int64"))
    resource.setrlimit(resource.RLIMIT_FSIZE, (8104, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            data.save(tmp_path) if how == "save" else schema.encode(data, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(t2a.Dataset.load(tmp_path, verify=True)) == [{"x": 1}, {"x": 2}]


def edit_manifest(folder, edit):
    """Change the first shard's entry, and keep the manifest's checksum true."""
    document = json.loads((folder / "dataset.json").read_text())
    edit(document["content"]["shards"][0])
    text = json.dumps(document["content"], separators=(",", ":"))
    document["sha256"] = hashlib.sha256(text.encode()).hexdigest()
    (folder / "dataset.json").write_text(json.dumps(document))


def test_a_file_that_was_short_from_the_start_is_refused(tmp_path):
    t2a.Dataset.from_arrays(x=np.arange(1000)).save(tmp_path)
    os.truncate(files(tmp_path)[0], 8104)
    edit_manifest(tmp_path, lambda shard: shard["columns"]["x"]["files"][0].update(bytes=8104))
    with pytest.raises(ValueError, match="what its header promises"):
        t2a.Dataset.load(tmp_path)


def test_folders_are_synced_before_old_shards_go(tmp_path, monkeypatch):
    save(OLD, tmp_path)
    events, fsync, replace, unlink = [], os.fsync, os.replace, os.unlink

    def synced(descriptor):
        status = os.fstat(descriptor)
        events.append(status.st_ino if stat.S_ISDIR(status.st_mode) else "file")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", synced)
    monkeypatch.setattr(os, "replace", lambda a, b: (events.append(Path(b).name), replace(a, b)))
    monkeypatch.setattr(os, "unlink", lambda *a, **k: (unlink(*a, **k), events.append("delete")))
    save(NEW, tmp_path)
    renamed, shard = events.index("dataset.json"), files(tmp_path)[0].parent
    assert {shard.stat().st_ino, shard.parent.stat().st_ino} <= set(events[:renamed])
    assert tmp_path.stat().st_ino in events[renamed : events.index("delete")]


@pytest.mark.parametrize(
    "edit",
    [
        lambda shard: shard.update(name=f"../../other/shards/{shard['name']}"),
        lambda shard: shard["columns"]["text"]["files"][0].update(name="../0.values.npy"),
    ],
)
def test_a_manifest_may_not_lead_out_of_its_folder(edit, tmp_path):
    for name in ("data", "other"):
        save(OLD, tmp_path / name)
    edit_manifest(tmp_path / "data", edit)
    with pytest.raises(ValueError, match="outside its shards"):
        t2a.Dataset.load(tmp_path / "data")


@writers
@pytest.mark.parametrize("link", ["shards", "dataset.json"])
def test_nothing_is_replaced_through_a_link(write, link, tmp_path):
    save(OLD, tmp_path / "other")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / link).symlink_to(tmp_path / "other" / link)
    with pytest.raises(OSError, match=r"is a link|command failed"):
        write(NEW, tmp_path / "data")
    assert held(tmp_path / "other") == OLD


def save_often(folder, value):
    Path(folder, f"ready{value}").touch()
    while len(list(Path(folder).glob("ready*"))) < 2:
        time.sleep(0.001)
    for _ in range(25):
        t2a.Dataset.from_arrays(x=np.full(1000, value)).save(folder)
        t2a.Schema(x=t2a.Number()).encode([{"x": value}] * 1000, folder)


@pytest.mark.slow
def test_two_processes_write_to_one_folder_in_turn(tmp_path):
    with started(save_often, str(tmp_path), 1) as one, started(save_often, str(tmp_path), 2) as two:
        wait(one), wait(two)
    assert {sample["x"] for sample in t2a.Dataset.load(tmp_path, verify=True)} in ({1}, {2})


def die_while_writing(folder):
    """Leave a forked worker behind, too."""

    def samples():
        worker = multiprocessing.get_context("fork").Process(target=linger)
        worker.start()
        Path(folder, "worker").write_text(str(worker.pid))
        os.kill(os.getpid(), signal.SIGKILL)
        yield {"x": 1}

    def linger():
        os.closerange(1, 3)
        time.sleep(100)

    t2a.Schema(x=t2a.Number()).encode(samples(), folder)


def test_a_killed_writer_leaves_no_lock(tmp_path):
    run(die_while_writing, str(tmp_path), status=-signal.SIGKILL)
    worker = int((tmp_path / "worker").read_text())
    save(NEW, tmp_path)
    os.kill(worker, signal.SIGKILL)  # fails if the save had to wait for the worker to end
    assert held(tmp_path) == NEW


def test_many_datasets_share_the_open_files(tmp_path):
    for number in range(200):
        t2a.Dataset.from_arrays(x=[[number]]).save(tmp_path / str(number))
    with descriptors_left(200):
        loaded = [t2a.Dataset.load(tmp_path / str(number)) for number in range(200)]
        assert [data[0]["x"] for data in loaded] == [[number] for number in range(200)]
