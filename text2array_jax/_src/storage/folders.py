"""A stored Dataset: a folder of shards and a manifest, on disk or at a URL.

The manifest is written last, and no whole shard that it lists is written over. So the Dataset at
a path is whole at every moment: the old one until the manifest is replaced, the new one after.
"""

import contextlib
import hashlib
import io
import pickle
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.files import (
    digest,
    document_bytes,
    load_document,
    locked,
    save_bytes,
    sync_folder,
)
from text2array_jax._src.core.ragged import Column
from text2array_jax._src.core.urls import PathLike, Url, locate
from text2array_jax._src.data.columns import blocks, weights
from text2array_jax._src.data.source_index import is_row_number
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.storage.keys import check_names, from_stored, to_stored
from text2array_jax._src.storage.shard_files import (
    FORMAT,
    Entry,
    check_shard,
    files_of,
    write_shard,
)
from text2array_jax._src.storage.shard_list import ShardList, StoredColumn, StoredSourceIndex

#: About how many values a shard holds, times the :func:`growth` for its corpus.
SHARD_VALUES = 1 << 22
#: The file in which ``prepare`` keeps a Dataset's Schema.
SCHEMA_FILE = "schema.json"
_MANIFEST = "dataset.json"
#: At a URL, where no file can be renamed: a copy of the manifest while that is being replaced.
_OLD_MANIFEST = ".dataset.json.old"
_SHARD_NAME, _FILE_NAME = re.compile("[0-9a-f]{24}"), re.compile(r"\d+\.\w+\.npy")
#: ``load`` checks the files of a local Dataset of at most this many shards.
_CHECKED_SHARDS = 4096
_GROWTH_STEP, _MOST_GROWTH = 1 << 32, 8


def growth(size: int) -> int:
    """How many times larger than usual the shards of a corpus of ``size`` values are."""
    return min(max(size // _GROWTH_STEP, 1), _MOST_GROWTH)


def value_key(value: Any, kind: type[pickle.Pickler] = pickle.Pickler) -> str:
    """A checksum of ``value``, to name a shard by. It ignores which objects are shared."""
    buffer = io.BytesIO()
    pickler = kind(buffer, 5)
    pickler.fast = True
    pickler.dump(value)
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


def _root(path: PathLike) -> Path | Url:
    root = locate(path)
    return root if isinstance(root, Url) else root.resolve()


def check_folder(path: PathLike) -> Path | Url:
    """``path`` in full, if writing a Dataset there would replace nothing but an earlier one."""
    root = _root(path)
    if root.is_file():
        raise FileExistsError(f"{root} is a file, and a Dataset is a folder: choose another path")
    manifest = root / _MANIFEST
    for inner in (manifest, root / "shards"):
        if isinstance(inner, Path) and inner.is_symlink():
            raise FileExistsError(
                f"{inner} is a link, so writing here could replace another Dataset: remove the "
                "link, or link the whole folder instead"
            )
    foreign = manifest.is_file() and b"text2array_jax.dataset" not in manifest.read_bytes()
    if foreign and not any(root.glob("shards/*/shard.json")):
        raise FileExistsError(f"{manifest} is not part of a Dataset: choose another folder")
    return root


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator["Target"]:
    """The folder ``path``. One on disk is for one writer at a time."""
    root = check_folder(path)
    with contextlib.ExitStack() as stack:
        if isinstance(root, Path):
            root.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(root))
        # First end what a killed writer began.
        if (manifest := _current_manifest(root)).name != _MANIFEST:
            _move(manifest, root / _MANIFEST)
        if (schema := current_schema(root / SCHEMA_FILE)).name != SCHEMA_FILE:
            _move(schema, root / SCHEMA_FILE)
        yield Target(root, hashlib.sha256(_content(root / _MANIFEST)).hexdigest())


@final
@attrs.frozen
class Target:
    """A folder that a Dataset is being written to."""

    root: Path | Url
    #: Stands for the Dataset that is there now. A key that holds it names none of its shards.
    generation: str

    def shard(self, *key: object) -> Path | Url:
        """The folder of the shard with this JSON-able ``key``."""
        return self.root / "shards" / digest(key)[:24]

    def earlier(self) -> dict[str, Any]:
        """What the manifest of the Dataset that is there now holds; nothing if there is none."""
        try:
            return load_document(self.root / _MANIFEST, "dataset", FORMAT)
        except (FileNotFoundError, ValueError):
            return {}

    def finish(
        self, entries: Sequence[Entry], description: Mapping[str, Any], schema: bytes | None = None
    ) -> None:
        """Make these shards the Dataset, with ``schema`` beside it, and remove all others."""
        root, shards = self.root, _shard_list(self.root, list(entries))
        for name in entries[0]["columns"]:
            StoredColumn(shards, name).blank()  # refuses shards that do not fit together
        manifest = document_bytes("dataset", FORMAT, {**description, "shards": entries})
        if isinstance(root, Path):
            sync_folder(root / "shards")
            sync_folder(root)
        if schema is not None:
            save_bytes(_next_schema(root, manifest), schema)
        if (old := _content(root / _MANIFEST)) != manifest:
            if old and isinstance(root, Url):
                save_bytes(root / _OLD_MANIFEST, old)
            save_bytes(root / _MANIFEST, manifest)  # the moment at which the Dataset changes
        if schema is not None:
            _move(_next_schema(root, manifest), root / SCHEMA_FILE)
        kept = {entry["name"] for entry in entries}
        if isinstance(root, Url):
            _clear_url(root, kept)
        else:
            _clear_folder(root, kept)


def _clear_folder(root: Path, kept: set[str]) -> None:
    """Remove the shards that are not ``kept``, and what killed writers left."""
    leftovers = [f".{_MANIFEST}.*.partial", f".{SCHEMA_FILE}.*.next", f"..{SCHEMA_FILE}.*"]
    for folder in (root / "shards").iterdir():
        if folder.name in kept:
            leftovers.append(f"shards/{folder.name}/.*.partial")
        elif _SHARD_NAME.fullmatch(folder.name):
            shutil.rmtree(folder, ignore_errors=True)  # which follows no link
    for pattern in leftovers:
        for file in root.glob(pattern):
            file.unlink(missing_ok=True)


def _clear_url(root: Url, kept: set[str]) -> None:
    """As :func:`_clear_folder`. The old manifest goes before the shards that it lists."""
    for file in [*root.glob(_OLD_MANIFEST), *root.glob(f".{SCHEMA_FILE}.*.next")]:
        file.unlink()
    for folder in (root / "shards").iterdir():
        if folder.name not in kept and _SHARD_NAME.fullmatch(folder.name):
            for file in folder.iterdir():
                file.unlink()


def _content(path: Path | Url) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _is_whole(document: Path | Url) -> bool:
    """Whether a document is there to its last byte, which is its only line end."""
    return _content(document).endswith(b"\n")


def _move(source: Path | Url, target: Path | Url) -> None:
    if isinstance(source, Url):
        save_bytes(target, source.read_bytes())
        source.unlink()
    else:
        sync_folder(source.replace(target).parent)


def _current_manifest(root: Path | Url) -> Path | Url:
    """The manifest; or at a URL the old one, if the upload of the new one was cut off."""
    manifest, old = root / _MANIFEST, root / _OLD_MANIFEST
    return old if isinstance(old, Url) and _is_whole(old) and not _is_whole(manifest) else manifest


def _next_schema(root: Path | Url, manifest: bytes) -> Path | Url:
    """Where the Schema of the Dataset with this ``manifest`` waits to replace the present one."""
    # At a URL, the upload that replaces the present one may be cut off, so it is left out.
    present = b"" if isinstance(root, Url) else _content(root / SCHEMA_FILE)
    key = hashlib.sha256(manifest + present).hexdigest()[:24]
    return root / f".{SCHEMA_FILE}.{key}.next"


def current_schema(path: Path | Url) -> Path | Url:
    """``path``, or the file that a killed writer was about to put there.

    Two files cannot be replaced at once. So a new Schema is written first, under a name that
    only the new manifest leads to, and counts from the moment that this manifest does.
    """
    root = path.parent
    if path.name != SCHEMA_FILE or not any(root.glob(f".{SCHEMA_FILE}.*.next")):
        return path
    waiting = _next_schema(root, _content(root / _MANIFEST))
    return waiting if _is_whole(waiting) else path


def save(path: PathLike, table: FieldTable[Column]) -> None:
    """Write ``table`` a shard at a time."""
    check_names(table)
    columns, description = to_stored(table)
    sizes = np.atleast_1d(sum(map(weights, columns.values()), np.zeros((), np.int64)))
    sources = None if is_row_number(table.source_index) else table.source_index
    with writing(path) as target:
        entries = []
        for number, rows in enumerate(blocks(sizes, SHARD_VALUES * growth(int(sizes.sum())))):
            part = {name: column.take(rows) for name, column in columns.items()}
            index = None if sources is None else sources.take(rows).values
            # Named by its values, so that a pickle of an earlier Dataset never finds others there.
            folder = target.shard(target.generation, number, value_key((part, index)))
            entry = write_shard(folder, part, index)
            entries.append(entry if index is None else entry | {"source_offset": 0})
        target.finish(entries, description)


def load(path: PathLike, verify: bool) -> FieldTable[Column]:
    """The fields of the Dataset at ``path``."""
    root = _root(path)
    content = _read_manifest(root)
    shards = _shard_list(root, entries := content["shards"])
    if verify or (isinstance(root, Path) and len(entries) <= _CHECKED_SHARDS):
        for entry in entries:
            check_shard(shards.folder(entry), entry, verify)
    numbered = content.get("numbered_by_shard", ())
    columns = {name: StoredColumn(shards, name, name in numbered) for name in entries[0]["columns"]}
    source_index = StoredSourceIndex(shards) if "source_offset" in entries[0] else None
    if shards.keeps_maps:  # then the Dataset outlives its files
        for column in [*columns.values(), source_index]:
            if column is not None:
                column.open()
    table: FieldTable[Column] = from_stored({**columns}, content)
    if source_index is not None:
        table.source_index = source_index
    return table


def _read_manifest(root: Path | Url) -> dict[str, Any]:
    if not (manifest := _current_manifest(root)).is_file():
        interrupted = (root / "shards").is_dir()
        fix = "writing it was interrupted, so run that again" if interrupted else "check the path"
        raise FileNotFoundError(f"no complete Dataset at {root} (it has no {_MANIFEST}): {fix}")
    content = load_document(manifest, "dataset", FORMAT)
    for entry in content["shards"]:
        files = [file["name"] for file in files_of(entry)]
        if not _SHARD_NAME.fullmatch(entry["name"]) or not all(map(_FILE_NAME.fullmatch, files)):
            raise ValueError(
                f"{manifest} names a file outside its shards (in {entry['name']!r}): "
                "write the Dataset again"
            )
    return content


def _shard_list(root: Path | Url, entries: list[Entry]) -> ShardList:
    return ShardList(root if isinstance(root, Url) else str(root), entries)
