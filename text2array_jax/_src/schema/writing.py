"""Encoding into the shards of a folder, keeping those that an earlier run finished."""

import copy
import functools
import itertools
import pickle
import sys
import types
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, cast

import attrs

from text2array_jax._src.core.chunks import CHUNK_SIZES, Chunk
from text2array_jax._src.core.files import PathLike, digest
from text2array_jax._src.core.nested import joined
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.urls import Url
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.source_index import Numbering, is_row_number
from text2array_jax._src.data.table import WINDOW_FIELDS, FieldTable
from text2array_jax._src.fields.sources import fetch
from text2array_jax._src.readers.records import Records
from text2array_jax._src.schema import saving, work
from text2array_jax._src.schema.encoding import Encoded, encode_chunk
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.storage.folders import SHARD_VALUES, Target, growth, value_key, writing
from text2array_jax._src.storage.keys import to_stored
from text2array_jax._src.storage.shard_files import FORMAT, Entry, finished_shard, write_shard

_WRAPPERS = staticmethod, classmethod, type(functools.cache(len))
#: A part's first samples are always encoded: at most so many, of about this weight in all.
_PROBED_SAMPLES, _PROBED_WEIGHT = 32, 1 << 15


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
        key = digest([_schema_key(sent), serving, CHUNK_SIZES, FORMAT])
        parts: Iterable[work.Part]
        if isinstance(samples, Records):
            earlier = work.Division(**target.earlier().get("division", {}))
            parts, division = work.divide_files(samples, earlier)
            noted, scale = {"division": division._asdict()}, growth(samples._file_bytes())
        else:
            parts, noted, scale = work.parts(samples, names), {}, 1
        job = functools.partial(_write_part, sent, serving, key, target, scale)
        results = work.run("Encoding", job, state.sources, samples, names, executor, parts)
        shards = joined(list(results))
        if not shards:
            nothing = encode_chunk(state, Chunk([]))[0]
            shards = [_write_shard(state, target.shard(target.generation), [nothing], last=True)]
        entries, description = _described(state, shards)
        target.finish(entries, description | noted, saving.to_bytes(state) if with_schema else None)
        return Dataset.load(path)


def _described(
    state: SchemaState, shards: list[tuple[Entry, Encoded]]
) -> tuple[list[Entry], dict[str, Any]]:
    """The entries of a manifest, and its description of the fields."""
    entries = [entry for entry, _ in shards]
    blank = Encoded.join([encoded for _, encoded in shards], state.windowed)
    blank.review(state)
    table = blank.finished(state)
    table.skipped = {digest([entry["columns"] for entry in entries])[:16]: blank.skipped}
    if blank.skipped or state.windowed:  # no worker could know how many were read before it
        before = itertools.accumulate((encoded.read for _, encoded in shards), initial=0)
        entries = [entry | {"source_offset": n} for entry, n in zip(entries, before, strict=False)]
    else:
        table.source_index = Numbering(blank.read)
    description = to_stored(table)[1]
    if state.windowed:
        description["numbered_by_shard"] = WINDOW_FIELDS[:1]
    return entries, description


def _write_part(
    state: SchemaState,
    serving: bool,
    schema_key: str,
    target: Target,
    scale: int,
    stream: Iterator[Chunk],
    part: work.Part,
) -> list[tuple[Entry, Encoded]]:
    """The shards of ``part``, each with what encoding it gave, less the samples.

    A shard that is already there is kept. It is named by the Schema, the part, the number of its
    first chunk, and the ids of the part's first samples, which show most changes to what a
    tokenizer reads from outside the program.
    """
    first = next(stream)

    def encode(chunk: Chunk) -> Encoded:
        return encode_chunk(state, chunk, serving)[0]

    head = _first_samples(first)
    probe = encode(head)
    key = digest([schema_key, _part_key(state, serving, part), value_key(to_stored(probe.table))])
    shards, start, last, blank = [], 0, False, probe.table.blank
    number, chunk = 0, cast(Chunk | None, first)  # where the stream stands
    while not last:
        folder = target.shard(key, start)
        if found := finished_shard(folder):
            entry, notes = found
            if notes["fields"] != _fields_key(blank):  # as when the first samples are all empty
                blank = encode(first).table.blank
            counts = notes["read"], notes["skipped"], notes["remarks"]
            shards.append((entry, Encoded(copy.copy(blank), first.place(0), *counts)))
            start, last = start + notes["chunks"], notes["last"]
            continue
        encoded, size = [], 0
        while chunk is not None and size < SHARD_VALUES * scale:
            if number >= start:
                encoded.append(probe if chunk is head else encode(chunk))
                size += _values(encoded[-1])
            number, chunk = number + 1, next(stream, None)
        start, last = number, chunk is None
        shards.append(_write_shard(state, folder, encoded, last))
    return shards


def _first_samples(chunk: Chunk) -> Chunk:
    """A few samples from the start of ``chunk``; or that itself, if it has no more."""
    count = min(_PROBED_SAMPLES, 1 + len(chunk) * _PROBED_WEIGHT // (1 + chunk.weight()))
    return chunk if count >= len(chunk) else chunk.piece(0, count)


def _fields_key(blank: FieldTable[Ragged]) -> str:
    return digest(to_stored(blank)[1])


def _write_shard(
    state: SchemaState, folder: Path | Url, parts: list[Encoded], last: bool
) -> tuple[Entry, Encoded]:
    """Write the chunks ``parts``, with what a rerun needs in order to skip them."""
    encoded, place = Encoded.join(parts, state.windowed), "a sample in a shard of an earlier run"
    remarks = {
        name: {
            topic: (count, [(place, words) for _, words in cases[:1]])
            for topic, (count, cases) in topics.items()
        }
        for name, topics in encoded.remarks.items()
    }
    blank = encoded.table.blank
    notes = {"chunks": len(parts), "last": last, "remarks": remarks, "fields": _fields_key(blank)}
    notes |= {"read": encoded.read, "skipped": encoded.skipped}
    in_order = is_row_number(encoded.table.source_index)
    kept = None if in_order else Dataset(encoded.table).source_index
    entry = write_shard(folder, to_stored(encoded.table)[0], kept, **notes)
    return entry, attrs.evolve(encoded, table=blank)


def _values(encoded: Encoded) -> int:
    return sum(len(column.values) + len(column) for column in to_stored(encoded.table)[0].values())


def _part_key(state: SchemaState, serving: bool, part: work.Part) -> list[object]:
    """What stands for ``part``: its files, or else the values that the fields read."""
    if not isinstance(part, list):
        files: list[object] = [(records.fingerprint(), records._file_bytes()) for records in part]
        functions = part[0]._functions()
        return [*files, _code_key(functions)] if functions else files
    key: list[object] = [part[0].first, dict(part[0].class_names)]
    for chunk, (name, codec) in itertools.product(part, state.codecs.items()):
        try:
            key += [value_key(fetch(chunk, each, name, optional=True)) for each in codec.sources]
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
