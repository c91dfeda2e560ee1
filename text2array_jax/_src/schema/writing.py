"""Encoding one part into shards, keeping those that an interrupted run finished."""

import hashlib
import io
import itertools
import pickle
from collections.abc import Callable
from pathlib import Path

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.data.shards import SHARD_VALUES, Entry, finished_shard, write_shard
from text2array_jax._src.data.storage import Target, shard_columns
from text2array_jax._src.schema.encoding import Encoded, Notes, encode_chunk
from text2array_jax._src.schema.fields import AnswerMask
from text2array_jax._src.schema.sources import fetch
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.work import Part, chunks_of


def write_part(
    spec: Spec, spec_key: str, target: Target, part: Part, tick: Callable[[int], object]
) -> list[tuple[Entry, Notes]]:
    """The shards of ``part``.

    A shard is named by the Schema, the part and its number. One that is already there is kept
    if its checksums hold and its first samples encode the same now, which a user's tokenizer of
    unchanged name might not.
    """
    stream, shards = chunks_of(part), []
    key = _content_key(spec, part) if isinstance(part, list) else part.fingerprint()
    for number, chunk in enumerate(stream):
        pieces = [encode_chunk(spec, chunk)[0]]
        folder = target.shard(spec_key, key, number)
        entry = finished_shard(folder)
        if entry is not None and _begins_with(folder, entry, pieces[0]):
            notes = Notes(pieces[0].notes.traits, **entry["notes"])
            shards.append((entry, notes))
            tick(notes.read)
            if entry["last"]:
                break
            for _ in itertools.islice(stream, entry["chunks"] - 1):
                pass
            continue
        tick(len(chunk))
        size, more = _values(pieces[0]), None
        while size < SHARD_VALUES and (more := next(stream, None)) is not None:
            pieces.append(encode_chunk(spec, more)[0])
            size += _values(pieces[-1])
            tick(len(more))
        whole = Encoded.concat(pieces)
        noted = attrs.asdict(whole.notes, filter=lambda field, _: field.name != "traits")
        entry = write_shard(
            folder, whole.columns, chunks=len(pieces), last=size < SHARD_VALUES, notes=noted
        )
        shards.append((entry, whole.notes))
    return shards


def _values(piece: Encoded) -> int:
    return sum(len(column.values) + len(column) for column in piece.columns.values())


def _begins_with(folder: Path, entry: Entry, piece: Encoded) -> bool:
    for name, stored in shard_columns(folder, entry).items():
        column = piece.columns.get(name)
        if column is None or len(column) > len(stored):
            return False
        found = stored.take(np.arange(len(column)))
        if found.values.tobytes() != column.values.tobytes() or not all(
            map(np.array_equal, found.offsets, column.offsets)
        ):
            return False
    return True


def _content_key(spec: Spec, part: list[Chunk]) -> str:
    """A checksum of the values that ``spec`` reads, as samples in memory have no other name."""
    checksum = hashlib.sha256(str(part[0].first).encode())
    for chunk, (name, field) in itertools.product(part, spec.fields.items()):
        sources = (
            ()
            if isinstance(field, AnswerMask)
            else (*getattr(field, "prompt", ()), spec.source(name))
        )
        for source in sources:
            buffer = io.BytesIO()
            pickler = pickle.Pickler(buffer, 5)
            pickler.fast = True  # equal values give equal bytes, whichever objects they share
            try:
                pickler.dump(fetch(chunk, source, name))
            except Exception:
                encode_chunk(spec, chunk)  # says what is wrong with the values
                raise
            checksum.update(buffer.getbuffer())
    return checksum.hexdigest()
