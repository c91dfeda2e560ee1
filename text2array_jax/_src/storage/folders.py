"""A stored Dataset: a folder of shards, with an ``.npy`` file for each array, and a manifest.

The manifest is written last, and new shards never take the name of one that it lists. So the
Dataset at a path is whole at every moment: the old one until the manifest is replaced, the new
one after.
"""

import contextlib
import hashlib
import io
import pickle
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.lib import format as npy

from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.core.files import (
    PathLike,
    atomic_write,
    digest,
    document_bytes,
    load_document,
    locked,
    save_bytes,
    sync_folder,
)
from text2array_jax._src.core.ragged import Column, Ragged, offsets_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import Utf8, blocks, weights
from text2array_jax._src.data.source_index import (
    Numbering,
    NumberingByPart,
    chain_source_indices,
    is_row_number,
)
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.storage.keys import check_names, from_stored, to_stored
from text2array_jax._src.storage.shards import FIX, ShardColumn, chain_shards, checked_path

#: A shard as its description and the Dataset's manifest record it.
Entry: TypeAlias = dict[str, Any]

FORMAT = 1
SHARD_VALUES = 1 << 22
#: The file in which ``prepare`` keeps a Dataset's Schema.
SCHEMA_FILE = "schema.json"
_MANIFEST = "dataset.json"
_SHARD_NAME, _FILE_NAME = re.compile("[0-9a-f]{24}"), re.compile(r"\d+\.\w+\.npy")
_KEPT_FILES = 96


def value_key(value: Any, kind: type[pickle.Pickler] = pickle.Pickler) -> str:
    """A checksum of ``value``, to name a shard by. It ignores which objects are shared."""
    buffer = io.BytesIO()
    pickler = kind(buffer, 5)
    pickler.fast = True
    pickler.dump(value)
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


def write_shard(
    folder: Path, columns: Mapping[str, Ragged], source_index: Array | None, **notes: Any
) -> Entry:
    """Write ``columns`` and any ``source_index``, then the description that marks them finished."""
    described = {}
    for number, (name, column) in enumerate(columns.items()):
        text = is_text(column.values)
        flat = (Utf8.encode(column).data if text else column).compact()
        named = {"values": flat.values} | {f"offsets{i}": o for i, o in enumerate(flat.offsets)}
        files = [_write(folder / f"{number}.{part}.npy", array) for part, array in named.items()]
        described[name] = {"text": text, "files": files}
    rows = len(next(iter(columns.values()), ()))
    entry = {"name": folder.name, "rows": rows, "columns": described, **notes}
    if source_index is not None:
        narrow = source_index.astype(np.min_scalar_type(source_index.max(initial=0)))
        entry["source_index"] = _write(folder / "0.source_index.npy", narrow)
    save_bytes(folder / "shard.json", document_bytes("shard", FORMAT, entry))
    return entry


def finished_shard(folder: Path) -> Entry | None:
    """The description of the shard in ``folder``, if it is finished and undamaged."""
    try:
        entry = load_document(folder / "shard.json", "shard", FORMAT)
        _check_shard(folder, entry, verify=True)
    except (OSError, ValueError):
        return None
    return entry


def _check_shard(folder: Path, entry: Entry, verify: bool) -> None:
    """Refuse a shard with a file that is missing, cut off or, with ``verify``, changed."""
    for file in _files(entry):
        _check_header(path := Path(checked_path(str(folder), file)))
        if verify and _checksum(path) != file["sha256"]:
            raise ValueError(f"shard file {path} fails its checksum: {FIX}")


def _files(entry: Entry) -> list[dict[str, Any]]:
    files = [file for column in entry["columns"].values() for file in column["files"]]
    return [*files, entry["source_index"]] if "source_index" in entry else files


def _write(path: Path, array: Array) -> dict[str, Any]:
    array = np.ascontiguousarray(array)
    with atomic_write(path) as file:  # not with np.save, which can miss a short write
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
        file.write(array.view(np.uint8).data)
    _check_header(path)
    return {
        "name": path.name,
        "dtype": array.dtype.name if array.dtype.isbuiltin == 2 else array.dtype.str,  # JAX's own
        "count": len(array),
        "bytes": path.stat().st_size,
        "sha256": _checksum(path),
    }


def _check_header(path: Path) -> None:
    """Refuse an ``.npy`` file whose size is not the one that its header promises."""
    with path.open("rb") as file:
        header, size = file.readline(1024), path.stat().st_size
    found = re.search(rb"'descr': '\W\w(\d+)'.*'shape': \((\d+),\)", header)
    if not found or len(header) + int(found[1]) * int(found[2]) != size:
        raise ValueError(f"shard file {path} does not hold what its header promises: {FIX}")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_folder(path: PathLike) -> Path:
    """``path`` in full, if writing a Dataset there would replace nothing but an earlier one."""
    root = Path(path).expanduser().resolve()
    if root.is_file():
        raise FileExistsError(f"{root} is a file, and a Dataset is a folder: choose another path")
    manifest = root / _MANIFEST
    for own in (manifest, root / "shards"):
        if own.is_symlink():
            raise FileExistsError(
                f"{own} is a link, so writing here could replace another Dataset: remove the "
                "link, or link the whole folder instead"
            )
    foreign = manifest.exists() and b"text2array_jax.dataset" not in manifest.read_bytes()
    if foreign and not any(root.glob("shards/*/shard.json")):
        raise FileExistsError(f"{manifest} is not part of a Dataset: choose another folder")
    return root


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator["Target"]:
    """The folder ``path``, for one writer at a time."""
    root = check_folder(path)
    root.mkdir(parents=True, exist_ok=True)
    with locked(root):
        if (schema := current_schema(root / SCHEMA_FILE)).name != SCHEMA_FILE:
            schema.replace(root / SCHEMA_FILE)
        manifest = _content(root / _MANIFEST).decode("latin-1")
        yield Target(root, manifest and digest(manifest))


@attrs.frozen
class Target:
    """A folder that a Dataset is being written to."""

    root: Path
    #: Stands for the Dataset that is there now.
    generation: str

    def shard(self, *key: object) -> Path:
        """The folder of the shard with this JSON-able ``key``."""
        return self.root / "shards" / digest([self.generation, *key])[:24]

    def finish(
        self, entries: Sequence[Entry], description: Mapping[str, Any], schema: bytes | None = None
    ) -> None:
        """Make these shards the Dataset, with ``schema`` beside it, and remove all others."""
        root = self.root
        _columns(root, entries)  # refuses shards that do not fit together
        manifest = document_bytes("dataset", FORMAT, {**description, "shards": entries})
        for folder in (root / "shards", root):
            sync_folder(folder)
        if schema is not None:
            save_bytes(_next_schema(root, manifest), schema)
        save_bytes(root / _MANIFEST, manifest)  # the moment at which the Dataset changes
        if schema is not None:
            _next_schema(root, manifest).replace(root / SCHEMA_FILE)
            sync_folder(root)
        self._remove_all_but({entry["name"] for entry in entries})

    def _remove_all_but(self, shards: set[str]) -> None:
        """Remove other shards, and what killed writers left."""
        leftovers = [f".{_MANIFEST}.*.partial", f".{SCHEMA_FILE}.*.next", f"..{SCHEMA_FILE}.*"]
        for folder in (self.root / "shards").iterdir():
            if folder.name in shards:
                leftovers.append(f"shards/{folder.name}/.*.partial")
            elif _SHARD_NAME.fullmatch(folder.name):
                shutil.rmtree(folder, ignore_errors=True)  # which follows no link
        for pattern in leftovers:
            for file in self.root.glob(pattern):
                file.unlink(missing_ok=True)


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _next_schema(root: Path, manifest: bytes) -> Path:
    """Where the Schema of the Dataset with this ``manifest`` waits to replace the present one."""
    key = hashlib.sha256(manifest + _content(root / SCHEMA_FILE)).hexdigest()[:24]
    return root / f".{SCHEMA_FILE}.{key}.next"


def current_schema(path: Path) -> Path:
    """``path``, or the file that a killed writer was about to put there.

    Two files cannot be replaced at once. So a new Schema is written first, under a name that
    only the new manifest leads to, and counts from the moment that this manifest does.
    """
    if path.name != SCHEMA_FILE or not any(path.parent.glob(f".{SCHEMA_FILE}.*.next")):
        return path
    waiting = _next_schema(path.parent, _content(path.with_name(_MANIFEST)))
    return waiting if waiting.exists() else path


def save(path: PathLike, table: FieldTable[Column]) -> None:
    """Write ``table`` a shard at a time."""
    check_names(table)
    columns, description = to_stored(table)
    sizes = sum(map(weights, columns.values()), np.zeros((), np.int64))
    sources = None if is_row_number(table.source_index) else table.source_index
    with writing(path) as target:
        entries = []
        for number, rows in enumerate(blocks(np.atleast_1d(sizes), SHARD_VALUES)):
            part = {name: column.take(rows) for name, column in columns.items()}
            own = None if sources is None else sources.take(rows).values
            # Named by its values, so that a pickle of an earlier Dataset never finds others there.
            entry = write_shard(target.shard(number, value_key((part, own))), part, own)
            entries.append(entry if own is None else entry | {"source_offset": 0})
        target.finish(entries, description)


def load(path: PathLike, verify: bool) -> FieldTable[Column]:
    """The fields of the Dataset at ``path``."""
    root = Path(path).expanduser().resolve()
    if not (root / _MANIFEST).is_file():
        interrupted = (root / "shards").is_dir()
        fix = "writing it was interrupted, so run that again" if interrupted else "check the path"
        raise FileNotFoundError(f"no complete Dataset at {root} (it has no {_MANIFEST}): {fix}")
    content = load_document(root / _MANIFEST, "dataset", FORMAT)
    for entry in content["shards"]:
        files = [file["name"] for file in _files(entry)]
        if not _SHARD_NAME.fullmatch(entry["name"]) or not all(map(_FILE_NAME.fullmatch, files)):
            raise ValueError(
                f"{root / _MANIFEST} names a file outside its shards (in {entry['name']!r}): "
                "write the Dataset again"
            )
        _check_shard(root / "shards" / entry["name"], entry, verify)
    entries = content["shards"]
    table = from_stored(_columns(root, entries, content.get("numbered_by_shard", ())), content)
    if "source_offset" in entries[0]:
        table.source_index = chain_source_indices(list(_source_indices(root, entries)))
    return table


def shard_columns(folder: Path, entry: Entry, keep: bool = False) -> dict[str, ShardColumn]:
    """The columns of one shard."""
    return {
        name: ShardColumn(str(folder), entry["rows"], own["text"], own["files"], keep)
        for name, own in entry["columns"].items()
    }


def _keeps_maps(entries: Sequence[Entry]) -> bool:
    return sum(len(_files(entry)) for entry in entries) <= _KEPT_FILES


def _source_indices(root: Path, entries: Sequence[Entry]) -> Iterator[Column]:
    """Each shard's source index: its offset, plus the values of its file or else its rows."""
    keep = _keeps_maps(entries)
    for entry in entries:
        written = None
        if "source_index" in entry:
            folder = str(root / "shards" / entry["name"])
            written = ShardColumn(folder, entry["rows"], False, [entry["source_index"]], keep)
            if keep:
                written.open()
        yield Numbering(entry["rows"], entry["source_offset"], written)


def _columns(
    root: Path, entries: Sequence[Entry], numbered_by_shard: Sequence[str] = ()
) -> dict[str, Column]:
    """The columns of all shards. Those ``numbered_by_shard`` count from each one's first sample."""
    keep = _keeps_maps(entries)
    shards = [shard_columns(root / "shards" / entry["name"], entry, keep) for entry in entries]
    columns: dict[str, Column] = {}
    for name in shards[0]:
        columns[name] = chain_shards([shard[name] for shard in shards], name)
        if name in numbered_by_shard:
            bounds = offsets_of(np.array([entry["rows"] for entry in entries]))
            firsts = np.array([entry["source_offset"] for entry in entries], np.int64)
            columns[name] = NumberingByPart(columns[name], bounds, firsts)
    return columns
