"""The files of one shard: an ``.npy`` file for each array, and the description of them all."""

import contextlib
import hashlib
import io
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy

from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.core.files import atomic_write, document_bytes, load_document, save_bytes
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.urls import PathLike, Url, file_size, inside, open_file
from text2array_jax._src.data.columns import Utf8
from text2array_jax._src.storage.cache import copy_path, download
from text2array_jax._src.storage.mapping import map_file

#: A shard as its description and the Dataset's manifest record it.
Entry: TypeAlias = dict[str, Any]
#: One of its files, as an entry records it.
File: TypeAlias = Mapping[str, Any]

FORMAT = 2
_FIX = "restore it from a copy, or delete it and write the Dataset again"
_HEADER_BYTES = 128  # the least that an .npy header takes
_NARROW_TYPES = np.uint8, np.int8, np.uint16, np.int16
_DOWNLOADS_AT_ONCE = 8


def write_shard(
    folder: Path | Url, columns: Mapping[str, Ragged], source_index: Array | None, **notes: Any
) -> Entry:
    """Write ``columns`` and any ``source_index``, then the description that marks them finished."""
    described = {}
    for number, (name, column) in enumerate(columns.items()):
        text = is_text(column.values)
        flat = (Utf8.encode(column).data if text else column).compact()
        values = _write(folder / f"{number}.values.npy", _narrowed(flat.values))
        if flat.dtype == np.int32:
            values["read_as"] = "int32"
        offsets = [
            _write(folder / f"{number}.offsets{axis}.npy", level)
            for axis, level in enumerate(flat.offsets)
        ]
        described[name] = {"text": text, "files": [values, *offsets]}
    rows = len(next(iter(columns.values()), ()))
    entry = {"name": folder.name, "rows": rows, "columns": described}
    if source_index is not None:
        narrow = source_index.astype(np.min_scalar_type(source_index.max(initial=0)))
        entry["source_index"] = _write(folder / "0.source_index.npy", narrow)
    save_bytes(folder / "shard.json", document_bytes("shard", FORMAT, entry | {"notes": notes}))
    return entry


def _narrowed(values: Array) -> Array:
    """int32 ``values``, as ids are, in the narrowest type that holds them. Others stay."""
    if values.dtype == np.int32:
        low, high = values.min(initial=0), values.max(initial=0)
        for dtype in _NARROW_TYPES:
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return values.astype(dtype)
    return values


def _write(path: Path | Url, array: Array) -> dict[str, Any]:
    array, header = np.ascontiguousarray(array), io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    checksum = hashlib.sha256()
    with atomic_write(path) as file:  # not with np.save, which can miss a short write
        for content in (header.getvalue(), array.view(np.uint8).data):
            file.write(content)
            checksum.update(content)
    return {
        "name": path.name,
        "dtype": array.dtype.name if array.dtype.isbuiltin == 2 else array.dtype.str,  # JAX's own
        "count": len(array),
        "bytes": header.tell() + array.nbytes,
        "sha256": checksum.hexdigest(),
    }


def finished_shard(folder: Path | Url) -> tuple[Entry, dict[str, Any]] | None:
    """The entry and the notes of the shard in ``folder``, if it is finished and undamaged.

    A remote shard is judged by the sizes of its files, so as not to download it.
    """
    remote = isinstance(folder, Url)
    # A failed transfer says nothing about the shard, and must not lead to writing over it.
    damage = FileNotFoundError if remote else OSError
    with contextlib.suppress(damage, ValueError):
        entry = load_document(folder / "shard.json", "shard", FORMAT)
        check_shard(folder, entry, verify=not remote)
        return entry, entry.pop("notes")
    return None


def files_of(entry: Entry) -> list[File]:
    """All the arrays of a shard."""
    files = [file for column in entry["columns"].values() for file in column["files"]]
    return [*files, entry["source_index"]] if "source_index" in entry else files


def check_shard(folder: PathLike, entry: Entry, verify: bool) -> None:
    """Refuse a shard with a file that is missing, cut off or, with ``verify``, changed."""
    for file in files_of(entry):
        path = _checked_path(folder, file)
        if verify:
            with open_file(path) as content:
                checksum = hashlib.file_digest(content, "sha256")  # type: ignore[call-overload]
            if checksum.hexdigest() != file["sha256"]:
                raise ValueError(f"shard file {path} fails its checksum: {_FIX}")


def _checked_path(folder: PathLike, file: File) -> str:
    """The path or URL of a shard's ``file``, if that is there and has the recorded size."""
    path = inside(folder, file["name"])
    try:
        size = file_size(path)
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
    if size < _HEADER_BYTES + file["count"] * np.dtype(file["dtype"]).itemsize:
        raise ValueError(f"shard file {path} does not hold what its header promises: {_FIX}")
    return path


def local_path(folder: PathLike, file: File) -> str:
    """The path at which a shard's ``file`` can be mapped. A remote one is copied there first."""
    if not isinstance(folder, Url):
        return _checked_path(folder, file)
    url = folder / file["name"]
    copy = copy_path(url, file["sha256"])
    with contextlib.suppress(FileNotFoundError):
        if file_size(copy) == file["bytes"]:
            return str(copy)
    _checked_path(folder, file)
    download(url, copy, file["sha256"])
    return str(copy)


def local_paths(files: Sequence[tuple[str, File]]) -> list[str]:
    """The :func:`local_path` of each folder's file. Remote ones are copied several at a time."""
    if not any(isinstance(folder, Url) for folder, _ in files[:1]):
        return [local_path(folder, file) for folder, file in files]
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        return list(pool.map(lambda pair: local_path(*pair), files))


def remove_copy(folder: PathLike, file: File) -> None:
    """Remove the local copy of a shard's ``file``, if that is remote. Its maps stay valid."""
    if isinstance(folder, Url):
        with contextlib.suppress(FileNotFoundError, PermissionError):  # Windows keeps a mapped file
            copy_path(folder / file["name"], file["sha256"]).unlink()


def mapped_array(folder: PathLike, file: File) -> Array:
    """The array in a shard's ``file``."""
    try:
        memory = map_file(local_path(folder, file))
    except FileNotFoundError:  # another process may have removed the copy just now
        memory = map_file(local_path(folder, file))
    dtype = np.dtype(file["dtype"])
    return np.frombuffer(memory, dtype, file["count"], len(memory) - file["count"] * dtype.itemsize)
