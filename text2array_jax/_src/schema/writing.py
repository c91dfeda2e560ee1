"""Encoding into the shards of a folder, keeping those that an interrupted run finished."""

import functools
import itertools
import pickle
import sys
import types
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from text2array_jax._src.core.chunks import CHUNK_SIZES, Chunk
from text2array_jax._src.core.files import PathLike, digest
from text2array_jax._src.core.nested import joined
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.source_index import Numbering, is_row_number
from text2array_jax._src.data.table import WINDOW_FIELDS, FieldTable
from text2array_jax._src.fields.sources import fetch
from text2array_jax._src.schema import saving, work
from text2array_jax._src.schema.encoding import Encoded, encode_chunk
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.storage.folders import (
    SHARD_VALUES,
    Entry,
    Target,
    finished_shard,
    shard_columns,
    value_key,
    write_shard,
    writing,
)
from text2array_jax._src.storage.keys import to_stored

_WRAPPERS = staticmethod, classmethod, type(functools.cache(len))


def write(
    state: SchemaState,
    samples: Any,
    names: work.Names,
    executor: Executor | None,
    path: PathLike,
    with_schema: bool = False,
    serving: bool = False,
) -> Dataset:
    """``samples`` as a Dataset in the folder ``path``; ``with_schema`` saves that beside it."""
    sent = state.without_counts()
    with writing(path) as target:
        # A finished shard is skipped by counting its chunks, so chunks must end where they did.
        key = digest([_schema_key(sent), serving, CHUNK_SIZES])
        job = functools.partial(_write_part, sent, serving, key, target)
        results = work.run("Encoding", job, state.sources, samples, names, executor, divide=True)
        shards = joined(list(results))
        shards = shards or [
            _write_shard(state, target.shard(), [encode_chunk(state, Chunk([]))[0]])
        ]
        entries = [entry for entry, _ in shards]
        blank = Encoded.join([own for _, own in shards], state.windowed)
        blank.review(state)
        table = blank.finished(state)
        table.skipped = {digest([entry["columns"] for entry in entries])[:16]: blank.skipped}
        if blank.skipped or state.windowed:  # no worker could know how many were read before it
            before = itertools.accumulate((own.read for _, own in shards), initial=0)
            entries = [own | {"source_offset": n} for own, n in zip(entries, before, strict=False)]
        else:
            table.source_index = Numbering(blank.read)
        description = to_stored(table)[1]
        if state.windowed:
            description["numbered_by_shard"] = WINDOW_FIELDS[:1]
        target.finish(entries, description, saving.to_bytes(state) if with_schema else None)
        return Dataset.load(path)


def _write_part(
    state: SchemaState,
    serving: bool,
    schema_key: str,
    target: Target,
    stream: Iterator[Chunk],
    part: work.Part,
) -> list[tuple[Entry, Encoded]]:
    """The shards of ``part``, each with what encoding it gave, less the samples.

    A shard is named by the Schema, the part and its number. One that is already there is kept
    if its checksums hold and its first samples encode the same now, which they might not if a
    tokenizer depends on something outside the program.
    """
    shards, key = [], _part_key(state, serving, part)
    for number, chunk in enumerate(stream):
        encoded = [encode_chunk(state, chunk, serving)[0]]
        folder = target.shard(schema_key, key, number)
        entry = finished_shard(folder)
        if entry and "read" in entry and _begins_with(folder, entry, encoded[0].table):
            found = entry["read"], entry["skipped"], entry["remarks"]
            shards.append((entry, Encoded(encoded[0].table.blank, chunk.place(0), *found)))
            if entry["last"]:
                break
            for _ in itertools.islice(stream, entry["chunks"] - 1):
                pass
            continue
        size = _values(encoded[0])
        while size < SHARD_VALUES and (more := next(stream, None)) is not None:
            encoded.append(encode_chunk(state, more, serving)[0])
            size += _values(encoded[-1])
        shards.append(_write_shard(state, folder, encoded, last=size < SHARD_VALUES))
    return shards


def _write_shard(
    state: SchemaState, folder: Path, parts: list[Encoded], last: bool = True
) -> tuple[Entry, Encoded]:
    """Write the chunks ``parts``, with what a rerun needs in order to skip them."""
    encoded, place = Encoded.join(parts, state.windowed), "a sample in a shard of an earlier run"
    remarks = {
        name: {t: (n, [(place, words) for _, words in cases[:1]]) for t, (n, cases) in own.items()}
        for name, own in encoded.remarks.items()
    }
    notes = {"chunks": len(parts), "last": last, "remarks": remarks}
    notes |= {"read": encoded.read, "skipped": encoded.skipped}
    in_order = is_row_number(encoded.table.source_index)
    kept = None if in_order else Dataset(encoded.table).source_index
    entry = write_shard(folder, to_stored(encoded.table)[0], kept, **notes)
    return entry, attrs.evolve(encoded, table=encoded.table.blank)


def _values(encoded: Encoded) -> int:
    return sum(len(own.values) + len(own) for own in to_stored(encoded.table)[0].values())


def _begins_with(folder: Path, entry: Entry, table: FieldTable[Ragged]) -> bool:
    columns = to_stored(table)[0]
    for name, stored in shard_columns(folder, entry).items():
        column = columns.get(name)
        if column is None or len(column) > len(stored):
            return False
        found = stored.take(np.arange(len(column)))
        same_offsets = all(map(np.array_equal, found.offsets, column.offsets))
        if not same_offsets or found.values.tobytes() != column.values.tobytes():
            return False
    return True


def _part_key(state: SchemaState, serving: bool, part: work.Part) -> list[object]:
    """What stands for ``part``: its files, or else the values that the fields read."""
    if not isinstance(part, list):
        files: list[object] = [records.fingerprint() for records in part]
        functions = part[0]._functions()
        return [*files, _code_key(functions)] if functions else files
    key: list[object] = [part[0].first]
    for chunk, (name, codec) in itertools.product(part, state.codecs.items()):
        try:
            key += [value_key(fetch(chunk, own, name, optional=True)) for own in codec.sources]
        except Exception:
            encode_chunk(state, chunk, serving)  # says what is wrong with the values
            raise
    return key


def _schema_key(state: SchemaState) -> str:
    """What stands for a Schema, with the user's tokenizers."""
    return digest([saving.to_content(state), _code_key(saving.callables(state))])


def _code_key(functions: Any) -> str:
    """What stands for the code and the state of the user's functions.

    If one of them cannot be looked into, the key is new each time, so no shard is kept.
    """
    try:
        return value_key(functions, _CodePickler)
    except Exception:
        return uuid.uuid4().hex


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
