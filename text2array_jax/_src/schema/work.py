"""Dividing samples into parts, and running a job on each: here, or on an executor."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any, TypeAlias, TypeVar

from text2array_jax._src.core.chunks import Chunk, chunks
from text2array_jax._src.readers.records import Records

T = TypeVar("T")
#: Files or byte ranges that a worker reads itself, or samples that the caller held in memory.
Part: TypeAlias = Records | list[Chunk]
#: Takes a part, and a function to tell of each number of samples done.
Job: TypeAlias = Callable[[Part, Callable[[int], object]], T]

_PARTS, _LEAST_BYTES, _MOST_BYTES, _HELD_WEIGHT = 16, 1 << 18, 1 << 26, 1 << 22


def parts(samples: Any, names: Sequence[str] | None) -> Iterator[Part]:
    """``samples`` in parts that depend on nothing else, so that a rerun finds the same."""
    if isinstance(samples, Records):
        size = sum(map(os.path.getsize, samples.paths)) // _PARTS
        yield from samples.parts(min(max(size, _LEAST_BYTES), _MOST_BYTES))
        return
    held: list[Chunk] = []
    weight = 0
    for chunk in chunks(samples, names):
        held.append(chunk)
        weight += chunk.weight()
        if weight >= _HELD_WEIGHT:
            yield held
            held, weight = [], 0
    if held:
        yield held


def chunks_of(part: Part) -> Iterator[Chunk]:
    """The samples of ``part``."""
    return iter(part) if isinstance(part, list) else chunks(part)


def _ignore(_: int) -> None:
    """Stands in for the progress bar, which a worker cannot reach."""


def run(
    job: Job[T], work: Iterable[Part], executor: Executor | None, bar: Any, size: Callable[[T], int]
) -> Generator[T, None, None]:
    """The results of ``job``, in order. ``size`` gives the number of samples behind one."""
    if executor is None:
        for part in work:
            yield job(part, bar.update)
        return
    if not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor (got {executor!r}): pass a "
            "ProcessPoolExecutor, or a Dask client's get_executor()"
        )
    pending: collections.deque[Future[T]] = collections.deque()

    def next_result() -> T:
        result = pending.popleft().result()
        bar.update(size(result))
        return result

    try:
        for part in work:
            # One opaque callable, so that no executor searches or hashes the arguments.
            pending.append(executor.submit(functools.partial(job, part, _ignore)))
            if len(pending) >= (16 if isinstance(part, list) else 256):
                yield next_result()
        while pending:
            yield next_result()
    finally:
        for future in pending:
            with contextlib.suppress(Exception):  # a lost cluster must not hide the first error
                future.cancel()
