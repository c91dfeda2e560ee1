"""From fields to :class:`Arrays`: gather rows, and pad them as batches."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.padder import Slots, descend, row_slots, scatter
from text2array_jax._src.core.ragged import Column, Ragged, Runs, Span, ranges, run_sum, where_value
from text2array_jax._src.core.samples import Array, Where, numbered
from text2array_jax._src.core.truncation import TRUNCATING, kept_span
from text2array_jax._src.data.pointers import repointed
from text2array_jax._src.data.table import FieldData, Fields, WordStarts
from text2array_jax._src.padding.arrays import Arrays, Layout
from text2array_jax._src.padding.resolve import FREE, Pads, ResolvedPad

#: For each ragged axis of a field, each batch's width.
_Widths: TypeAlias = Sequence[Sequence[int]]


def gather(fields: Fields[Column], pads: Pads, rows: Array, where: Where) -> Fields[Ragged]:
    """What a batch shows of ``rows``, within their caps. No more of a row is read."""
    spans = _kept_spans(fields, pads, rows)
    runs: dict[str, Runs] = {}  # fields of one length group are looked up once
    gathered = {}
    for name, field in fields.items():
        column, info, segments = field[:3]
        span, group = spans.get(name), info.length_group
        if group and span is None and isinstance(column, Ragged):
            runs[group] = runs.get(group) or column.runs(rows)
            values = column.gather(runs[group])
        else:
            values = column.take(rows, span)
        if overflows := pads[name].overflows:
            values = pads[name].truncate(values, first_axis=1)
        if "error" in overflows:
            pads[name].check_caps(name, values, where)
        if isinstance(name, WordStarts) and name.of in spans:
            values.values -= spans[name.of][0].repeat(values.lengths())
        numbers = None if segments is None else segments.take(rows, span)
        gathered[name] = own = FieldData(values, info, numbers)
        if field.missing is not None:
            missing = pads[name].truncate(field.missing.take(rows, span), first_axis=1)
            gathered[name] = own = own.replace(missing=missing)
        if info.points and span is not None:
            gathered[name] = repointed(own, *span)
    return gathered


def _kept_spans(fields: Fields[Column], pads: Pads, rows: Array) -> dict[Any, Span]:
    """What is kept of ``rows`` on the first axis. A word goes when its first id does."""
    spans = {}
    for name, pad in pads.items():
        axis = pad.axes[0] if pad.axes else FREE
        if axis.cap and axis.overflow in TRUNCATING:
            spans[name] = kept_span(fields[name].values.lengths(rows), axis.cap, axis.overflow)
    for name, (first, count) in list(spans.items()):
        if (starts := fields.get(WordStarts(name))) is None:
            continue
        words, overflow = starts.values.lengths(rows), str(pads[name].axes[0].overflow)
        skipped, most = kept_span(words, count, overflow)  # no more words than ids
        near = starts.values.take(rows, (skipped, most))
        low, high = (
            skipped + run_sum(near.values < edge.repeat(most), near.offsets[0])
            for edge in (first, first + count)
        )
        group = starts.info.length_group
        for other, field in fields.items():
            if field is starts or (group and field.info.length_group == group):
                start, size = spans.get(other, (0, words))
                begin, end = np.clip([low, high], start, start + size)
                spans[other] = begin, end - begin
    return spans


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


def assemble(fields: Fields[Ragged], pads: Pads, frame: Frame, max_bytes: int) -> Iterator[Arrays]:
    """Pad gathered ``fields`` into the batches of ``frame``."""
    padder = _Padder(frame, max_bytes)
    arrays: dict[str, Iterable[Array]] = {}
    layouts: dict[str, Layout] = {}
    for name, field in fields.items():
        widths = frame.widths.get(name) if frame.widths else None
        if not isinstance(name, WordStarts):
            arrays[name], layouts[name] = padder.pad(name, field, pads[name], widths)
            continue
        ids, mates = pads[name.of], {pads[own].info.aligned[:1] for own in arrays} - {()}
        if field.info.aligned[:1] not in mates:  # then they follow the ids, and so the shapes seen
            spare = ids.info.wrapping if ids.axes[0] == FREE and not frame.sharded else 0
            if spare is not None:
                widths = [[max(array.shape[1] - spare, 0) for array in arrays[name.of]]]
        values, words = padder.pad(name, field, pads[name], widths)
        starts = padder.add_leaf(name, list(values)), words.lengths[0], words.side
        layouts[name.of] = layouts[name.of]._replace(starts=starts)

    def with_lengths(batch: Arrays, extras: tuple[Array, ...]) -> Arrays:
        batch._layouts, batch._extras = layouts, extras
        return batch

    items = map(zip, itertools.repeat(arrays), zip(*arrays.values(), strict=True))
    return map(with_lengths, map(Arrays, items), zip(*padder.leaves, strict=True))


@final
class _Padder:
    """One call of :func:`assemble`: the leaves besides the fields, and work that fields share."""

    def __init__(self, frame: Frame, max_bytes: int) -> None:
        self.max_bytes, self.where = max_bytes, numbered(frame.samples)
        self.top = row_slots(frame.counts, frame.rows)
        self.leaves = [scatter(self.top, frame.samples, -1, np.int32)]
        self._positions: dict[Any, int] = {}
        self._first_axes: dict[Any, tuple[Slots, list[Array]]] = {}

    def add_leaf(self, key: Any, arrays: list[Array]) -> int:
        """The position of the leaf ``key``, which is ``arrays`` if it is new."""
        position = self._positions.setdefault(key, len(self.leaves))
        if position == len(self.leaves):
            self.leaves.append(arrays)
        return position

    def pad(
        self, name: Any, field: FieldData[Ragged], pad: ResolvedPad, widths: _Widths | None
    ) -> tuple[Iterable[Array], Layout]:
        """Each batch's array of a field, and where its lengths and segments are among the leaves.

        Equal first axes are worked out once. They share a leaf only if they were declared equal,
        as a pytree's structure must not depend on the samples that happen to be in a batch.
        """
        column, info, levels, leaves, segments = field.values, field.info, [self.top], [], None
        word_numbers = None
        for axis, offsets in enumerate(column.offsets):
            limits = pad.axes[axis]
            slots, given = levels[-1], tuple(widths[axis]) if widths else ()
            if pad.joined and axis == column.depth - 1:
                sizes = scatter(slots, offsets[1:] - offsets[:-1], None, np.int32)
                leaves.append(self.add_leaf((name, axis), sizes))
                cells, numbers = _end_to_end(column, levels[-2], slots, pad, given)
                levels.append(cells)
                self._check_size(cells, 4, name, column, pad)
                word_numbers = self.add_leaf(
                    (name, "words"), scatter(cells, numbers, None, np.int32)
                )
                break
            same = None if axis else (offsets.tobytes(), limits, pad.side, given, info.empty_shape)
            if (known := self._first_axes.get(same)) is None:
                lengths = offsets[1:] - offsets[:-1]
                longest = lengths.item(lengths.argmax()) if len(lengths) and not given else 0
                own: Any = given or [int(limits.width(longest))]
                own = [pad.shown(axis, width) for width in own] if info.empty_shape else own
                self._check_size(slots, min(4, pad.dtype.itemsize), name, column, pad)
                below = descend(slots, offsets, lengths, own, pad.side == "left")
                known = below, scatter(slots, lengths, None, np.int32)
                if same:
                    self._first_axes[same] = known
            key = (info.aligned[0], limits, pad.side) if info.aligned and not axis else (name, axis)
            levels.append(known[0])
            leaves.append(self.add_leaf(key, known[1]))
        if field.segments is not None:
            samples = scatter(levels[1], field.segments.values, None, np.int32)
            segments = self.add_leaf(("segments of", leaves[0], None), samples)
        layout = Layout(
            tuple(leaves), pad.side, info.specials, info.one_per_word, segments, None, word_numbers
        )
        if field.missing is not None:
            missing = scatter(levels[-1], field.missing.values, None, bool)
            layout = layout._replace(missing=self.add_leaf((name, "missing"), missing))
        if info.points and pad.side == "left":
            lengths = column.lengths()
            padding = _width_for_each(self.top, levels[1]) - lengths
            column = repointed(field, np.zeros_like(lengths), lengths, padding).values
        return self._values(levels[-1], name, column, pad), layout

    def _check_size(
        self, slots: Slots, itemsize: int, name: str, column: Ragged, pad: ResolvedPad
    ) -> None:
        for shape in slots.shapes if slots.starts[-1] * itemsize > self.max_bytes else ():
            if math.prod(shape) * itemsize > self.max_bytes:
                extents, itemsize = (
                    (column.joined() if pad.joined else column).extents(),
                    pad.dtype.itemsize,
                )
                shape = (*shape, *extents.max(axis=0, initial=0)[len(shape) - 1 :].tolist())
                raise too_large(name, shape, itemsize, self.max_bytes, extents, self.where)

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
    widths = [shape[-1] for shape in entries.shapes]
    return np.repeat(widths, 1 if lists.counts is None else lists.counts)


def too_large(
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
