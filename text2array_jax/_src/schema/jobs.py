"""Fitting and encoding a whole source: in this process or on an executor, in memory or to disk."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import attrs

from text2array_jax._src.core.chunks import Chunk, chunks
from text2array_jax._src.core.files import PathLike, digest, document_bytes
from text2array_jax._src.core.progress import progress
from text2array_jax._src.core.samples import is_indexable
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.shards import write_shard
from text2array_jax._src.data.storage import writing
from text2array_jax._src.data.traits import Traits
from text2array_jax._src.schema import work
from text2array_jax._src.schema.encoding import encode_chunk
from text2array_jax._src.schema.fitting import Tally, count, fitted
from text2array_jax._src.schema.notes import Encoded, Notes
from text2array_jax._src.schema.saving import FORMAT, to_content
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.writing import schema_key, write_part
from text2array_jax._src.tokens.vocab import Vocab

Tick = Callable[[int], object]
Names = Sequence[str] | None


def fit(spec: Spec, samples: Any, names: Names, executor: Executor | None) -> Spec:
    """``spec`` with what ``samples`` show. They are read only if a field needs that."""
    tally = Tally()
    if spec.unfitted() or spec.unmarked():
        with progress("Fitting", samples) as bar:
            if executor is None:
                tally = count(spec, chunks(samples, names), bar.update)
            else:
                job, parts = functools.partial(_count_part, spec), work.parts(samples, names)
                for part in work.run(job, parts, executor, bar, lambda part: part.samples):
                    tally.add(part)
        if not tally.samples:
            _refuse_used_up(samples)
            raise ValueError("there are no samples to fit on: check the file or the list")
    return fitted(spec, tally)


def encode(spec: Spec, samples: Any, names: Names, executor: Executor | None) -> Dataset:
    """``samples`` as a Dataset in memory."""
    with progress("Encoding", samples) as bar:
        if executor is None:
            pieces = _encode_chunks(spec, chunks(samples, names), bar.update)
        else:
            job = functools.partial(_encode_part, _without_counts(spec))
            parts = work.parts(samples, names)
            pieces = list(work.run(job, parts, executor, bar, lambda piece: piece.notes.read))
    whole = Encoded.concat(
        [piece for piece in pieces if piece.notes.read] or [_nothing(spec, samples)]
    )
    whole.notes.warn()
    return Dataset(whole.columns, _with_tokens(spec, whole.notes), whole.notes.skipped)


def write(
    spec: Spec,
    samples: Any,
    names: Names,
    executor: Executor | None,
    path: PathLike,
    with_schema: bool = False,
) -> Dataset:
    """``samples`` as a Dataset in the folder ``path``."""
    light, parts = _without_counts(spec), work.parts(samples, names)
    with writing(path) as target:
        job = functools.partial(write_part, light, schema_key(light), target)
        with progress("Encoding", samples) as bar:
            results = work.run(job, parts, executor, bar, lambda own: sum(n.read for _, n in own))
            shards = [shard for result in results for shard in result]
        if not shards:
            nothing = _nothing(spec, samples)
            shards = [(write_shard(target.shard(), nothing.columns), nothing.notes)]
        entries, notes = [entry for entry, _ in shards], Notes.total([own for _, own in shards])
        skipped = {digest([entry["columns"] for entry in entries])[:16]: notes.skipped}
        schema = document_bytes("schema", FORMAT, to_content(spec)) if with_schema else None
        target.finish(entries, _with_tokens(spec, notes), skipped, schema)
        notes.warn()
        return Dataset.load(path)


def _without_counts(spec: Spec) -> Spec:
    """``spec`` without the counts, which encoding does not need and which can be large."""
    vocab = Vocab({name: copy.copy(store) for name, store in spec.vocab.items()})
    for store in vocab.values():
        store.counts.clear()
    return attrs.evolve(spec, vocab=vocab)


def _with_tokens(spec: Spec, notes: Notes) -> dict[str, Traits]:
    """The traits with the token of each id, which parts travel without."""
    tokens = dict(spec.vocab) | {name: codec.tokens for name, codec in spec.codecs.items()}
    return {name: attrs.evolve(own, tokens=tokens.get(name)) for name, own in notes.traits.items()}


def _count_part(spec: Spec, part: work.Part, tick: Tick) -> Tally:
    return count(spec, work.chunks_of(part), tick)


def _encode_chunks(spec: Spec, stream: Iterable[Chunk], tick: Tick) -> list[Encoded]:
    pieces = []
    for chunk in stream:
        pieces.append(encode_chunk(spec, chunk)[0])
        tick(len(chunk))
    return pieces


def _encode_part(spec: Spec, part: work.Part, tick: Tick) -> Encoded:
    return Encoded.concat(_encode_chunks(spec, work.chunks_of(part), tick) or [_nothing(spec, ())])


def _refuse_used_up(samples: Any) -> None:
    if isinstance(samples, Iterator) and not is_indexable(samples):
        raise ValueError(
            "the samples come from a generator that is used up, as after fit: pass a list or "
            "read(), or make the generator anew"
        )


def _nothing(spec: Spec, samples: Any) -> Encoded:
    """The columns of no samples."""
    _refuse_used_up(samples)
    return encode_chunk(spec, Chunk([]))[0]
