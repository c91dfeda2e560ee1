"""Encoding one part into shards, keeping those that an interrupted run finished."""

import functools
import itertools
import pickle
import sys
import types
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.files import digest
from text2array_jax._src.data.shards import (
    SHARD_VALUES,
    Entry,
    finished_shard,
    value_key,
    write_shard,
)
from text2array_jax._src.data.storage import Target, shard_columns
from text2array_jax._src.schema import saving
from text2array_jax._src.schema.encoding import encode_chunk
from text2array_jax._src.schema.fields import AnswerMask, Text
from text2array_jax._src.schema.notes import Encoded, Notes
from text2array_jax._src.schema.sources import fetch
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.text import callables
from text2array_jax._src.schema.work import Part, chunks_of

_WRAPPERS = staticmethod, classmethod, type(functools.cache(len))


def write_part(
    spec: Spec, spec_key: str, target: Target, part: Part, tick: Callable[[int], object]
) -> list[tuple[Entry, Notes]]:
    """The shards of ``part``.

    A shard is named by the Schema, the part and its number. One that is already there is kept
    if its checksums hold and its first samples encode the same now, which they might not if a
    tokenizer depends on something outside the program.
    """
    stream, shards = chunks_of(part), []
    key = _part_key(spec, part)
    for number, chunk in enumerate(stream):
        pieces = [encode_chunk(spec, chunk)[0]]
        folder = target.shard(spec_key, key, number)
        entry = finished_shard(folder)
        if entry is not None and _begins_with(folder, entry, pieces[0]):
            notes = Notes(pieces[0].notes.traits, chunk.place(0), **entry["notes"])
            shards.append((entry, notes))
            tick(notes.read)
            if entry["last"]:
                break
            for _ in itertools.islice(stream, entry["chunks"] - 1):
                pass
            continue
        shards.append(_write_shard(spec, folder, pieces, stream, tick))
    return shards


def _write_shard(
    spec: Spec,
    folder: Path,
    pieces: list[Encoded],
    stream: Iterator[Chunk],
    tick: Callable[[int], object],
) -> tuple[Entry, Notes]:
    """Add chunks to the first of ``pieces`` until they fill a shard. No values outlive the call."""
    tick(pieces[0].notes.read)
    size = _values(pieces[0])
    while size < SHARD_VALUES and (chunk := next(stream, None)) is not None:
        pieces.append(encode_chunk(spec, chunk)[0])
        size += _values(pieces[-1])
        tick(len(chunk))
    whole, last = Encoded.concat(pieces), size < SHARD_VALUES
    noted = whole.notes.recorded()
    return write_shard(
        folder, whole.columns, chunks=len(pieces), last=last, notes=noted
    ), whole.notes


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


def _part_key(spec: Spec, part: Part) -> list[object]:
    """What stands for ``part``: its files, or else the values that ``spec`` reads."""
    if not isinstance(part, list):
        return [records.fingerprint() for records in part]
    key: list[object] = [part[0].first]
    for chunk, (name, field) in itertools.product(part, spec.fields.items()):
        if isinstance(field, AnswerMask):
            continue
        for source in (*getattr(field, "prompt", ()), spec.source(name)):
            try:
                key.append(value_key(fetch(chunk, source, name)))
            except Exception:
                encode_chunk(spec, chunk)  # says what is wrong with the values
                raise
    return key


def schema_key(spec: Spec) -> str:
    """What stands for ``spec``, with the code and the state of the user's tokenizers.

    If one of them cannot be looked into, the key is new each time, so no shard is kept.
    """
    texts = [field for field in spec.fields.values() if isinstance(field, Text)]
    own = [step for text in texts for step in callables(text)]
    try:
        code = value_key(own, _CodePickler)
    except Exception:
        code = uuid.uuid4().hex
    return digest([saving.to_content(spec), code])


class _CodePickler(pickle.Pickler):
    """Writes what functions, classes and modules hold, where a pickle has only their names."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._seen: dict[object, int] = {}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):  # their order differs from process to process
            return sorted(value_key(item, _CodePickler) for item in value)
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, types.ModuleType):
            file = getattr(value, "__file__", None)
            return value.__name__, file and Path(file).read_bytes()
        if isinstance(value, property):
            return [value.fget]
        if type(value) in _WRAPPERS:
            return [value.__wrapped__]
        if not isinstance(value, types.FunctionType | type):
            return None
        if value in self._seen:
            return self._seen[value]
        if str(value.__module__).partition(".")[0] in sys.stdlib_module_names:
            return value.__module__, value.__qualname__
        self._seen[value] = len(self._seen)
        if isinstance(value, type):
            members = vars(value).items()
            return value.__bases__, [(n, v) for n, v in members if n == "__call__" or n[:2] != "__"]
        scope = value.__globals__
        return (
            (value.__code__, value.__defaults__, value.__kwdefaults__),
            [cell.cell_contents for cell in value.__closure__ or ()],
            [scope[name] for name in _names(value.__code__) if name in scope],
        )


def _names(code: types.CodeType) -> Iterator[str]:
    """The names that ``code`` and the functions inside it use."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)
