"""A stored Dataset as a list of blocks, to be read one at a time. Each block is one shard."""

from typing import Any, cast, final

import attrs
import numpy as np

from text2array_jax._src.core.files import digest
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.data.source_index import Numbering
from text2array_jax._src.storage.keys import from_stored, to_stored
from text2array_jax._src.storage.shard_files import File, local_paths, remove_copy
from text2array_jax._src.storage.shard_list import ListedColumn, ShardList, StoredSourceIndex


@final
@attrs.frozen(eq=False)
class Blocks:
    """The blocks of a stored Dataset. Its methods may run in any thread.

    Only :meth:`read` and :meth:`release` touch files, and only those of that one block.
    """

    _shards: ShardList
    _columns: dict[str, ListedColumn]
    _description: dict[str, Any]
    _source_index: StoredSourceIndex | None

    @classmethod
    def of(cls, data: Dataset) -> "Blocks | None":
        """The blocks of what ``load`` gave, or of some of its fields; None for other Datasets."""
        table = table_of(data)
        columns, description = to_stored(table)
        lists = {getattr(column, "shards", None) for column in columns.values()}
        if len(lists) != 1 or not isinstance(shards := lists.pop(), ShardList):
            return None
        stored = table.source_index if isinstance(table.source_index, StoredSourceIndex) else None
        return cls(shards, cast(dict[str, ListedColumn], columns), description, stored)

    def __len__(self) -> int:
        return len(self._shards.entries)

    def row_counts(self) -> Array:
        """How many rows each block has. A block may have none."""
        return np.diff(self._shards.bounds)

    def value_counts(self) -> Array:
        """How many values each block holds in all its columns. A string counts as its bytes."""
        columns, entries = self._columns.values(), self._shards.entries
        return np.array([sum(c.files(entry)[0]["count"] for c in columns) for entry in entries])

    def fingerprint(self) -> str:
        """A checksum of the fields and of their division into blocks, but not of their path."""
        checksums = [file["sha256"] for n in range(len(self)) for _, file in self._files(n)]
        return digest([list(self._columns), checksums])

    def read(self, number: int) -> Dataset:
        """The rows of one block, mapped into memory. A remote block is copied and checked first."""
        local_paths(self._files(number))
        entry = self._shards.entries[number]
        columns = {name: column.over([entry], keep=True) for name, column in self._columns.items()}
        table = from_stored(columns, self._description)
        if self._source_index is not None:
            table.source_index = self._source_index.over([entry], keep=True)
        elif table.source_index is not None:
            table.source_index = Numbering(entry["rows"], int(self._shards.bounds[number]))
        return Dataset(table)

    def release(self, number: int) -> None:
        """Remove the local copy of a remote block. What :meth:`read` gave stays readable."""
        for folder, file in self._files(number):
            remove_copy(folder, file)

    def _files(self, number: int) -> list[tuple[str, File]]:
        entry = self._shards.entries[number]
        columns = [*self._columns.values(), self._source_index]
        files = [file for column in columns if column is not None for file in column.files(entry)]
        folder = self._shards.folder(entry)
        return [(folder, file) for file in files]
