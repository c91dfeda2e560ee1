"""The columns of a stored Dataset, which read the files of its shards."""

import abc
import functools
from collections.abc import Sequence
from typing import NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.nested import offsets_for
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import (
    Column,
    Ragged,
    Runs,
    Span,
    gather_levels,
    offsets_of,
    ranges,
)
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.urls import Url
from text2array_jax._src.data.columns import Concat, Measure, Utf8, blocks, valueless
from text2array_jax._src.data.joining import common_blank
from text2array_jax._src.storage.mapping import descriptors_to_spare, side_by_side
from text2array_jax._src.storage.shard_files import File, local_paths, mapped_array

#: Small shards are measured together, up to about this many offsets.
_MEASURED = 1 << 16


class MappedColumn(Column):
    """A column that reads through another, whose files may be mapped only then."""

    __slots__ = ()

    @abc.abstractmethod
    def open(self) -> Column:
        """The column over the mapped files."""

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        return self.open().take(rows, span)

    def measure(self, function: Measure) -> Array:
        return self.open().measure(function)

    def lengths(self, rows: Array | None = None) -> Array:
        return self.open().lengths(rows)


@stored("shard", "folder rows text files keep")
@final
@attrs.define(eq=False)
class ShardColumn(MappedColumn):
    """One column of one shard, mapped into memory when it is read.

    A map holds a file descriptor, so only a Dataset of few files should ``keep`` its maps, and
    all Datasets together keep at most half of the descriptors that the process may have.
    """

    folder: str
    rows: int
    text: bool
    #: The file of the values, then that of each level of offsets.
    files: list[File]
    keep: bool
    _kept: Column | None = attrs.field(default=None, init=False)

    def open(self) -> Column:
        if self._kept is not None:
            return self._kept
        values, *offsets = [mapped_array(self.folder, file) for file in self.files]
        flat = Ragged(values, tuple(offsets))
        column = self.as_read(Utf8(flat) if self.text else flat)
        if self.keep and descriptors_to_spare():
            self._kept = column
        return column

    def as_read(self, column: Column) -> Column:
        """``column``, which is over files like these, with the dtype that it was written from."""
        return _Widened(column, self.blank()) if "read_as" in self.files[0] else column

    def __len__(self) -> int:
        return self.rows

    def blank(self) -> Ragged:
        values = self.files[0]
        dtype = object if self.text else values.get("read_as", values["dtype"])
        return Ragged(np.empty(0, dtype)).deepened(len(self.files) - 1 - self.text)


@stored("shards", "parts")
@final
@attrs.define(eq=False, slots=False)
class MultiShardColumn(MappedColumn):
    """One column of several shards whose files have the same dtypes.

    When it is first read, all its files are mapped side by side, so that rows from thousands of
    shards take as few NumPy calls as rows from one. Failing that, it reads shard by shard.
    Remote shards are read one by one too, until something needs them all.
    """

    parts: tuple[ShardColumn, ...]
    _opened: Column | None = attrs.field(default=None, init=False)

    @functools.cached_property
    def _rows(self) -> int:
        return sum(map(len, self.parts))

    def open(self) -> Column:
        if self._opened is None:
            joined = _join(self.parts)
            self._opened = self._one_by_one if joined is None else self.parts[0].as_read(joined)
        return self._opened

    @functools.cached_property
    def _one_by_one(self) -> Column:
        for part in self.parts:
            if part.keep:
                part.open()
        return Concat(self.parts, self.blank())

    def _for_some_rows(self) -> Column:
        remote = isinstance(self.parts[0].folder, Url)
        return self._one_by_one if remote and self._opened is None else self.open()

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        return self._for_some_rows().take(rows, span)

    def lengths(self, rows: Array | None = None) -> Array:
        return (self.open() if rows is None else self._for_some_rows()).lengths(rows)

    def __len__(self) -> int:
        return self._rows

    def blank(self) -> Ragged:
        return self.parts[0].blank()


def chain_shards(parts: Sequence[ShardColumn], name: str, like: Ragged | None = None) -> Column:
    """The column ``name`` of these shards, with the depth and dtype of ``like`` if it is given.

    With ``keep``, it works even if its files are deleted.
    """
    like = common_blank(parts, name, "shard {}".format) if like is None else like
    filled = [part for part in parts if len(part)] or parts[:1]
    # Shards may differ, as when one has smaller ids or only empty lists. Those alike are joined.
    alike: dict[object, list[int]] = {}
    for number, part in enumerate(filled):
        alike.setdefault((part.dtype, *(file["dtype"] for file in part.files)), []).append(number)
    groups = [tuple(filled[number] for number in numbers) for numbers in alike.values()]
    columns = [group[0] if len(group) == 1 else MultiShardColumn(group) for group in groups]
    for column in columns if parts[0].keep else ():
        column.open()
    first = columns[0].blank()
    if len(columns) == 1 and (first.depth, first.dtype) == (like.depth, like.dtype):
        return columns[0]
    bounds, order = offsets_for(filled), np.concatenate(list(alike.values()))
    starts = np.empty(len(filled), np.int64)
    starts[order] = offsets_of(np.diff(bounds)[order])[:-1]
    return _Reordered(Concat(tuple(columns), like), bounds, starts)


@stored("reordered shards", "base bounds starts")
@final
@attrs.frozen(eq=False)
class _Reordered(Column):
    """Shard ``s`` has the rows from ``bounds[s]``, which ``base`` holds from ``starts[s]``."""

    base: Column
    bounds: Array
    starts: Array

    def __len__(self) -> int:
        return len(self.base)

    def blank(self) -> Ragged:
        return self.base.blank()

    def _in_base(self, rows: Array) -> Array:
        shards = self.bounds.searchsorted(rows, side="right") - 1
        moved: Array = rows - self.bounds[shards] + self.starts[shards]
        return moved

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        return self.base.take(self._in_base(rows), span)

    def measure(self, function: Measure) -> Array:
        return self.base.measure(function)[ranges(self.starts, np.diff(self.bounds))]

    def lengths(self, rows: Array | None = None) -> Array:
        if rows is None:
            return self.measure(Ragged.lengths)
        return self.base.lengths(self._in_base(rows))


@final
@attrs.frozen(eq=False)
class _Widened(MappedColumn):
    """Values that are stored in a narrower type than that of ``like``."""

    base: Column
    like: Ragged

    def __len__(self) -> int:
        return len(self.base)

    def blank(self) -> Ragged:
        return self.like

    def open(self) -> Column:
        return self.base

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        taken = self.base.take(rows, span)
        return Ragged(taken.values.astype(self.like.dtype, copy=False), taken.offsets)


class _Level(NamedTuple):
    """One level of offsets, or the values, of many shards."""

    #: Holds the array of every shard, with other bytes between them.
    array: Array
    #: Where each shard's array starts in that, and how long it is.
    starts: Array
    counts: Array


def _join(parts: Sequence[ShardColumn]) -> "_Joined | None":
    """``parts`` in one range of memory, if the system allows that."""
    by_level = list(zip(*(part.files for part in parts), strict=True))
    placed = [(part.folder, part.files[level]) for level in range(len(by_level)) for part in parts]
    sizes = [file["bytes"] for _, file in placed]
    if (mapped := side_by_side(local_paths(placed), sizes)) is None:
        return None
    memory, starts = mapped
    levels = []
    for files, ends in zip(by_level, np.add(starts, sizes).reshape(-1, len(parts)), strict=True):
        array = np.frombuffer(memory, files[0]["dtype"])
        counts = np.array([file["count"] for file in files], np.int64)
        # An array ends where its file does, and the header before it is a multiple of 64 bytes.
        levels.append(_Level(array, ends // array.itemsize - counts, counts))
    return _Joined(offsets_for(parts), (*levels[1:], levels[0]), parts[0].text)


@final
@attrs.frozen(eq=False)
class _Joined(Column):
    """Shards in one range of memory. Each one's offsets count from its own start below them."""

    #: The first row of each shard, then the number of rows.
    bounds: Array
    #: The offsets, outermost first, and then the values.
    levels: tuple[_Level, ...]
    text: bool

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def blank(self) -> Ragged:
        return self.take(np.arange(0))

    def _find(self, rows: Array) -> tuple[Array, Array]:
        """The shard of each of ``rows``, and the row's position in the first level."""
        shards = self.bounds.searchsorted(rows, side="right") - 1
        return shards, rows - self.bounds[shards] + self.levels[0].starts[shards]

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        shards, positions = self._find(rows)
        first, *below = [level.array for level in self.levels]
        starts = first.take(positions)
        if not below:
            return Ragged(starts)
        skipped, counts = span or (0, first.take(positions + 1) - starts)
        shifts = [level.starts[shards] for level in self.levels[1:]]
        runs = Runs(shifts[0] + starts + skipped, counts)
        taken = gather_levels(below[:-1], below[-1], runs, shifts[1:])
        return Utf8.decode(taken) if self.text else taken

    def lengths(self, rows: Array | None = None) -> Array:
        if rows is None:
            return self.measure(Ragged.lengths)
        first, positions = self.levels[0].array, self._find(rows)[1]
        return first.take(positions + 1) - first.take(positions)

    def measure(self, function: Measure) -> Array:
        # The last level of offsets of a text marks bytes, which are no axis.
        *offsets, leaves = self.levels[:-1] if self.text else self.levels
        sizes = leaves.counts - self.text
        results = []
        entries = sum((level.counts for level in offsets), np.diff(self.bounds))
        for shards in blocks(entries, _MEASURED):
            joined = tuple(_joined_offsets(level, shards) for level in offsets)
            results.append(function(valueless(joined, sizes[shards].sum()).compact()))
        return np.concatenate(results)


def _joined_offsets(level: _Level, shards: Array) -> Array:
    """The offsets that ``shards`` would have if they were one."""
    starts, lists = level.starts[shards], level.counts[shards] - 1
    if len(shards) == 1:
        return level.array[starts[0] : starts[0] + lists[0] + 1]
    positions = ranges(starts, lists)
    return offsets_of(level.array.take(positions + 1) - level.array.take(positions))
