"""Fitting and encoding a whole source, in parts: in this process, or on an executor."""

import collections
import contextlib
import functools
import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple, TypeAlias, TypeVar

from text2array_jax._src.core.chunks import Chunk, chunks
from text2array_jax._src.core.display import progress
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.rows import Chained
from text2array_jax._src.core.samples import is_indexable
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.fields.base import Counting
from text2array_jax._src.fields.sources import MissingSource
from text2array_jax._src.readers.records import Records
from text2array_jax._src.schema.encoding import Encoded, encode_chunk
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.storage.folders import growth
from text2array_jax._src.tokens.counting import Counts

T = TypeVar("T")
#: Files or byte ranges that a worker reads itself, or samples that the caller held in memory.
Part: TypeAlias = tuple[Records, ...] | list[Chunk]
#: Takes the samples of a part, of which there is at least one, and the part itself.
Job: TypeAlias = Callable[[Iterator[Chunk], Any], T]
#: The field names of tuple samples.
Names: TypeAlias = Sequence[str] | None
#: The keys that a job reads from each sample.
Keys: TypeAlias = tuple[str, ...]

_PARTS, _LEAST_BYTES, _MOST_BYTES, _HELD_WEIGHT = 16, 1 << 18, 1 << 26, 1 << 22
_SIZE_TOLERANCE = 16


def fit(state: SchemaState, samples: Any, names: Names, executor: Executor | None) -> SchemaState:
    """The fields of ``state``, fitted to ``samples``. Those are read only if a field needs that."""
    state = SchemaState(state.fields)
    needed = any(codec.counting is Counting.NEEDED for codec in state.codecs.values())
    liked = any(codec.counting is Counting.IF_READABLE for codec in state.codecs.values())
    if not needed and (not liked or isinstance(samples, Iterator)):  # keep a generator for encode
        return state
    job = functools.partial(_count, state)
    return _fitted(state, run("Fitting", job, state.sources, samples, names, executor))


def _fitted(state: SchemaState, results: Iterator[dict[str, Counts]]) -> SchemaState:
    """``state`` fitted to the counts of each part."""
    if (counts := next(results, None)) is None:
        if any(codec.counting is Counting.NEEDED for codec in state.codecs.values()):
            raise ValueError("there are no samples to fit on: check the file or the list")
        return state
    for later in results:
        for name in counts:
            counts[name].merge(later[name])
    return state.fitted(counts)


def _count(state: SchemaState, stream: Iterator[Chunk], _: Part) -> dict[str, Counts]:
    codecs = [each for each in state.codecs.values() if each.counting is not Counting.NO]
    counts = {codec.name: Counts() for codec in codecs}
    for chunk in stream:
        for codec in codecs:
            try:
                codec.count(chunk, counts[codec.name])
            except MissingSource:
                if codec.counting is Counting.NEEDED:
                    raise
    return counts


def encode(
    state: SchemaState, samples: Any, names: Names, executor: Executor | None, serving: bool
) -> Dataset:
    """``samples`` as a Dataset in memory."""
    job = functools.partial(_encode, state if executor is None else state.without_counts(), serving)
    return _dataset(state, list(run("Encoding", job, state.sources, samples, names, executor)))


def fit_encode(state: SchemaState, samples: Any, names: Names) -> tuple[SchemaState, Dataset]:
    """:func:`fit` and :func:`encode` in one pass, whose chunks are held until all are counted."""
    unfitted = SchemaState(state.fields)
    held: collections.deque[Chunk] = collections.deque()

    def hold(chunk: Chunk) -> Chunk:
        held.append(chunk)
        return chunk

    def count(stream: Iterator[Chunk], part: Part) -> dict[str, Counts]:
        return _count(unfitted, map(hold, stream), part)

    state = _fitted(unfitted, run("Fitting", count, state.sources, samples, names, None))
    encoded = [encode_chunk(state, held.popleft())[0] for _ in range(len(held))]
    return state, _dataset(state, encoded)


def encode_chunks(state: SchemaState, stream: Iterable[Chunk]) -> Dataset:
    """Some chunks as a Dataset in memory, with no progress bar."""
    job = functools.partial(_encode, state, False)
    return _dataset(state, _work_on(job, stream, (), {}, tick=lambda _: None))


def _dataset(state: SchemaState, parts: list[Encoded]) -> Dataset:
    encoded = Encoded.join(parts or [encode_chunk(state, Chunk([]))[0]], state.windowed)
    encoded.review(state)
    encoded.table.count_skipped(encoded.skipped)
    return Dataset(encoded.finished(state))


def _encode(state: SchemaState, serving: bool, stream: Iterator[Chunk], _: Part) -> Encoded:
    encoded = [encode_chunk(state, chunk, serving)[0] for chunk in stream]
    return Encoded.join(encoded, state.windowed)


def parts(samples: Any, names: Names) -> Iterator[Part]:
    """``samples`` in parts that depend on nothing else, so that a rerun finds the same."""
    if isinstance(samples, Records):
        return iter(divide_files(samples, Division())[0])
    return _held_parts(chunks(samples, names))


def _held_parts(stream: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    held, weight, before = [], 0, 0
    for chunk in stream:
        held.append(chunk)
        weight += chunk.weight()
        if weight >= _HELD_WEIGHT * growth(before):
            yield held
            held, weight, before = [], 0, before + weight
    if held:
        yield held


class Division(NamedTuple):
    """How files were divided into parts. A manifest holds it, so its keys may not change."""

    #: About how many bytes a part has. Larger files are cut, and smaller ones share a part.
    size: int = 0
    #: The keys of the small files that begin a part, and of those that end one.
    firsts: Sequence[str] = ()
    lasts: Sequence[str] = ()


def divide_files(records: Records, earlier: Division) -> tuple[list[Part], Division]:
    """The parts of some files. Those of an ``earlier`` division recur, unless their files changed.

    It is given up once the corpus calls for parts of quite another size.
    """
    size = min(max(records._file_bytes() // _PARTS, _LEAST_BYTES), _MOST_BYTES)
    if size / _SIZE_TOLERANCE < earlier.size < size * _SIZE_TOLERANCE:
        size = earlier.size
    else:
        earlier = Division()
    firsts, lasts = set(earlier.firsts), set(earlier.lasts)
    groups: list[list[Records]] = []
    room = 0
    for piece in records.parts(size):
        key, file_bytes = _file_key(piece), piece._file_bytes()
        if room <= 0 or file_bytes >= size or key in firsts:
            groups.append([])
            room = size
        groups[-1].append(piece)
        room = 0 if key in lasts else room - file_bytes
    small = [group for group in groups if group[0]._file_bytes() < size]
    ends = [[_file_key(group[at]) for group in small] for at in (0, -1)]
    return [tuple(group) for group in groups], Division(size, *ends)


def _file_key(piece: Records) -> str:
    return digest(piece.paths)[:12]


def run(
    title: str,
    job: Job[T],
    keys: Keys,
    samples: Any,
    names: Names,
    executor: Any,
    work: Iterable[Any] | None = None,
) -> Iterator[T]:
    """The results of ``job`` on the parts of ``samples``, in order, under a progress bar.

    ``work`` gives those parts. Without it and with no executor, all samples are one part.
    """
    if work is None:
        work = [chunks(samples, names, keys)] if executor is None else parts(samples, names)
    any_samples = False
    with progress(title, samples) as bar:
        memory: dict[object, Any] = {}
        here = (_work_on(job, part, keys, memory, bar.update) for part in work)
        there = _remotely(job, work, keys, executor, bar.update)
        for results in here if executor is None else there:
            any_samples = any_samples or bool(results)
            yield from results
    if not any_samples and isinstance(samples, Iterator) and not is_indexable(samples):
        raise ValueError(
            "the samples come from a generator that is used up, as after fit: pass a list or "
            "read(), or make the generator anew"
        )


def _work_on(
    job: Job[T], part: Part | Iterable[Chunk], keys: Keys, memory: dict[object, Any], tick: Any
) -> list[T]:
    """The result of ``job``, in a list that is empty if ``part`` is. ``tick`` counts samples."""

    def stream() -> Iterator[Chunk]:
        for chunk in chunks(Chained(part), None, keys) if isinstance(part, tuple) else part:
            chunk.across_chunks = memory
            yield chunk
            tick(len(chunk))

    rest = stream()
    return [job(itertools.chain([first], rest), part) for first in itertools.islice(rest, 1)]


def _in_worker(job: Job[T], part: Part, keys: Keys, _call: str) -> tuple[list[T], int]:
    """What :func:`_work_on` gives, and how many samples it read."""
    sizes: list[int] = []
    results = _work_on(job, part, keys, {}, sizes.append)
    return results, sum(sizes)


def _remotely(
    job: Job[T], work: Iterable[Part], keys: Keys, executor: Any, tick: Any
) -> Iterator[list[T]]:
    if not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor (got {executor!r}): pass a "
            "ProcessPoolExecutor, or a Dask client's get_executor()"
        )
    pending: collections.deque[Future[tuple[list[T], int]]] = collections.deque()

    def next_results() -> list[T]:
        results, read = pending.popleft().result()
        tick(read)
        return results

    try:
        for part in work:
            # One opaque callable, so that no executor searches the arguments; and never the same,
            # as Dask would answer it from memory though its files may have changed.
            call = functools.partial(_in_worker, job, part, keys, uuid.uuid4().hex)
            pending.append(executor.submit(call))
            if len(pending) >= (16 if isinstance(part, list) else 256):
                yield next_results()
        while pending:
            yield next_results()
    finally:
        for future in pending:
            with contextlib.suppress(Exception):  # a lost cluster must not hide the first error
                future.cancel()
