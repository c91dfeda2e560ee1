"""One shard of a stored Dataset: a folder with an ``.npy`` file for each array."""

import hashlib
import io
import mmap
import os
import pickle
import re
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, final

import attrs
import numpy as np
from numpy.lib import format as npy

from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.core.files import atomic_write, load_document, save_document
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged, Span
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import Utf8

#: A shard as its description and the Dataset's manifest record it.
Entry: TypeAlias = dict[str, Any]

FORMAT = 1
SHARD_VALUES = 1 << 22
#: The maps that are open now, each of which holds a file descriptor.
_MAPS: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()
_FIX = "restore it from a copy, or write the Dataset again"


def value_key(value: Any, kind: type[pickle.Pickler] = pickle.Pickler) -> str:
    """A checksum of ``value``, to name a shard by. It ignores which objects are shared."""
    buffer = io.BytesIO()
    pickler = kind(buffer, 5)
    pickler.fast = True
    pickler.dump(value)
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


def write_shard(folder: Path, columns: Mapping[str, Ragged], **notes: Any) -> Entry:
    """Write ``columns``, then the description that marks the shard as finished."""
    described = {}
    for number, (name, column) in enumerate(columns.items()):
        text = is_text(column.values)
        flat = (Utf8.encode(column).data if text else column).compact()
        named = {"values": flat.values} | {f"offsets{i}": o for i, o in enumerate(flat.offsets)}
        files = [_write(folder / f"{number}.{part}.npy", array) for part, array in named.items()]
        described[name] = {"text": text, "files": files}
    rows = len(next(iter(columns.values()), ()))
    entry = {"name": folder.name, "rows": rows, "columns": described, **notes}
    save_document(folder / "shard.json", "shard", FORMAT, entry)
    return entry


def finished_shard(folder: Path) -> Entry | None:
    """The description of the shard in ``folder``, if it is finished and undamaged."""
    try:
        entry = load_document(folder / "shard.json", "shard", FORMAT)
        check_shard(folder, entry, verify=True)
    except (OSError, ValueError):
        return None
    return entry


def check_shard(folder: Path, entry: Entry, verify: bool) -> None:
    """Refuse a shard with a file that is missing, cut off or, with ``verify``, changed."""
    for column in entry["columns"].values():
        for file in column["files"]:
            path = _checked(folder, file)
            _check_header(path)
            if verify and _checksum(path) != file["sha256"]:
                raise ValueError(f"shard file {path} fails its checksum: {_FIX}")


def _write(path: Path, array: Array) -> dict[str, Any]:
    array = np.ascontiguousarray(array)
    with atomic_write(path) as file:  # not with np.save, which can miss a short write
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
        file.write(array.view(np.uint8).data)
    _check_header(path)
    return {
        "name": path.name,
        "dtype": array.dtype.name if array.dtype.kind == "V" else array.dtype.str,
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
        raise ValueError(f"shard file {path} does not hold what its header promises: {_FIX}")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checked(folder: Path, file: Mapping[str, Any]) -> Path:
    path = folder / str(file["name"])
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        raise FileNotFoundError(
            f"shard file {path} is missing: if the Dataset was replaced, load it again; otherwise "
            f"{_FIX}"
        ) from None
    if size != file["bytes"]:
        raise ValueError(
            f"shard file {path} is cut off or changed ({size:,} bytes, not {file['bytes']:,}): "
            f"{_FIX}"
        )
    return path


def _map(folder: Path, file: Mapping[str, Any]) -> Array:
    with _checked(folder, file).open("rb", buffering=0) as opened:
        memory = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
    _MAPS.add(memory)
    dtype = np.dtype(file["dtype"])
    return np.frombuffer(memory, dtype, file["count"], len(memory) - file["count"] * dtype.itemsize)


@stored("shard", "folder rows text files keep")
@final
@attrs.define(eq=False)
class ShardColumn(Column):
    """One column of one shard, mapped into memory when it is read.

    A map holds a file descriptor, so only a Dataset of few files should ``keep`` its maps, and
    all Datasets together keep at most half of the descriptors that the process may have.
    """

    folder: str
    rows: int
    text: bool
    files: list[dict[str, Any]]
    keep: bool
    _kept: Column | None = attrs.field(default=None, init=False)

    def open(self) -> Column:
        """The mapped column."""
        if self._kept is not None:
            return self._kept
        values, *offsets = [_map(Path(self.folder), file) for file in self.files]
        flat = Ragged(values, tuple(offsets))
        column = Utf8(flat) if self.text else flat
        if self.keep and (os.name != "posix" or 2 * len(_MAPS) <= os.sysconf("SC_OPEN_MAX")):
            self._kept = column
        return column

    def __len__(self) -> int:
        return self.rows

    def blank(self) -> Ragged:
        dtype = object if self.text else self.files[0]["dtype"]
        return Ragged(np.empty(0, dtype)).deepened(len(self.files) - 1 - self.text)

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        return self.open().take(rows, span)

    def measure(self, function: Callable[[Ragged], Array]) -> Array:
        return self.open().measure(function)

    def lengths(self, rows: Array | None = None) -> Array:
        return self.open().lengths(rows)
