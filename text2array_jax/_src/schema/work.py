"""Fitting and encoding a whole source, in parts: in this process, or on an executor."""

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
from text2array_jax._src.core.progress import progress
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import is_indexable
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.readers.records import Records
from text2array_jax._src.schema.encoding import Encoded, encode_chunk
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.tokens.counting import Counts

T = TypeVar("T")
#: Files or byte ranges that a worker reads itself, or samples that the caller held in memory.
Part: TypeAlias = tuple[Records, ...] | list[Chunk]
#: Is told of each number of samples done.
Tick: TypeAlias = Callable[[int], object]
Job: TypeAlias = Callable[[Part, Tick], T]
#: The field names of tuple samples.
Names: TypeAlias = Sequence[str] | None

_PARTS, _LEAST_BYTES, _MOST_BYTES, _HELD_WEIGHT = 16, 1 << 18, 1 << 26, 1 << 22


def fit(state: SchemaState, samples: Any, names: Names, executor: Executor | None) -> SchemaState:
    """The fields of ``state``, fitted to ``samples``. Those are read only if a field needs that."""
    state = SchemaState(state.fields)
    read, counts = _count(state, (), lambda _: None)
    if not counts:
        return state
    with progress("Fitting", samples) as bar:
        if executor is None:
            read, counts = _count(state, chunks(samples, names), bar.update)
        else:
            job = functools.partial(_count_part, state)
            for size, found in run(job, parts(samples, names), executor, bar, lambda own: own[0]):
                read += size
                for name in counts:
                    counts[name].merge(found[name])
    if not read:
        _refuse_used_up(samples)
        raise ValueError("there are no samples to fit on: check the file or the list")
    return state.fitted(counts)


def _count(
    state: SchemaState, stream: Iterable[Chunk], tick: Tick
) -> tuple[int, dict[str, Counts]]:
    """The number of samples, and the counts of each field that wants them."""
    read, counts = 0, {name: Counts() for name, own in state.codecs.items() if own.counts_samples}
    for chunk in stream:
        for name in counts:
            state.codecs[name].count(chunk, counts[name])
        read += len(chunk)
        tick(len(chunk))
    return read, counts


def _count_part(state: SchemaState, part: Part, tick: Tick) -> tuple[int, dict[str, Counts]]:
    return _count(state, chunks_of(part), tick)


def encode(state: SchemaState, samples: Any, names: Names, executor: Executor | None) -> Dataset:
    """``samples`` as a Dataset in memory."""
    with progress("Encoding", samples) as bar:
        if executor is None:
            encoded = _encode(state, chunks(samples, names), bar.update)
        else:
            job = functools.partial(_encode_part, state.without_counts())
            results = run(
                job,
                parts(samples, names),
                executor,
                bar,
                lambda own: sum(e.stats.read for e in own),
            )
            encoded = [each for result in results for each in result]
    table, stats = Encoded.join(encoded or [encode_nothing(state, samples)])
    stats.review(state)
    table.count_skipped(stats.skipped)
    return Dataset(with_tokens(state, table))


def _encode(state: SchemaState, stream: Iterable[Chunk], tick: Tick) -> list[Encoded]:
    encoded = []
    for chunk in stream:
        encoded.append(encode_chunk(state, chunk)[0])
        tick(len(chunk))
    return encoded


def _encode_part(state: SchemaState, part: Part, tick: Tick) -> list[Encoded]:
    """The samples of ``part`` in one table, unless there are none."""
    encoded = _encode(state, chunks_of(part), tick)
    return encoded and [Encoded.join(encoded)]


def encode_nothing(state: SchemaState, samples: Any) -> Encoded:
    """The fields of ``samples`` that turned out to be none."""
    _refuse_used_up(samples)
    return encode_chunk(state, Chunk([]))[0]


def _refuse_used_up(samples: Any) -> None:
    if isinstance(samples, Iterator) and not is_indexable(samples):
        raise ValueError(
            "the samples come from a generator that is used up, as after fit: pass a list or "
            "read(), or make the generator anew"
        )


def with_tokens(state: SchemaState, table: FieldTable[Ragged]) -> FieldTable[Ragged]:
    """``table`` with the token of each id, which parts travel without."""
    for name, field in table.items():
        if (tokens := state.codecs[name].tokens()) is not None:
            table[name] = field.replace(info=field.info._replace(tokens=tuple(tokens)))
    return table


def parts(samples: Any, names: Names) -> Iterator[Part]:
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
