"""From the rows that were drawn to this host's padded batches, all of one pytree structure."""

import itertools
import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.ragged import Column, Ragged, offsets_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import TRUNCATING
from text2array_jax._src.data.inference import infer_shared_axes
from text2array_jax._src.data.joining import chained, join_tables
from text2array_jax._src.data.table import FieldData, FieldTable, Hidden
from text2array_jax._src.loading.feed import BATCHES, CELLS, cuts_by_chance
from text2array_jax._src.loading.grouping import in_groups
from text2array_jax._src.loading.hosts import Hosts
from text2array_jax._src.loading.options import Options
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.assemble import Frame, assemble
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.gather import gather, word_followers
from text2array_jax._src.padding.resolve import resolve_padding
from text2array_jax._src.padding.shapes import Shapes, check_shapes, leaders_by_shapes, words_key
from text2array_jax._src.streams.buffers import Buffer
from text2array_jax._src.streams.cursors import Draw, Place
from text2array_jax._src.streams.widths import Box, Widths


class _Ready(NamedTuple):
    """A buffer's fields in the form of all others, and the widths that its rows need."""

    table: FieldTable[Column]
    extents: dict[str, Array]


class _Planned(NamedTuple):
    """A batch: what was drawn, its rows on all hosts with filler rows, and its widths."""

    draw: Draw
    rows: int
    box: Box


@final
class Batcher:
    """Pads batches in the form that the first buffers of all sources have together."""

    def __init__(
        self,
        first: Sequence[Buffer],
        source_field: str | None,
        options: Options,
        placement: Placement,
    ) -> None:
        self._options, self._placement, self.hosts = options, placement, Hosts(options, placement)
        self._names, self._source_field = [buffer.reader.name for buffer in first], source_field
        table = _joined(list(map(self._fields, first)), [f"source '{n}'" for n in self._names])
        fields, shapes = table.with_hidden(), check_shapes(options.shapes or ())
        self._leaders = leaders_by_shapes(fields, infer_shared_axes(fields), options.pad, shapes)
        #: No rows. Joined with it, a buffer gains what only other sources have, as missing marks.
        self._form: FieldTable[Column] = table.map(lambda column: column.blank())
        self._pads = resolve_padding(self._form.with_hidden(), options.pad, leaders=self._leaders)
        for _, _, warning in cuts_by_chance(self._pads, options.pad):
            warn(warning)
        self.widths = Widths(fields, self._pads, options)
        self._ready: weakref.WeakKeyDictionary[Buffer, _Ready] = weakref.WeakKeyDictionary()

    def _fields(self, buffer: Buffer) -> FieldTable[Column]:
        """What batches show of ``buffer``."""
        table = buffer.table.map_fields(lambda field: field.replace(cut=None, unanswered=None))
        if self._source_field in table:
            raise ValueError(
                f"source '{buffer.reader.name}' has a field '{self._source_field}' already: give "
                "source_field another name"
            )
        if self._source_field is not None:
            number = self._names.index(buffer.reader.name)
            table[self._source_field] = FieldData(Ragged(np.full(table.size, number, np.int32)))
        return table

    def _prepared(self, buffer: Buffer) -> _Ready:
        if buffer not in self._ready:
            label = f"a later buffer of source '{buffer.reader.name}'"
            table = _joined([self._form, self._fields(buffer)], ["the first buffers", label])
            for name, field in table.items():
                if _structure(field) != _structure(self._form[name]):
                    raise ValueError(
                        f"field '{name}' is nested, aligned or padded otherwise in {label} than in "
                        "the first: declare it in a Schema, with aligned_with if it follows another"
                    )
            self._check_followers(table, label)
            self._ready[buffer] = _Ready(table, self.widths.measure(table))
        return self._ready[buffer]

    def _check_followers(self, table: FieldTable[Column], label: str) -> None:
        """Refuse a field that is cut with another's words, but no longer has an entry for each."""
        fields, pads, rows = table.with_hidden(), self._pads, np.arange(table.size)
        for name, pad in pads.items():
            if not pad.limits or pad.limits[0].overflow not in TRUNCATING:
                continue
            for other in word_followers(fields, name, lambda key: pads[key].leader):
                entries, words = (fields[key].values.lengths(rows) for key in (other, Hidden(name)))
                if not np.array_equal(entries, words):
                    shown = other.of if isinstance(other, Hidden) else other
                    raise ValueError(
                        f"field '{shown}' is cut with the words of '{name}', as it had an entry "
                        f"for each in the first buffers, but not in {label}: give it aligned_with "
                        f"to find the sample, or cap '{name}' in its Text instead of a Pad"
                    )

    def batches(self, draws: Iterator[Draw]) -> Iterator[tuple[Arrays, int, Place]]:
        """Each batch on the host, with the rows that it has on the device and the place after."""
        for group in in_groups(map(self._planned, draws), _cells, CELLS, first=1, most=BATCHES):
            try:
                made = self._padded(group)
            except Exception:  # go through them singly, to raise at the batch at fault
                made = itertools.chain.from_iterable(self._padded([each]) for each in group)
            for batch, planned in zip(made, group, strict=True):
                yield batch, planned.rows // self.hosts.shards, planned.draw.after

    def _planned(self, draw: Draw) -> _Planned:
        ready = {buffer: self._prepared(buffer) for buffer in dict.fromkeys(draw.buffers)}
        longest = {}
        if self.widths.varying:
            rows, buffers = np.array(draw.rows), np.array(draw.buffers, object)
            used = [(ready[buffer].extents, rows[buffers == buffer]) for buffer in ready]
            for name in self.widths.varying:
                extents = np.concatenate([extents[name][some] for extents, some in used])
                longest[name] = extents.max(axis=0).tolist()
        return _Planned(draw, self._global_rows(len(draw.rows)), self.widths.choose(longest))

    def _global_rows(self, count: int) -> int:
        return int(self.hosts.global_rows(count, self._options.batch_size or count))

    def _padded(self, group: list[_Planned]) -> Iterator[Arrays]:
        held = [self.hosts.local_rows(batch.rows) for batch in group]
        real = [rows[rows < len(b.draw.rows)] for rows, b in zip(held, group, strict=True)]
        drawn = [
            (batch.draw.buffers[at], batch.draw.rows[at])
            for batch, places in zip(group, real, strict=True)
            for at in places.tolist()
        ]
        buffers = list(dict.fromkeys(buffer for buffer, _ in drawn))
        tables = [self._prepared(buffer).table for buffer in buffers]
        bounds = offsets_of(np.array([table.size for table in tables]))
        firsts = dict(zip(buffers, bounds.tolist(), strict=False))
        rows = np.array([firsts[buffer] + row for buffer, row in drawn], np.int64)
        labels = ["the first buffers", *(f"source '{buffer.reader.name}'" for buffer in buffers)]
        fields = _joined([self._form, *tables], labels).with_hidden()
        gathered = gather(
            fields, self._pads, rows, lambda at: f"source '{drawn[at][0].reader.name}'"
        )
        frame = Frame(np.concatenate(real), list(map(len, real)), list(map(len, held)))
        return self._assembled(gathered, frame, [batch.box for batch in group])

    def _assembled(self, fields: Any, frame: Frame, boxes: list[Box]) -> Iterator[Arrays]:
        widths = {name: list(zip(*(box[name] for box in boxes), strict=True)) for name in boxes[0]}
        frame = frame._replace(widths=widths, sharded=self._placement.parts(1) > 1)
        return assemble(fields, self._pads, frame, self._options.max_bytes)

    @property
    def full_rows(self) -> int:
        """The rows that a full batch has on the device."""
        return self._global_rows(self._options.batch_size or 0) // self.hosts.shards

    def blank(self, box: Box, rows: int) -> Arrays:
        """A batch of filler rows alone."""
        nothing = np.arange(0)
        fields = gather(self._form.with_hidden(), self._pads, nothing, str)
        return next(self._assembled(fields, Frame(nothing, [0], [rows]), [box]))

    def shapes(self) -> Shapes:
        """See :attr:`DataLoader.shapes`."""
        shapes = []
        for box in self.widths.known("shapes"):
            pads, rows = self._pads, self.full_rows
            shape = {name: (rows, *pads[name].array_widths(box[name])) for name in box}
            words = {words_key(n): (rows, *box[n][:-1]) for n in box if pads[n].is_flat}
            shapes.append(shape | words)
        return Shapes(shapes, self._leaders)


def _cells(batch: _Planned) -> int:
    return batch.rows * sum(map(math.prod, batch.box.values()))


def _structure(field: FieldData[Column]) -> tuple[object, ...]:
    """What decides a field's place in the pytree, and the lengths that it is cut to."""
    info, columns = field.info, field.side_columns().keys()
    lengths = field.axis.length, info.joined_length
    return field.values.depth, columns, lengths, info.alignment, info.one_per_word


def _joined(tables: list[FieldTable[Column]], labels: list[str]) -> FieldTable[Column]:
    return join_tables([FieldTable(table) for table in tables], chained, labels.__getitem__)
