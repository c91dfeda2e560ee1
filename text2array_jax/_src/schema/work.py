"""Dividing samples into parts, and running a job on each: here, or on an executor."""

import collections
import contextlib
import functools
import itertools
import os
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any, TypeAlias, TypeVar

from text2array_jax._src.core.chunks import Chunk, chunks
from text2array_jax._src.readers.records import Records

T = TypeVar("T")
#: Files or byte ranges that a worker reads itself, or samples that the caller held in memory.
Part: TypeAlias = tuple[Records, ...] | list[Chunk]
#: Takes a part, and a function to tell of each number of samples done.
Job: TypeAlias = Callable[[Part, Callable[[int], object]], T]

_PARTS, _LEAST_BYTES, _MOST_BYTES, _HELD_WEIGHT = 16, 1 << 18, 1 << 26, 1 << 22


def parts(samples: Any, names: Sequence[str] | None) -> Iterator[Part]:
    """``samples`` in parts that depend on nothing else, so that a rerun finds the same."""
    if isinstance(samples, Records):
        size = min(max(_file_bytes(samples) // _PARTS, _LEAST_BYTES), _MOST_BYTES)
        return map(tuple, _gathered(samples.parts(size), _file_bytes, size))
    return _gathered(chunks(samples, names), Chunk.weight, _HELD_WEIGHT)


def _file_bytes(records: Records) -> int:
    return sum(map(os.path.getsize, records.paths))


def _gathered(items: Iterable[T], weigh: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """``items`` in consecutive lists, each of which ends once it weighs ``enough``."""
    held, weight = [], 0
    for item in items:
        held.append(item)
        weight += weigh(item)
        if weight >= enough:
            yield held
            held, weight = [], 0
    if held:
        yield held


def chunks_of(part: Part) -> Iterator[Chunk]:
    """The samples of ``part``."""
    if isinstance(part, list):
        return iter(part)
    return itertools.chain.from_iterable(map(chunks, part))


def _remotely(job: Job[T], part: Part, _token: str) -> T:
    """Run ``job`` with no progress bar.

    Dask answers a call that it has seen from memory, though its files may have changed since.
    ``_token`` makes each call a new one.
    """
    return job(part, lambda _: None)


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
            # One opaque callable, so that no executor searches the arguments.
            call = functools.partial(_remotely, job, part, uuid.uuid4().hex)
            pending.append(executor.submit(call))
            if len(pending) >= (16 if isinstance(part, list) else 256):
                yield next_result()
        while pending:
            yield next_result()
    finally:
        for future in pending:
            with contextlib.suppress(Exception):  # a lost cluster must not hide the first error
                future.cancel()
