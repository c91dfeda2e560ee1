"""Sources as blocks. A pass takes the blocks in some order, a *group* of them at a time.

Saved states count groups and parts, so how a source is divided may never change.
"""

import abc
import collections
import functools
import hashlib
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, final

import numpy as np

from text2array_jax._src.core.chunks import Chunk, check_samples, chunks
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.ragged import Ragged, offsets_of
from text2array_jax._src.core.rows import Chained
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.urls import file_size
from text2array_jax._src.data.columns import probe_checksum
from text2array_jax._src.data.dataset import Dataset, as_items, table_of
from text2array_jax._src.readers.records import Records
from text2array_jax._src.storage.blocks import Blocks
from text2array_jax._src.streams.parts import Parts
from text2array_jax._src.transforms.concatenate import concatenate

Encode: TypeAlias = Callable[[Iterable[Chunk]], Dataset]

#: How many blocks fill a buffer, if they are runs of rows; or about, if they are parts of files.
_RUNS, _FILE_PARTS = 256, 16
#: Each cut through a file takes a look at it, so a large corpus has larger parts.
_MOST_FILE_CUTS = 4096


class Source(abc.ABC):
    """Samples in blocks. Only one thread at a time may read."""

    #: Whether there can be no second pass, as with a generator.
    reads_once = False

    @abc.abstractmethod
    def shares(self) -> Array:
        """For each block, the share of a buffer that it is expected to fill."""

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """A checksum that is quick to make, and the same wherever the data lies."""

    @abc.abstractmethod
    def read(self, group: Array, part: int) -> Dataset | None:
        """One bufferful of the blocks ``group``; None if they have no such ``part``."""

    def release_after(self, holder: object, group: Array) -> None:  # noqa: B027
        """Remove the local copies of the blocks ``group``, once ``holder`` is gone."""


def source_of(data: Any, encode: Encode, buffer_size: int) -> Source:
    """The source for what a user gave. Nothing is read yet."""
    check_samples(data)
    if isinstance(data, Records):
        return Files(data, encode, buffer_size)
    if not isinstance(data := as_items(data), Dataset):
        return InOrder(data, encode, buffer_size)
    blocks = Blocks.of(data)
    return RowRuns(data, buffer_size) if blocks is None else Shards(blocks, buffer_size)


@final
class Shards(Source):
    """A stored Dataset."""

    def __init__(self, blocks: Blocks, buffer_size: int) -> None:
        self._blocks, self._buffer_size = blocks, buffer_size

    def shares(self) -> Array:
        sizes: Array = self._blocks.value_counts() + self._blocks.row_counts()
        return sizes / self._buffer_size

    def fingerprint(self) -> str:
        return self._blocks.fingerprint()

    def read(self, group: Array, part: int) -> Dataset | None:
        return None if part else concatenate(map(self._blocks.read, group.tolist()))

    def release_after(self, holder: object, group: Array) -> None:
        for number in group.tolist():
            weakref.finalize(holder, self._blocks.release, number)


@final
class RowRuns(Source):
    """Any other Dataset, in runs of consecutive rows."""

    def __init__(self, data: Dataset, buffer_size: int) -> None:
        self._data, self._buffer_size = data, buffer_size
        self._columns = {name: field.values for name, field in table_of(data).items()}

    @functools.cached_property
    def _runs(self) -> tuple[Array, Array]:
        """Where each run begins, counted in rows and in values, and where the last ends."""
        sizes = np.ones(len(self._data), np.int64)
        for column in self._columns.values():
            sizes += column.measure(Ragged.sizes)
        before = offsets_of(sizes)
        firsts = np.unique(before[:-1] * _RUNS // self._buffer_size, return_index=True)[1]
        bounds = np.append(firsts, len(sizes))
        return bounds, before[bounds]

    def shares(self) -> Array:
        return np.diff(self._runs[1]) / self._buffer_size

    def fingerprint(self) -> str:
        return probe_checksum(self._columns, hashlib.sha256(np.array(self._runs, "<i8").data))

    def read(self, group: Array, part: int) -> Dataset | None:
        bounds = self._runs[0]
        rows = [np.arange(bounds[run], bounds[run + 1]) for run in group]
        return None if part else self._data[np.concatenate(rows)]


@final
class Files(Source):
    """What ``read`` gave. A compressed file is one block, which may fill many buffers."""

    def __init__(self, records: Records, encode: Encode, buffer_size: int) -> None:
        self._records, self._buffer_size = records, buffer_size
        self._parts = Parts(self._chunks, encode, buffer_size)

    @functools.cached_property
    def _file_sizes(self) -> dict[str, int]:
        return {path: file_size(path) for path in self._records.paths}

    @functools.cached_property
    def _blocks(self) -> list[Records]:
        total = sum(self._file_sizes.values())
        size = max(self._buffer_size // _FILE_PARTS, total // _MOST_FILE_CUTS, 1)
        return self._records.parts(size)

    def _chunks(self, group: tuple[int, ...]) -> Iterator[Chunk]:
        return chunks(Chained([self._blocks[number] for number in group]))

    def shares(self) -> Array:
        counts = collections.Counter(block.paths for block in self._blocks)
        size_of = self._file_sizes.__getitem__
        sizes = [sum(map(size_of, block.paths)) / counts[block.paths] for block in self._blocks]
        # Half a buffer of bytes, so that few groups need a second part for their last samples.
        return np.array([2 * size / self._buffer_size for size in sizes])

    def fingerprint(self) -> str:
        paths = self._records.paths
        names = [os.path.basename(str(path).partition("?")[0]) for path in paths]
        return digest([names, [self._file_sizes[path] for path in paths]])

    def read(self, group: Array, part: int) -> Dataset | None:
        return self._parts.read(tuple(group.tolist()), part)


@final
class InOrder(Source):
    """Any other samples, as one block."""

    def __init__(self, samples: Any, encode: Encode, buffer_size: int) -> None:
        self._samples, self._was_opened = samples, False
        self._parts = Parts(self._chunks, encode, buffer_size)
        self.reads_once = isinstance(samples, Iterator)

    def _chunks(self, _: tuple[int, ...]) -> Iterator[Chunk]:
        if self.reads_once and self._was_opened:
            raise ValueError(
                "a generator cannot be read again: make it and the Stream anew, or give an "
                "object whose __iter__ starts over"
            )
        self._was_opened = True
        return chunks(self._samples)

    def shares(self) -> Array:
        return np.ones(1)

    def fingerprint(self) -> str:
        return "samples"

    def read(self, group: Array, part: int) -> Dataset | None:
        return self._parts.read((), part)
