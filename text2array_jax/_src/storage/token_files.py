"""Ids that were tokenized elsewhere, in an array or a file, as a column of documents."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import check_optional_int, suggest, warn
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged, Span, row_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import PLAIN, ColumnInfo, FieldData, FieldTable

#: How many ids are searched at a time.
_BLOCK = 1 << 22


@stored("token file", "path dtype start count")
@final
@attrs.frozen(eq=False)
class TokenFile:
    """``count`` ids from byte ``start`` to the end of a file. A pickle holds only the path."""

    path: str
    dtype: str
    start: int
    count: int
    mapped: Array = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        size, wanted = os.path.getsize(self.path), self._byte(self.count)
        if size != wanted:
            raise ValueError(
                f"{self.path} has {size:,} bytes, not the {wanted:,} that its {self.count:,} ids "
                "take: if it was changed, open it again with from_tokens"
            )
        mapped = np.memmap(self.path, self.dtype, "r", self.start, (self.count,))
        object.__setattr__(self, "mapped", np.asarray(mapped))

    def _byte(self, position: int) -> int:
        return self.start + position * np.dtype(self.dtype).itemsize

    def read(self, first: int, count: int) -> Array:
        """A copy of some ids. Unlike pages of the map, it leaves memory once it is dropped."""
        return np.fromfile(self.path, self.dtype, count, offset=self._byte(first))


@stored("documents", "ids bounds")
@final
@attrs.frozen(eq=False)
class Documents(Column):
    """The ids between each two ``bounds``. They become int32 when they are read."""

    ids: Array | TokenFile
    bounds: Array

    def _unconverted(self) -> Ragged:
        values = self.ids.mapped if isinstance(self.ids, TokenFile) else self.ids
        return Ragged(values, (self.bounds,))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def blank(self) -> Ragged:
        return Ragged(np.empty(0, np.int32)).deepened(1)

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        part = self._unconverted().take(rows, span)
        values, lost = cast(part.values, np.int32)
        if lost is not None:
            raise OverflowError(
                f"document {rows[row_of(part.offsets, lost)]} holds the id {part.values[lost]}, "
                "which does not fit int32: check the dtype given to from_tokens"
            )
        return Ragged(values, part.offsets)

    def measure(self, function: Callable[[Ragged], Array]) -> Array:
        return function(self._unconverted())

    def lengths(self, rows: Array | None = None) -> Array:
        return self._unconverted().lengths(rows)


def from_tokens(
    source: Any, dtype: Any, eos: int | None, name: str, like: FieldTable[Column] | None
) -> FieldData[Column]:
    """The field of :meth:`Dataset.from_tokens`."""
    eos = check_optional_int("eos", eos, 0)
    info = PLAIN if like is None else _vocabulary_and_padding(like, name)
    is_path = isinstance(source, str | os.PathLike)
    ids, shape = _open_file(source, dtype) if is_path else _flatten_array(source, dtype)
    size, width = math.prod(shape), shape[-1]
    row_ends = np.arange(1, shape[0] + 1) * width if len(shape) == 2 else np.array([size])
    eos_ends = [np.empty(0, np.int64)]
    for first, block in _blocks(ids, size) if eos is not None or info.tokens else ():
        if info.tokens:
            _check_vocabulary(block, first, len(info.tokens), name)
        if eos is not None:
            eos_ends.append(np.flatnonzero(block == eos) + (first + 1))
    if eos is not None and size and not any(map(len, eos_ends)):
        warn(f"no id is eos={eos}, so nothing was cut into documents: check eos and dtype")
    bounds = np.sort(np.concatenate([[0], row_ends, *eos_ends]))
    bounds = bounds[np.diff(bounds, prepend=-1) > 0]  # a row may end with eos
    return FieldData(Documents(ids, bounds), info)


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


def _open_file(source: Any, dtype: Any) -> tuple[Array | TokenFile, tuple[int, ...]]:
    path = Path(source).expanduser().resolve()
    with path.open("rb") as file:
        is_npy = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
    if is_npy:
        array = np.load(path, mmap_mode="r")
        _check_array(array, dtype, str(path))
        if not array.flags.c_contiguous:
            raise ValueError(f"{path} is in Fortran order: save np.ascontiguousarray(ids) instead")
        dtype, start, shape = array.dtype, array.offset, array.shape
    elif dtype is None:
        raise ValueError(f"{path} is not a .npy file, so give its ids' type, as in dtype='uint16'")
    else:
        dtype, start = np.dtype(dtype), 0
        _check_array(np.empty(0, dtype), dtype, str(path))
        count, spare = divmod(path.stat().st_size, dtype.itemsize)
        if spare:
            raise ValueError(
                f"{path} does not hold a whole number of {dtype} ids: check dtype, and that the "
                "file is not cut off"
            )
        shape = (count,)
    if not math.prod(shape):  # an empty file cannot be mapped
        return np.empty(0, dtype), shape
    return TokenFile(str(path), dtype.str, start, math.prod(shape)), shape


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


def _check_vocabulary(block: Array, first: int, vocabulary_size: int, name: str) -> None:
    if block.min() < 0 or block.max() >= vocabulary_size:
        at = int(((block < 0) | (block >= vocabulary_size)).argmax())
        raise ValueError(
            f"token {first + at:,} is the id {block[at]}, but field '{name}' of like has only "
            f"{vocabulary_size:,} ids: check dtype, and that both come from one tokenizer"
        )
