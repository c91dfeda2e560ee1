"""Comparisons and child processes, for the tests of storage and of other libraries."""

import contextlib
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

import text2array_jax as t2a

ROOT = Path(__file__).parents[2]
TIMEOUT = 120


def assert_same_batch(found, wanted):
    """Equal fields, dtypes, lengths, segments and indices."""
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_array_equal(np.asarray(one), np.asarray(other), strict=True)


def assert_same_batches(found, wanted):
    found, wanted = list(found), list(wanted)
    assert len(found) == len(wanted) > 0
    for one, other in zip(found, wanted, strict=True):
        assert_same_batch(one, other)


def assert_same_data(found, wanted):
    """Equal samples, which are padded alike and have the same statistics."""
    assert found.fields == wanted.fields
    assert list(found) == list(wanted)
    assert repr(found.stats()) == repr(wanted.stats())
    if len(wanted):
        assert_same_batch(t2a.collate(found[-50:]), t2a.collate(wanted[-50:]))


def in_batches(data, size):
    """The batches of a Dataset, made with no other library."""
    return [batch.to_array() for batch in t2a.BatchIterator(data, size)]


@contextlib.contextmanager
def importing_orbax():
    """Orbax, which Grain imports too, names a class that new releases of JAX deprecate."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*SingleDeviceSharding", DeprecationWarning, "orbax")
        yield


@contextlib.contextmanager
def deadline():
    """Fail, where a library would wait for its workers without end."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the workers do not answer"))
    signal.alarm(TIMEOUT)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


@contextlib.contextmanager
def started(function, *arguments):
    """A new process that calls a module's ``function`` with literal arguments."""
    name = function.__name__
    code = f"from {function.__module__} import {name}; {name}(*{arguments!r})"
    with subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=ROOT,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait(process, status=0):
    output, _ = process.communicate(timeout=TIMEOUT)
    assert process.returncode == status, output


def run(function, *arguments, status=0):
    """Call ``function`` in a new process, which must end with ``status``."""
    with started(function, *arguments) as process:
        wait(process, status)
