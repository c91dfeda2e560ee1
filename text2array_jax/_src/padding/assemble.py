"""Padding gathered fields into :class:`Arrays`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pad import FREE
from text2array_jax._src.core.padder import Slots, descend, row_slots, scatter
from text2array_jax._src.core.ragged import Ragged, ranges, where_value
from text2array_jax._src.core.samples import Array, Where, numbered
from text2array_jax._src.data.cutting import repointed
from text2array_jax._src.data.table import AllFields, Hidden
from text2array_jax._src.padding.arrays import Arrays, Layout
from text2array_jax._src.padding.resolve import Pads, ResolvedPad

#: For each ragged axis of a field, each batch's width. With none, the data decides.
_Widths: TypeAlias = Sequence[Sequence[int]]


class Frame(NamedTuple):
    """The batches that consecutive samples are to fill."""

    #: Each sample's index, then each batch's number of samples and of rows.
    samples: Array
    counts: Sequence[int]
    rows: Sequence[int]
    #: The widths of each field's padded axes. One batch may leave them to the data.
    widths: Mapping[Any, _Widths] | None = None
    #: Whether a sharding splits the first ragged axis, so that no leaf may be narrower there.
    sharded: bool = False


def assemble(
    fields: AllFields[Ragged], pads: Pads, frame: Frame, max_bytes: int
) -> Iterator[Arrays]:
    """Pad gathered ``fields`` into the batches of ``frame``."""
    padder = _Padder(fields, pads, frame, max_bytes)
    layouts: dict[str, Layout] = {}
    for name, field in fields.items():
        if not isinstance(name, Hidden):
            layouts[name] = padder.lay_out(name, frame.widths.get(name) if frame.widths else None)
        elif not (field.is_nested_word_starts and pads[name.of].is_flat):
            words = padder.lay_out(name, padder.widths_of_words(name))
            starts = padder.add_leaf(name, list(padder.arrays(name)))
            layouts[name.of] = layouts[name.of]._replace(
                starts=(starts, words.lengths[-1], words.side)
            )
    return _batches(layouts, list(map(padder.arrays, layouts)), padder.leaves)


def _batches(
    layouts: dict[str, Layout], arrays: list[Iterable[Array]], leaves: list[list[Array]]
) -> Iterator[Arrays]:
    """Each batch, from its entry in the ``arrays`` of every field and in all other ``leaves``."""
    for values, extras in zip(zip(*arrays, strict=True), zip(*leaves, strict=True), strict=False):
        batch = Arrays(zip(layouts, values))  # noqa: B905 (a keyword would slow every batch)
        batch._layouts, batch._extras = layouts, extras
        yield batch


@final
class _Padder:
    """One call of :func:`assemble`: where each field's entries land, and the other leaves."""

    def __init__(self, fields: AllFields[Ragged], pads: Pads, frame: Frame, max_bytes: int) -> None:
        self.fields, self.pads, self.frame = fields, pads, frame
        self.max_bytes, self.where = max_bytes, numbered(frame.samples)
        self.top = row_slots(frame.counts, frame.rows)
        self.leaves = [scatter(self.top, frame.samples, -1, np.int32)]
        #: For each field that is laid out, the slots of its rows and of each level below them.
        self._levels: dict[Any, list[Slots]] = {}
        self._positions: dict[Any, int] = {}
        self._first_axes: dict[Any, tuple[Slots, list[Array]]] = {}

    def add_leaf(self, key: Any, arrays: list[Array]) -> int:
        """The position of the leaf ``key``, which is ``arrays`` if it is new."""
        position = self._positions.setdefault(key, len(self.leaves))
        if position == len(self.leaves):
            self.leaves.append(arrays)
        return position

    def lay_out(self, name: Any, widths: _Widths | None) -> Layout:
        """Find a field's slots, and add its lengths, segments and missing values as leaves."""
        field, pad = self.fields[name], self.pads[name]
        column, info = field.values, field.info
        levels, lengths = self._levels.setdefault(name, [self.top]), []
        segments = word_numbers = missing = None
        for axis in range(column.depth - pad.is_flat):
            below, sizes = self._descend(name, axis, tuple(widths[axis]) if widths else ())
            # A pytree's structure must not depend on the samples that happen to be in a batch, so
            # fields share their lengths only if they were declared aligned.
            aligned = not axis and info.alignment
            key = (aligned, pad.field.axis, pad.limits[0], pad.side) if aligned else (name, axis)
            levels.append(below)
            lengths.append(self.add_leaf(key, sizes))
        if pad.joined:
            sizes = scatter(levels[-1], np.diff(column.offsets[-1]), None, np.int32)
            lengths.append(self.add_leaf((name, column.depth - 1), sizes))
            given = widths[-1] if widths else ()
            cells, numbers = _end_to_end(column, levels[-2], levels[-1], pad, given)
            levels.append(cells)
            self._check_size(cells, 4, name, column, pad)
            word_numbers = self.add_leaf((name, "words"), scatter(cells, numbers, None, np.int32))
        if isinstance(packed := field.axis.segments, Ragged) and not isinstance(name, Hidden):
            numbered_cells = scatter(levels[1], packed.values, None, np.int32)
            segments = self.add_leaf(("segments of", lengths[0], None), numbered_cells)
        if field.missing is not None:
            flags = scatter(levels[-1], field.missing.values, None, bool)
            missing = self.add_leaf((name, "missing"), flags)
        words = info.one_per_word
        return Layout(
            tuple(lengths), pad.side, info.specials, words, segments, None, word_numbers, missing
        )

    def _descend(self, name: Any, axis: int, widths: Sequence[int]) -> tuple[Slots, list[Array]]:
        """The slots of an axis's entries, and its lengths. Equal first axes are done once."""
        column, pad, slots = self.fields[name].values, self.pads[name], self._levels[name][-1]
        offsets, limits = column.offsets[axis], pad.limits[axis]
        empty_shape = pad.field.info.empty_shape
        key = None if axis else (offsets.tobytes(), limits, pad.side, widths, empty_shape)
        if key in self._first_axes:
            return self._first_axes[key]
        lengths = offsets[1:] - offsets[:-1]
        if not widths:
            widths = [int(limits.width(lengths.item(lengths.argmax()) if len(lengths) else 0))]
        if empty_shape:
            widths = [pad.shown(axis, width) for width in widths]
        self._check_size(slots, min(4, pad.dtype.itemsize), name, column, pad)
        below = descend(slots, offsets, lengths, widths, pad.side == "left")
        found = below, scatter(slots, lengths, None, np.int32)
        if key:
            self._first_axes[key] = found
        return found

    def widths_of_words(self, name: Hidden) -> _Widths:
        """The widths of word starts: those of an aligned field, or else by the width of the ids."""
        pad, ids = self.pads[name], self.pads[name.of]
        depth = len(pad.limits)
        *outer, of_ids = (level.widths for level in self._levels[name.of][1:])
        for other, levels in self._levels.items():
            mate = self.pads[other]
            is_aligned = mate.field.info.alignment and mate.field.shares(pad.field, depth)
            has_axis = len(mate.limits) - mate.is_flat >= depth and not isinstance(other, Hidden)
            if is_aligned and has_axis and mate.limits[:depth] == pad.limits:
                return [*outer, levels[depth].widths]
        is_free = ids.limits[-1] == FREE and not self.frame.sharded
        if (spare := ids.field.info.wrapping if is_free else 0) is not None:
            return [*outer, [max(width - spare, 0) for width in of_ids]]
        return [*outer, (self.frame.widths or {}).get(name, [()])[-1]]

    def arrays(self, name: Any) -> Iterable[Array]:
        """Each batch's array of a field. Positions move past the left padding of their target."""
        field = self.fields[name]
        target = None if field.goes_with_target else field.points_into
        has_sequence = target in self._levels and self.fields[target].values.depth
        if has_sequence and self.pads[target].side == "left":
            lengths = self.fields[target].values.lengths()
            padding = _width_for_each(self.top, self._levels[target][1]) - lengths
            field = repointed(field, np.zeros_like(lengths), lengths, padding)
        return self._values(self._levels[name][-1], name, field.values, self.pads[name])

    def _check_size(
        self, slots: Slots, itemsize: int, name: str, column: Ragged, pad: ResolvedPad
    ) -> None:
        for shape in slots.shapes if slots.starts[-1] * itemsize > self.max_bytes else ():
            if math.prod(shape) * itemsize > self.max_bytes:
                extents = (column.joined() if pad.joined else column).extents()
                itemsize = pad.dtype.itemsize
                shape = (*shape, *extents.max(axis=0, initial=0)[len(shape) - 1 :].tolist())
                raise over_max_bytes(name, shape, itemsize, self.max_bytes, extents, self.where)

    def _values(self, slots: Slots, name: str, column: Ragged, pad: ResolvedPad) -> Iterable[Array]:
        self._check_size(slots, pad.dtype.itemsize, name, column, pad)
        values, lost = cast(column.values, pad.dtype)
        if lost is None and pad.dtype.kind != "O":
            return scatter(slots, values, pad.fill, pad.dtype)
        where = where_value(column.offsets, self.where)
        if lost is not None:
            raise (OverflowError if column.values[lost] % 1 == 0 else ValueError)(
                f"field '{name}' of {where(lost)} holds {column.values[lost]}, which {pad.dtype} "
                "cannot hold: choose a wider dtype"
            )
        arrays = scatter(slots, column.values, pad.fill or "", object)
        for array in arrays:  # as strings, each cell is as wide as the longest
            if 4 * array.size * max(map(len, array.flat), default=1) > self.max_bytes:
                longest = int(np.argmax(list(map(len, column.values))))
                raise ValueError(
                    f"field '{name}' would be a {array.shape} array of strings as long as the one "
                    f"in {where(longest)}, more than max_bytes={self.max_bytes:,}: encode it, cap "
                    "it with Pad(max_len=...), or raise max_bytes"
                )
        return (array.astype(str) for array in arrays)  # only when it is due


def _end_to_end(
    column: Ragged, lists: Slots, words: Slots, pad: ResolvedPad, widths: Sequence[int]
) -> tuple[Slots, Array]:
    """The slots of a flat field's values, and for each 1 plus the position of its word.

    ``lists`` are the slots of the lists of words, and ``words`` those of the words.
    """
    offsets, left = column.joined().offsets[-1], pad.side == "left"
    lengths, counts = np.diff(offsets), np.diff(column.offsets[-2])
    widths = widths or [int(pad.padded_axes[-1].width(lengths.max(initial=0)))]
    room = _width_for_each(lists, words)
    numbers = ranges(1 + (room - counts) * left, counts).repeat(np.diff(column.offsets[-1]))
    return descend(lists, offsets, lengths, widths, left), numbers


def _width_for_each(lists: Slots, entries: Slots) -> Array:
    """The width that each of ``lists`` is padded to; just one, if there is one batch."""
    return np.repeat(entries.widths, 1 if lists.counts is None else lists.counts)


def over_max_bytes(
    name: str, shape: Sequence[int], itemsize: int, max_bytes: int, extents: Array, where: Where
) -> ValueError:
    """The error for an array over ``max_bytes``. ``extents`` are of the samples it might hold."""
    culprits = [
        f"{where(int(column.argmax()))} has length {column.max():,} on axis {axis + 1}"
        for axis, column in enumerate(extents.T if len(extents) else ())
    ]
    return ValueError(
        f"field '{name}' would be padded to {tuple(shape)}, which takes "
        f"{math.prod(filter(None, shape)) * itemsize:,} bytes, more than max_bytes={max_bytes:,}"
        f"{''.join('; ' + culprit for culprit in culprits)}: cap it with "
        f"pad={{'{name}': Pad(max_len=...)}}, use fewer rows, or raise max_bytes"
    )
