"""The shards that a manifest lists, and columns over them that open none until they are read."""

import abc
import functools
from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged, offsets_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.urls import Url, inside
from text2array_jax._src.data.joining import common_blank
from text2array_jax._src.data.source_index import Numbering, NumberingByPart, chain_source_indices
from text2array_jax._src.storage.shard_files import Entry, File, files_of
from text2array_jax._src.storage.shards import MappedColumn, ShardColumn, chain_shards

#: A local Dataset of at most this many files maps them when it is loaded, and keeps the maps.
_KEPT_FILES = 96


@stored("shard list", "root entries")
@final
@attrs.frozen(eq=False, slots=False)
class ShardList:
    """The shards that a manifest lists."""

    #: The Dataset's folder: a path in full, or a :class:`Url`.
    root: str
    entries: list[Entry] = attrs.field(repr=False)

    @functools.cached_property
    def bounds(self) -> Array:
        """The first row of each shard, then the number of rows."""
        return offsets_of(np.array([entry["rows"] for entry in self.entries]))

    @functools.cached_property
    def keeps_maps(self) -> bool:
        """Whether the files are local, and few enough to stay mapped."""
        files = sum(len(files_of(entry)) for entry in self.entries[: _KEPT_FILES + 1])
        return files <= _KEPT_FILES and not isinstance(self.root, Url)

    def folder(self, entry: Entry) -> str:
        """The folder of one shard."""
        return inside(self.root, f"shards/{entry['name']}")


@attrs.define(eq=False, slots=False)
class ListedColumn(MappedColumn):
    """A column over all shards of a list. It looks at none of them until it is read."""

    shards: ShardList

    @abc.abstractmethod
    def files(self, entry: Entry) -> list[File]:
        """The files that one shard has for this column."""

    @abc.abstractmethod
    def over(self, entries: list[Entry], keep: bool) -> Column:
        """The rows of some shards. With ``keep``, their files are mapped now."""

    @functools.cached_property
    def _whole(self) -> Column:
        return self.over(self.shards.entries, self.shards.keeps_maps)

    def open(self) -> Column:
        return self._whole

    def __len__(self) -> int:
        return int(self.shards.bounds[-1])


@stored("stored column", "shards name numbered")
@final
@attrs.define(eq=False, slots=False)
class StoredColumn(ListedColumn):
    """The column ``name``. If ``numbered``, each shard counts from its first sample."""

    name: str
    numbered: bool = False

    def files(self, entry: Entry) -> list[File]:
        files: list[File] = entry["columns"][self.name]["files"]
        return files

    def _part(self, entry: Entry, keep: bool = False) -> ShardColumn:
        folder, text = self.shards.folder(entry), entry["columns"][self.name]["text"]
        return ShardColumn(folder, entry["rows"], text, self.files(entry), keep)

    def over(self, entries: list[Entry], keep: bool) -> Column:
        parts = [self._part(entry, keep) for entry in entries]
        column = chain_shards(parts, self.name, self._like)
        if not self.numbered:
            return column
        bounds = offsets_of(np.array([entry["rows"] for entry in entries]))
        firsts = np.array([entry["source_offset"] for entry in entries], np.int64)
        return NumberingByPart(column, bounds, firsts)

    @functools.cached_property
    def _like(self) -> Ragged:
        """The depth and dtype that hold all shards. If those differ, one of each kind is read."""
        examples: dict[object, int] = {}
        for number, entry in enumerate(self.shards.entries):
            values, *offsets = self.files(entry)
            kind = values.get("read_as", values["dtype"]), len(offsets), values["count"] > 0
            examples.setdefault((*kind, entry["columns"][self.name]["text"]), number)
        numbers = list(examples.values())
        parts = [self._part(self.shards.entries[number]) for number in numbers]
        return common_blank(parts, self.name, lambda at: f"shard {numbers[at]}")

    def blank(self) -> Ragged:
        return Numbering(0).blank() if self.numbered else self._like


@stored("stored source index", "shards")
@final
class StoredSourceIndex(ListedColumn):
    """Each shard's ``source_offset``, plus the values of its file or else its row numbers."""

    def files(self, entry: Entry) -> list[File]:
        return [entry["source_index"]] if "source_index" in entry else []

    def over(self, entries: list[Entry], keep: bool) -> Column:
        parts = []
        for entry in entries:
            written = None
            if files := self.files(entry):
                written = ShardColumn(self.shards.folder(entry), entry["rows"], False, files, keep)
                if keep:
                    written.open()
            parts.append(Numbering(entry["rows"], entry["source_offset"], written))
        return chain_source_indices(parts) or Numbering(0)

    def blank(self) -> Ragged:
        return Numbering(0).blank()
