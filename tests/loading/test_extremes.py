"""Very long samples, very large options and arrays with no cells."""

import contextlib
import itertools
import tracemalloc

import numpy as np
import pytest

import text2array_jax as t2a


@contextlib.contextmanager
def at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()


def repeated(**fields):
    return t2a.Dataset.from_arrays({name: [own] for name, own in fields.items()})[[0] * 4096]


def long_texts():
    return t2a.Dataset.from_arrow(repeated(text="x" * 20_000)[:1].to_arrow())[[0] * 4096]


CAP = {"ids": t2a.Pad(max_len=512)}
LONG = {
    "capped": lambda: (repeated(ids=np.arange(50_000)), CAP),
    "inner cap": lambda: (repeated(ids=[np.arange(50_000)]), {"ids": t2a.Pad(max_len=(None, 8))}),
    "windows": lambda: (t2a.pack(t2a.windows([{"ids": np.arange(10**6)}], 10_000), 128), None),
    "strings": lambda: (repeated(text="x" * 20_000), None),
    "stored strings": lambda: (long_texts(), None),
}


@pytest.mark.parametrize("name", LONG)
def test_memory_follows_the_batch(name):
    data, pad = LONG[name]()
    with at_most(50):
        batch = next(iter(t2a.DataLoader(data, 16, pad=pad, device=False)))
    wanted = t2a.collate(list(data[:16]), pad=pad)
    for field in wanted:
        np.testing.assert_array_equal(batch[field], wanted[field])


def sparse_document(path, size):
    """Tokens that are 0 but for the last, in a file that takes no room."""
    tokens = np.memmap(path, np.uint8, "w+", shape=(1, size))
    tokens[0, -1] = 7
    return t2a.Dataset.from_arrays(ids=tokens)


@pytest.mark.slow
def test_a_document_of_three_billion_tokens(tmp_path):
    size, length = 3 * 10**9, 10**5
    data = sparse_document(tmp_path / "tokens", size)
    assert data.lengths("ids").tolist() == [size]
    cut = t2a.windows(data, length)
    batches = list(
        t2a.DataLoader(cut, 4096, pad={"ids": t2a.Pad(max_len=1, overflow="truncate_left")})
    )
    starts = itertools.chain.from_iterable(batch["window_start"].tolist() for batch in batches)
    assert list(starts) == list(range(0, size, length))
    assert batches[-1]["ids"][-1, 0] == 7
    assert t2a.DataLoader(data, 1, pad=CAP).report().truncated == {"ids": 1}
    with pytest.raises(ValueError, match="padded to 3,000,000,000"):
        t2a.DataLoader(data, 1)


def test_window_starts_that_need_64_bits_are_announced(tmp_path):
    with pytest.warns(UserWarning, match="jax_enable_x64"):
        cut = t2a.windows(sparse_document(tmp_path / "tokens", 5 * 10**9), 10**5)
    assert cut[-1]["window_start"] == 5 * 10**9 - 10**5


SHORT = t2a.Dataset.from_arrays(ids=[[1, 2], [3]] * 8)
PATHS = {
    "loader": lambda pad: t2a.DataLoader(SHORT, 16, pad=pad, device=False).peek(),
    "buckets": lambda pad: t2a.DataLoader(SHORT, 16, pad=pad, bucket_by="ids", device=False).peek(),
    "any shape": lambda pad: t2a.DataLoader(SHORT, 16, pad=pad, max_shapes=None).peek(),
    "collate": lambda pad: t2a.collate(SHORT, pad=pad),
}


@pytest.mark.parametrize("path", PATHS)
def test_huge_options(path):
    for size in (2**40, 2**70):
        batch = PATHS[path]({"ids": t2a.Pad(max_len=size)})
        assert batch["ids"].tolist() == [[1, 2], [3, 0]] * 8
    for pad in (t2a.Pad(length=10**8), t2a.Pad(length=2**70), t2a.Pad(multiple_of=2**40)):
        with at_most(10), pytest.raises(ValueError, match="field 'ids' would be padded to"):
            PATHS[path]({"ids": pad})


def test_a_row_too_long_for_an_axis():
    with pytest.raises(ValueError, match=r"length must be under 2\*\*31"):
        t2a.pack(SHORT, 2**32 + 2)


def test_empty_arrays_keep_their_inner_shape(tmp_path):
    samples = [{"boxes": np.zeros((0, 3))}] * 40
    t2a.Dataset.from_samples(samples).save(tmp_path)
    sources = [
        samples,
        t2a.Dataset.from_arrays(boxes=np.zeros((4, 0, 3))),
        t2a.Dataset.load(tmp_path),
        [*samples, {"boxes": np.ones((2, 3))}],
    ]
    for source in sources:
        loader = t2a.DataLoader(source, 2)
        assert t2a.collate(source[:2])["boxes"].shape == loader.peek()["boxes"].shape == (2, 0, 3)
        assert {"boxes": (2, 0, 3)} in loader.shapes
