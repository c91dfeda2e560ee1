"""Datasets in folders: round trips, damage, and replacing one with another."""

import contextlib
import json
import os
import pickle
import resource
import shutil
import tempfile
import tracemalloc
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.integrations.support import assert_same_batches, assert_same_data
from text2array_jax._src.storage import folders

DTYPES = [
    *np.typecodes["AllInteger"],
    *"?efdFD",
    ">i4",
    jnp.bfloat16,
    jnp.float8_e4m3fn,
    jnp.float8_e5m2,
]
LEAVES = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.booleans(),
    st.text(st.characters(), max_size=4),
]


@st.composite
def datasets(draw):
    """Fields of any kind and depth, sometimes seen through a view."""
    size, fields = draw(st.integers(0, 6)), {}
    for name in draw(st.lists(st.text("a/.é ", max_size=3), min_size=1, max_size=3, unique=True)):
        value = draw(st.sampled_from(LEAVES))
        for _ in range(draw(st.integers(0, 3))):
            value = st.lists(value, max_size=3)
        fields[name] = draw(st.lists(value, min_size=size, max_size=size))
    data = t2a.Dataset.from_arrays(fields)
    if size and draw(st.booleans()):
        return data[draw(st.lists(st.integers(0, size - 1), max_size=8))]
    return data


def saved(data, path, shard_values=folders.SHARD_VALUES):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folders, "SHARD_VALUES", shard_values)
        data.save(path)
    return t2a.Dataset.load(path)


def counting(size, start=0):
    return t2a.Dataset.from_arrays(ids=[[start + i] * (1 + i % 5) for i in range(size)])


def files(path, pattern="*.npy"):
    return sorted(path.glob(f"shards/*/{pattern}"))


@pytest.fixture(scope="module")
def tagged():
    samples = t2a.synthetic("zipf", 200)
    schema = t2a.Schema(
        words=t2a.Text(min_count=2, bos="<s>", max_len=20, side="left"),
        tags=t2a.Label(aligned_with="words"),
        chars=t2a.Text(max_len=(18, 12), overflow="skip"),
    )
    return schema.fit(samples).encode(samples)


@given(datasets(), st.sampled_from([3, 1000]))
def test_round_trip(data, shard_values):
    with tempfile.TemporaryDirectory() as folder:
        loaded = saved(data, folder, shard_values)
        assert loaded.fields == data.fields
        assert repr(list(loaded)) == repr(list(data))
        assert list(loaded[::-1]) == list(data)[::-1]
        assert list(t2a.Dataset.load(folder, verify=True)) == list(data)


@pytest.mark.parametrize("shape", [(0,), (3,), (2, 0), (3, 2, 2)])
def test_every_dtype_and_shape_comes_back(shape, tmp_path):
    values = np.arange(np.prod(shape)).reshape(shape)
    data = t2a.Dataset.from_arrays({str(i): values.astype(t) for i, t in enumerate(DTYPES)})
    loaded = saved(data, tmp_path)
    assert list(loaded) == list(data)
    found, wanted = t2a.collate(loaded), t2a.collate(data)
    assert [a.dtype for a in found.values()] == [a.dtype for a in wanted.values()]


def test_a_dataset_of_nothing_comes_back(tmp_path):
    loaded = saved(t2a.Dataset.from_samples([]), tmp_path)
    assert (len(loaded), loaded.fields) == (0, ())


@pytest.mark.parametrize("shard_values", [2000, 10**6])
@pytest.mark.parametrize(
    "change",
    [
        lambda data: data,
        lambda data: data[::-3],
        lambda data: t2a.pack(data, 64, overflow="error"),
        lambda data: t2a.windows(data, {"chars": 30}),
        lambda data: t2a.mix([data[:20], data[50:]], [1, 1]),
    ],
    ids=["whole", "view", "packed", "windows", "mixed"],
)
def test_padding_segments_and_counts_come_back(tagged, change, shard_values, tmp_path):
    data = change(tagged)
    assert data.stats().skipped
    assert_same_data(saved(data, tmp_path, shard_values), data)


def test_numpy_reads_the_files(tmp_path):
    counting(3).save(tmp_path)
    arrays = [np.load(file, allow_pickle=False).tolist() for file in files(tmp_path)]
    assert arrays == [[0, 1, 3, 6], [0, 1, 1, 2, 2, 2]]


def test_long_strings_are_spread_over_shards(tmp_path):
    saved(t2a.Dataset.from_arrays(text=["x" * 1000] * 20), tmp_path, 4000)
    assert max(file.stat().st_size for file in files(tmp_path)) < 6000


@contextlib.contextmanager
def descriptors_left(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/dev/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + count, limits[1]))
    try:
        yield highest + count
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_more_files_than_the_process_may_open(tmp_path):
    with descriptors_left(20) as limit:
        data = counting(4 * limit + 200)
        loaded = saved(data, tmp_path, 16)
        assert len(files(tmp_path)) > limit
        assert list(loaded) == list(data)
        loaders = [t2a.DataLoader(d, 64, shuffle=True, device=False) for d in (loaded, data)]
        assert_same_batches(*loaders)


@pytest.fixture(scope="module", params=[2**22, 2**17], ids=["few shards", "many shards"])
def large(request, tmp_path_factory):
    """A folder with 32 MB of values, and the same Dataset in memory."""
    path = tmp_path_factory.mktemp("large")
    data = t2a.Dataset.from_arrays(ids=np.arange(2**23, dtype=np.int32).reshape(-1, 2**11))
    saved(data, path, request.param)
    return path, data


@pytest.mark.parametrize(
    "change",
    [lambda d: d, lambda d: t2a.pack(d, 5000, seed=0), lambda d: t2a.windows(d, 1024, 512)],
    ids=["plain", "packed", "windows"],
)
def test_batching_does_not_load_the_values(large, change):
    path, data = large

    def first_batch(data):
        return t2a.DataLoader(change(data), 4, shuffle=True, bucket_by="ids", device=False).peek()

    tracemalloc.start()
    try:
        batch = first_batch(t2a.Dataset.load(path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**22
    assert_same_batches([batch], [first_batch(data)])


def test_load_reads_no_values_and_verify_does(tmp_path):
    counting(4).save(tmp_path)
    loaded = t2a.Dataset.load(tmp_path)
    [values] = files(tmp_path, "*.values.npy")
    with values.open("r+b") as file:
        file.seek(-8, os.SEEK_END)
        file.write(np.int64(99).tobytes())
    assert loaded[3] == t2a.Dataset.load(tmp_path)[3] == {"ids": [3, 3, 3, 99]}
    with pytest.raises(ValueError, match=rf"{values.name} fails its checksum: restore"):
        t2a.Dataset.load(tmp_path, verify=True)


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (Path.unlink, FileNotFoundError, "is missing"),
        (lambda file: shutil.rmtree(file.parent), FileNotFoundError, "is missing"),
        (lambda file: os.truncate(file, 130), ValueError, r"is cut off or changed \(130 bytes"),
        (lambda file: os.truncate(file, 0), ValueError, "is cut off"),
    ],
)
def test_a_damaged_shard_is_named_at_load_and_later(damage, error, message, tmp_path):
    loaded = saved(counting(200), tmp_path, 12)
    file = files(tmp_path)[30]
    damage(file)
    for use in (lambda: t2a.Dataset.load(tmp_path), lambda: list(loaded)):
        with pytest.raises(error, match=f"{file.parent.name}.* {message}"):
            use()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: json.dumps(json.loads(text) | {"version": 3}), "version 3, newer.*upgrade"),
        (lambda text: text[:50], "cut off"),
        (lambda text: text.replace('"rows": 4', '"rows": 3'), "edited or damaged"),
    ],
)
def test_a_bad_manifest_is_refused_and_can_be_written_over(edit, message, tmp_path):
    counting(4).save(tmp_path)
    manifest = tmp_path / "dataset.json"
    manifest.write_text(edit(manifest.read_text()))
    with pytest.raises(ValueError, match=message):
        t2a.Dataset.load(tmp_path)
    assert list(saved(counting(2), tmp_path)) == list(counting(2))


def test_no_dataset_at_the_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="check the path"):
        t2a.Dataset.load(tmp_path / "absent")


def test_other_files_are_left_alone(tmp_path):
    notes = tmp_path / "dataset.json"
    notes.write_text("[1, 2]")
    with pytest.raises(FileExistsError, match="is a file"):
        counting(2).save(notes)
    with pytest.raises(FileExistsError, match="not part of a Dataset"):
        counting(2).save(tmp_path)
    (tmp_path / "shards" / "mine").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="not part of a Dataset"):
        counting(2).save(tmp_path)
    notes = notes.rename(tmp_path / "shards" / "mine" / "notes.json")
    counting(2).save(tmp_path)
    assert notes.read_text() == "[1, 2]"


@pytest.mark.parametrize("shard_values", [12, 1000])
def test_saving_over_itself(shard_values, tmp_path):
    data = counting(200)
    loaded = saved(saved(data, tmp_path, shard_values), tmp_path, shard_values)
    assert list(loaded) == list(data)
    assert list(saved(loaded[::-2], tmp_path)) == list(data[::-2])
    assert len(files(tmp_path)) == 3  # values, offsets and the source index


def test_a_small_dataset_outlives_its_folder(tmp_path):
    old = saved(counting(5), tmp_path)
    counting(5, start=7).save(tmp_path)
    assert list(old) == list(counting(5))


def test_a_folder_can_move(tmp_path):
    counting(5).save(tmp_path / "here")
    assert list(t2a.Dataset.load((tmp_path / "here").rename(tmp_path / "there"))) == list(
        counting(5)
    )


def test_a_pickle_holds_the_path_and_not_the_values(large):
    path, data = large
    loaded = t2a.Dataset.load(path)
    assert loaded[7] == data[7]
    pickled = pickle.dumps(loaded[5:9])
    assert len(pickled) < 50_000
    assert_same_data(pickle.loads(pickled), data[5:9])


def test_a_pickle_never_reads_another_dataset_at_its_path(tmp_path):
    pickled = pickle.dumps(saved(counting(5), tmp_path / "data"))
    shutil.rmtree(tmp_path / "data")
    counting(5, start=7).save(tmp_path / "data")
    with pytest.raises(FileNotFoundError, match="if the Dataset was replaced, load it again"):
        list(pickle.loads(pickled))
