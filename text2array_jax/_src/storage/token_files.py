"""Ids that were tokenized elsewhere, in an array or a file, as a column of documents."""

import hashlib
import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import check_optional_int, suggest, warn
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged, Span, row_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.urls import Url, file_version, locate, matching_files
from text2array_jax._src.data.joining import chained
from text2array_jax._src.data.table import PLAIN, ColumnInfo, FieldData, FieldTable
from text2array_jax._src.storage.cache import copy_path, download
from text2array_jax._src.storage.mapping import map_file, side_by_side
from text2array_jax._src.storage.shards import MappedColumn

#: How many ids are searched at a time.
_BLOCK = 1 << 22
#: A file's stamp covers this many evenly spaced pieces of this many bytes.
_PIECES, _PIECE_BYTES = 64, 1 << 14
#: The files of llm.c begin with 256 int32s: a magic number, a version, and the number of ids.
_LLM_C_HEADER = struct.Struct("<3i1012x")
_LLM_C_DTYPES = {(20240520, 1): "<u2", (20240801, 7): "<u4"}


@stored("token file", "path dtype start count stamp searched")
@final
@attrs.define(eq=False)
class TokenFile:
    """``count`` ids from byte ``start`` to the end of a file. A pickle holds only its path."""

    path: str
    dtype: str
    start: int
    count: int
    #: The :func:`_stamp` that the file had, if it was opened before.
    stamp: str | None = None
    #: If it was searched for ``eos``: its time then, that id, and a checksum of what was found.
    searched: tuple[int | str | None, int, str] | None = None
    mapped: Array = attrs.field(init=False)
    _local: str = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._local = _local_file(self.path)
        size, wanted = os.path.getsize(self._local), self._byte(self.count)
        if size != wanted:
            raise ValueError(
                f"{self.path} has {size:,} bytes, not the {wanted:,} that its {self.count:,} ids "
                "take: if it was changed, open it again with from_tokens"
            )
        stamp = _stamp(self._local)
        if self.stamp not in (None, stamp) or self._eos_has_moved():
            raise ValueError(f"{self.path} was changed or replaced: open it again with from_tokens")
        self.stamp = stamp
        # Unlike a plain map, this holds no descriptor, so a glob may match thousands of files.
        mapped = side_by_side([self._local], [size])
        memory = map_file(self._local) if mapped is None else mapped[0]
        self.mapped = np.frombuffer(memory, self.dtype, self.count, self.start)

    def note_search(self, eos: int, ends: Array) -> None:
        """Remember where documents end, so that a pickle can tell whether they still do."""
        self.searched = file_version(self.path).tag, eos, _checksum(ends)

    def _eos_has_moved(self) -> bool:
        """A new time alone proves nothing, as the file may be a copy on another machine."""
        if self.searched is None:
            return False
        time, eos, checksum = self.searched
        is_newer = time != file_version(self.path).tag
        return is_newer and checksum != _checksum(_eos_ends(self, self.count, eos))

    def _byte(self, position: int) -> int:
        return self.start + position * np.dtype(self.dtype).itemsize

    def read(self, first: int, count: int) -> Array:
        """A copy of some ids. Unlike pages of the map, it leaves memory once it is dropped."""
        return np.fromfile(self._local, self.dtype, count, offset=self._byte(first))


def _local_file(path: str) -> str:
    """``path``, or a copy of what is now at that URL."""
    if not isinstance(path, Url):
        return path
    version = path.version()
    copy = copy_path(path, [path.full, version])
    if version.tag is None or not copy.is_file() or copy.stat().st_size != version.size:
        download(path, copy)
    return str(copy)


def _stamp(path: str) -> str:
    """A checksum of all of a small file, or of evenly spaced pieces of a large one."""
    size, pieces = os.path.getsize(path), []
    with open(path, "rb") as file:
        for start in range(0, size, max(_PIECE_BYTES, size // _PIECES)):
            file.seek(start)
            pieces.append(file.read(_PIECE_BYTES))
    return _checksum(b"".join(pieces))


def _checksum(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@stored("documents", "ids bounds")
@final
@attrs.frozen(eq=False)
class Documents(MappedColumn):
    """The ids between each two ``bounds``. They become int32 when they are read."""

    ids: Array | TokenFile
    bounds: Array

    def open(self) -> Ragged:
        """The documents, with the dtype that the ids came in."""
        values = self.ids.mapped if isinstance(self.ids, TokenFile) else self.ids
        return Ragged(values, (self.bounds,))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def blank(self) -> Ragged:
        return Ragged(np.empty(0, np.int32)).deepened(1)

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        part = self.open().take(rows, span)
        values, lost = cast(part.values, np.int32)
        if lost is not None:
            raise OverflowError(
                f"document {rows[row_of(part.offsets, lost)]} holds the id {part.values[lost]}, "
                "which does not fit int32: check the dtype given to from_tokens"
            )
        return Ragged(values, part.offsets)


def from_tokens(
    source: Any, dtype: Any, eos: int | None, name: str, like: FieldTable[Column] | None
) -> FieldData[Column]:
    """The field of :meth:`Dataset.from_tokens`."""
    eos = check_optional_int("eos", eos, 0)
    info = PLAIN if like is None else _vocabulary_and_padding(like, name)
    if isinstance(source, str | os.PathLike):
        found = locate(source)
        paths = [found] if found.is_file() or found.is_dir() else map(locate, matching_files(found))
        opened = [_open_file(path, dtype) for path in paths]
    else:
        opened = [_flatten_array(source, dtype)]
    parts, has_eos = [], False
    for ids, shape in opened:
        size, width = math.prod(shape), shape[-1]
        row_ends = np.arange(1, shape[0] + 1) * width if len(shape) == 2 else np.array([size])
        eos_ends = _eos_ends(ids, size, eos, len(info.tokens or ()), name)
        if eos is not None and isinstance(ids, TokenFile):
            ids.note_search(eos, eos_ends)
        has_eos = has_eos or len(eos_ends) > 0
        bounds = np.sort(np.concatenate([[0], row_ends, eos_ends]))
        distinct = np.diff(bounds, prepend=-1) > 0  # a row may end in eos
        parts.append(Documents(ids, bounds[distinct]))
    if eos is not None and not has_eos and any(map(len, parts)):
        warn(f"no id is eos={eos}, so nothing was cut into documents: check eos and dtype")
    return FieldData(chained(parts, name, "file {}".format), info)


def _eos_ends(
    ids: Array | TokenFile, size: int, eos: int | None, vocabulary_size: int = 0, name: str = ""
) -> Array:
    """The position after each ``eos``. The same pass checks the ids against any vocabulary."""
    ends = [np.empty(0, np.int64)]
    for first, block in _blocks(ids, size) if eos is not None or vocabulary_size else ():
        if vocabulary_size:
            _check_vocabulary(block, first, vocabulary_size, name, ids)
        if eos is not None:
            ends.append(np.flatnonzero(block == eos) + (first + 1))
    return np.concatenate(ends)


def _vocabulary_and_padding(like: FieldTable[Column], name: str) -> ColumnInfo:
    if name not in like:
        raise KeyError(f"like has no field '{name}', so set name= ({suggest(name, like)})")
    values, info = like[name].values, like[name].info
    if values.depth != 1 or values.dtype.kind not in "iu":
        raise ValueError(f"field '{name}' of like is no flat sequence of ids: name one that is")
    return ColumnInfo(
        pad_id=info.pad_id,
        side=info.side,
        specials=info.specials,
        unk=info.unk,
        tokens=info.tokens,
        fingerprint=info.fingerprint,
    )


def _flatten_array(source: Any, dtype: Any) -> tuple[Array, tuple[int, ...]]:
    array = np.asarray(source)
    _check_array(array, dtype, "the array")
    return np.require(array, requirements=["C", "ALIGNED"]).reshape(-1), array.shape


def _open_file(source: Path | Url, dtype: Any) -> tuple[Array | TokenFile, tuple[int, ...]]:
    path = source if isinstance(source, Url) else str(source.resolve())
    local = _local_file(path)
    with open(local, "rb") as file:
        head = file.read(_LLM_C_HEADER.size)
    magic, version, promised = _LLM_C_HEADER.unpack(head.ljust(_LLM_C_HEADER.size, b"\0"))
    if (llm_c_dtype := _LLM_C_DTYPES.get((magic, version))) is not None:
        _check_array(np.empty(0, llm_c_dtype), dtype, path)
        dtype, start, shape = np.dtype(llm_c_dtype), _LLM_C_HEADER.size, (promised,)
        if os.path.getsize(local) != start + promised * dtype.itemsize:
            raise ValueError(
                f"{path} does not hold the {promised:,} ids that its llm.c header promises: "
                "download or write it again"
            )
    elif head.startswith(np.lib.format.MAGIC_PREFIX):
        array = np.load(local, mmap_mode="r")
        _check_array(array, dtype, path)
        if not array.flags.c_contiguous:
            raise ValueError(f"{path} is in Fortran order: save np.ascontiguousarray(ids) instead")
        dtype, start, shape = array.dtype, array.offset, array.shape
    elif dtype is None:
        raise ValueError(f"{path} is not a .npy file, so give its ids' type, as in dtype='uint16'")
    else:
        dtype, start = np.dtype(dtype), 0
        _check_array(np.empty(0, dtype), dtype, path)
        count, spare = divmod(os.path.getsize(local), dtype.itemsize)
        if spare:
            raise ValueError(
                f"{path} does not hold a whole number of {dtype} ids: check dtype, and that the "
                "file is not cut off"
            )
        shape = (count,)
    if not math.prod(shape):  # an empty file cannot be mapped
        return np.empty(0, dtype), shape
    return TokenFile(path, dtype.str, start, math.prod(shape)), shape


def _check_array(array: Array, dtype: Any, source: str) -> None:
    if array.dtype.kind not in "iu" or array.ndim not in (1, 2):
        raise TypeError(
            f"from_tokens takes integer ids on one or two axes, but {source} has {array.dtype} "
            f"on {array.ndim}: convert them, or use Dataset.from_arrays"
        )
    if dtype is not None and np.dtype(dtype) != array.dtype:
        raise ValueError(f"{source} holds {array.dtype}, not {np.dtype(dtype)}: leave dtype out")


def _blocks(ids: Array | TokenFile, size: int) -> Iterator[tuple[int, Array]]:
    """The ids in blocks, each with the position of its first."""
    for first in range(0, size, _BLOCK):
        count = min(_BLOCK, size - first)
        yield first, ids.read(first, count) if isinstance(ids, TokenFile) else ids[first:][:count]


def _check_vocabulary(
    block: Array, first: int, vocabulary_size: int, name: str, ids: Array | TokenFile
) -> None:
    if block.min() < 0 or block.max() >= vocabulary_size:
        at = int(((block < 0) | (block >= vocabulary_size)).argmax())
        file = f"in {ids.path}, " if isinstance(ids, TokenFile) else ""
        raise ValueError(
            f"{file}token {first + at:,} is the id {block[at]}, but field '{name}' of like has "
            f"only {vocabulary_size:,} ids: check dtype, and that both come from one tokenizer"
        )
