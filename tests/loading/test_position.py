"""A loader keeps its place while other iterators over it come and go."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import text2array_jax as t2a


def make(batch_size=4):
    return t2a.DataLoader([{"x": i} for i in range(20)], batch_size, shuffle=True, device=False)


def place(loader):
    return loader.state_dict()["epoch"], loader.state_dict()["step"]


def run(loader, look=lambda loader: None):
    """Three epochs: each batch, and the place after a `look` at the loader."""
    found = []
    for batch in itertools.chain.from_iterable([loader] * 3):
        look(loader)
        found.append((batch.index.tolist(), place(loader)))
    return found


@pytest.mark.parametrize("batch_size", [4, 10, 20])
@pytest.mark.parametrize(
    "look", [np.iterable, lambda loader: next(iter(loader)), lambda loader: loader.peek()]
)
def test_a_look_inside_a_loop_changes_nothing(look, batch_size):
    loader = make(batch_size)
    assert run(loader, look) == run(make(batch_size))
    assert place(loader) == (3, 0)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("keep", [False, True])
def test_inner_iterators_do_not_hold_a_loop_back(count, keep):
    loader, kept = make(), []

    def look(loader):
        inner = iter(loader)
        kept.extend([inner] * keep)
        assert len(list(itertools.islice(inner, count))) == count

    assert [batch for batch, _ in run(loader, look)] == [batch for batch, _ in run(make())]
    assert loader.epoch == 3
    assert keep or place(loader) == (3, 0)


@pytest.mark.parametrize("batch_size", [4, 20])
def test_an_older_iterator_does_not_take_the_loader_back(batch_size):
    loader = make(batch_size)
    older = loader.iter_epoch(0)
    next(older)
    loader.iter_epoch(0)
    found = run(loader, lambda loader: loader.epoch and next(older, None))
    assert found == run(make(batch_size))


def test_a_look_after_restoring_replays_nothing():
    whole, loader = list(make()), make()
    loader.load_state_dict(loader.state_dict() | {"step": 2})
    next(iter(loader))
    assert [b.index.tolist() for b in loader] == [b.index.tolist() for b in whole[2:]]


def test_a_script_may_end_in_the_middle_of_an_epoch():
    program = """
import text2array_jax as t2a
loader = t2a.DataLoader([{"x": [1] * (1 + i % 7)} for i in range(100)], 2)
it = iter(loader)
next(it)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0
    assert "Traceback" not in result.stderr
