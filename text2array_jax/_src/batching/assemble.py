"""Columns and their rules to :class:`Arrays`, for one batch or many at once."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from text2array_jax._src.batching.arrays import Arrays, Layout
from text2array_jax._src.batching.limits import capped, check_strings, is_too_large, too_large
from text2array_jax._src.batching.rules import Rule
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.padder import Slots, descend, row_slots, scatter
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array, numbered


class Frame(NamedTuple):
    """The batches that consecutive samples are to fill."""

    #: Each sample's index, then each batch's number of samples and of rows.
    samples: Array
    counts: Sequence[int]
    rows: Sequence[int]
    #: For each field and axis, each batch's width. One batch may leave it to the data.
    widths: Mapping[str, Sequence[Sequence[int]]] | None = None


def assemble(
    columns: dict[str, Ragged], rules: Mapping[str, Rule], frame: Frame, max_bytes: int
) -> list[Arrays]:
    """Pad ``columns`` into the batches of ``frame``."""
    job = _Job(frame, max_bytes)
    kept = capped(columns, rules, job.where)
    fields, layouts = {}, {}
    for name, rule in rules.items():
        column, traits = kept[name], rule.traits
        levels = job.levels(name, column, rule)
        places = [job.extra(level.key, level.lengths) for level in levels]
        segments = None
        if traits.segments:
            numbers = rule.cut(columns[traits.segments]).values
            key = traits.segments, levels[0].key
            segments = job.extra(key, scatter(levels[0].slots, numbers, None, np.int32))
        fields[name] = job.values(levels[-1].slots if levels else job.top, name, column, rule)
        layouts[name] = Layout(tuple(places), rule.side, traits.specials, traits.words, segments)

    for name, rule in rules.items():
        if rule.traits.starts:
            words, starts = layouts.pop(rule.traits.starts), fields.pop(rule.traits.starts)
            place = job.extra(rule.traits.starts, starts)
            layouts[name] = layouts[name]._replace(starts=(place, words.lengths[0], words.side))

    by_batch = zip(*fields.values(), strict=True)
    batches = list(map(Arrays, map(zip, itertools.repeat(fields), by_batch)))
    for batch, extras in zip(batches, zip(*job.extras, strict=True), strict=True):
        batch._layouts, batch._extras = layouts, extras
    return batches


class _Level(NamedTuple):
    """One ragged axis of a field: where its entries go, and each batch's lengths."""

    slots: Slots
    lengths: list[Array]
    #: The same for the axes that share one leaf of lengths.
    key: Any


@final
class _Job:
    """One call of :func:`assemble`: the extra leaves so far, and the work that fields share."""

    def __init__(self, frame: Frame, max_bytes: int) -> None:
        self.frame, self.max_bytes, self.where = frame, max_bytes, numbered(frame.samples)
        self.top = row_slots(frame.counts, frame.rows)
        self.extras = [scatter(self.top, frame.samples, -1, np.int32)]
        self._places: dict[Any, int] = {}
        self._first_axes: dict[Any, tuple[Slots, list[Array]]] = {}

    def extra(self, key: Any, arrays: list[Array]) -> int:
        """The position of the extra leaf ``key``, which is ``arrays`` if it is new."""
        place = self._places.setdefault(key, len(self.extras))
        if place == len(self.extras):
            self.extras.append(arrays)
        return place

    def levels(self, name: str, column: Ragged, rule: Rule) -> list[_Level]:
        """The axes of a field.

        Equal first axes are worked out once. They share a leaf only within a group, as a
        pytree's structure must not depend on the samples that happen to be in a batch.
        """
        if not column.offsets:
            return []
        first, group = rule.axes[0], rule.traits.group
        given = self.frame.widths and tuple(self.frame.widths[name][0])
        same = column.offsets[0].tobytes(), first, rule.side, given
        if (known := self._first_axes.get(same)) is None:
            known = self._first_axes[same] = self._descend(self.top, name, column, rule, 0)
        key = (group, first, rule.side) if group else (name, 0)
        levels = [_Level(*known, key)]
        for axis in range(1, column.depth):
            below = self._descend(levels[-1].slots, name, column, rule, axis)
            levels.append(_Level(*below, (name, axis)))
        return levels

    def _descend(
        self, slots: Slots, name: str, column: Ragged, rule: Rule, axis: int
    ) -> tuple[Slots, list[Array]]:
        offsets = column.offsets[axis]
        lengths = offsets[1:] - offsets[:-1]
        if self.frame.widths:
            widths = self.frame.widths[name][axis]
        else:
            longest = lengths.item(lengths.argmax()) if len(lengths) else 0
            widths = [int(rule.axes[axis].width(longest))]
        if rule.traits.empty_shape:
            widths = [rule.shown(axis, width) for width in widths]
        self._check_size(slots, min(4, rule.dtype.itemsize), name, column, rule)
        below = descend(slots, offsets, lengths, widths, rule.side == "left")
        return below, scatter(slots, lengths, None, np.int32)

    def _check_size(
        self, slots: Slots, itemsize: int, name: str, column: Ragged, rule: Rule
    ) -> None:
        if slots.starts[-1] * itemsize <= self.max_bytes:
            return
        for shape in slots.shapes:
            if is_too_large(shape, itemsize, self.max_bytes):
                extents = column.extents()
                whole = (*shape, *extents.max(axis=0, initial=0)[len(shape) - 1 :].tolist())
                raise too_large(
                    name, whole, rule.dtype.itemsize, self.max_bytes, extents, self.where
                )

    def values(self, slots: Slots, name: str, column: Ragged, rule: Rule) -> list[Array]:
        """Each batch's array of a field."""
        self._check_size(slots, rule.dtype.itemsize, name, column, rule)
        if rule.dtype.kind == "O":
            arrays = scatter(slots, column.values, rule.fill or "", object)
            for array in arrays:
                check_strings(name, array, column, self.max_bytes, self.where)
            return [array.astype(str) for array in arrays]
        values, lost = cast(column.values, rule.dtype)
        if lost is not None:
            value = column.values[lost]
            kind = OverflowError if value % 1 == 0 else ValueError
            raise kind(
                f"field '{name}' of {self.where(column.row_of(lost))} holds {value}, which "
                f"{rule.dtype} cannot hold: choose a wider dtype"
            )
        return scatter(slots, values, rule.fill, rule.dtype)
