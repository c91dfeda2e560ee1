"""From a Dataset and a loader's options to a plan, and to this host's rows of its batches."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import check_int, int_field, warn
from text2array_jax._src.core.pad import NO_PAD, Pad, check_pad
from text2array_jax._src.core.ragged import Column, offsets_of, run_sum
from text2array_jax._src.core.samples import Array, numbered, sample_number
from text2array_jax._src.data.columns import blocks, weights
from text2array_jax._src.data.table import FieldTable, equal_lengths, with_word_starts
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.assemble import Frame, assemble, gather, too_large
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.resolve import is_flat, resolve_padding
from text2array_jax._src.padding.shapes import check_shapes, given_widths, words_key
from text2array_jax._src.plans.epochs import Plan, Steps, bucketed_plan, plain_plan
from text2array_jax._src.plans.shapes import Cost, holds

#: Batches are gathered together up to this many cells, which stay in the processor's cache.
_CELLS, _BATCHES = 1 << 20, 256


def _names(value: str | Sequence[str] | None) -> tuple[str, ...]:
    if callable(value):
        raise TypeError(f"bucket_by must name a field or several, as in 'words' (got {value!r})")
    return (value,) if isinstance(value, str) else tuple(value or ())


def _shard(value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"shard must be (index, count) (got {value!r})")
    index, count = check_int("shard index", value[0], 0), check_int("shard count", value[1])
    if index >= count:
        raise ValueError(f"shard index must be less than the count (got {value!r})")
    return index, count


@final
@attrs.frozen(kw_only=True)
class Options:
    """The arguments of :class:`DataLoader`, after the data."""

    batch_size: int | None = int_field("batch_size", optional=True)
    max_tokens: int | None = int_field("max_tokens", optional=True)
    shuffle: bool = attrs.field(converter=bool)
    seed: int = int_field("seed", None)
    bucket_by: tuple[str, ...] = attrs.field(converter=_names)
    max_shapes: int | None = int_field("max_shapes", optional=True)
    drop_last: bool = attrs.field(converter=bool)
    pad_last: bool = attrs.field(converter=bool)
    pad: Mapping[str, Pad] = attrs.field(converter=check_pad)
    shard: tuple[int, int] | None = attrs.field(converter=_shard)
    device: Any
    prefetch: int = int_field("prefetch", 0)
    shapes: Sequence[Mapping[str, Sequence[int]]] | None
    max_bytes: int = int_field("max_bytes")

    def __attrs_post_init__(self) -> None:
        if (self.batch_size is None) == (self.max_tokens is None):
            raise ValueError("give exactly one of batch_size and max_tokens")
        if self.max_tokens is not None and not self.bucket_by:
            raise ValueError("max_tokens needs bucket_by, the field whose tokens it counts")
        check_shapes(self.shapes or ())
        if self.drop_last and self.pad_last:
            raise ValueError(
                "a short batch is dropped or filled: give drop_last or pad_last, not both"
            )


@final
class Feed:
    """Plans the batches of a table, and gathers and pads them.

    A plan knows only numbered axes, and a shape as a *box*: one width for each of those.
    """

    def __init__(self, table: FieldTable[Column], options: Options, placement: Placement) -> None:
        self.table, self.options, self.placement = table, options, placement
        self.fields = with_word_starts(table)
        self._flat = [name for name in table if is_flat(table[name], options.pad.get(name, NO_PAD))]
        lengths, leaders = self._group_by_length()
        self.pads = resolve_padding(self.fields, options.pad)
        #: For each axis of the plan, the width that each sample needs.
        self.needs: list[Array] = []
        #: The axes of each field's array, and the axis of the words of each flat field.
        self.axes_of: dict[Any, list[int]] = {name: [] for name in self.fields}
        self.words_axis: dict[str, int] = {}
        self._number_axes(lengths, leaders)
        #: The axes under each key of a shape. Words have a key if no array shows their number.
        self._shown = {name: self.axes_of[name] for name in table}
        for name, axis in self.words_axis.items():
            mates = [
                own for own in table if own not in self._flat and leaders.get(own) == leaders[name]
            ]
            if not any(axis in self.axes_of[own] for own in mates):
                self._shown[words_key(name)] = [*self.axes_of[name][:-1], axis]
        self.plan = self._plan()

    def _group_by_length(self) -> tuple[dict[Any, Array], dict[Any, Any]]:
        """Make equally long fields pad alike, unless the given shapes differ for them.

        Gives each sequence's lengths, and its *leader*: the first field that it pads like.
        """
        lengths, leaders = {}, {}
        for names, sizes in equal_lengths(self.fields):
            # The first axis of these arrays has that length, unlike a flat field's.
            dense = [name for name in names if name in self.table and name not in self._flat]
            for name in names:
                alike = [own for own in dense if self._given(own, 0) == self._given(name, 0)]
                leaders[name] = alike[0] if name in dense else (dense or names)[0]
                lengths[name] = sizes
                self.fields[name] = self.fields[name].with_info(length_group=repr(leaders[name]))
        return lengths, leaders

    def _number_axes(self, lengths: Mapping[Any, Array], leaders: Mapping[Any, Any]) -> None:
        """Fill in the plan's axes. Those with the same needs and given widths are one."""
        numbers: dict[Any, int] = {}

        def number(needs: Array, given: list[tuple[int, ...]] | None) -> int:
            """With None for ``given``, any axis with these needs will do."""
            checksum = hashlib.sha256(needs.data).digest()
            equal = (key for key in numbers if given is None and key[0] == checksum)
            found = numbers.setdefault(next(equal, (checksum, *(given or ()))), len(numbers))
            if found == len(self.needs):
                self.needs.append(needs)
            return found

        words = {}
        for name, axes in self.axes_of.items():
            needs, first = list(self._needs(name, lengths.get(name))), leaders.get(name, name)
            if name in self._flat:
                words[name], first = needs.pop(-2), name
            elif first in self._flat:
                first = words_key(first)
            axes += [
                number(own, self._given(name if at else first, at)) for at, own in enumerate(needs)
            ]
        for name, own in words.items():
            given = self._given(words_key(name), len(self.axes_of[name]) - 1)
            self.words_axis[name] = number(own, given if any(given) else None)

    def _given(self, name: Any, axis: int) -> list[tuple[int, ...]]:
        """The widths of an axis in the shapes that the user gave."""
        return [tuple(own.get(name, ()))[axis + 1 : axis + 2] for own in self.options.shapes or ()]

    def _needs(self, name: Any, lengths: Array | None) -> Iterator[Array]:
        """For each axis of a field, the width that each sample needs once it is cut and padded."""
        column, pad = self.fields[name].values, self.pads[name]
        if not pad.axes:
            return
        if lengths is not None and len(pad.axes) == 1:
            extents = lengths[:, None]
        else:
            extents = column.measure(lambda part: pad.extents(pad.truncate(part)))
        if "error" in pad.overflows:
            pad.check_caps(name, column, sample_number)
        for number, (axis, longest) in enumerate(zip(pad.padded_axes, extents.T, strict=True), 1):
            if (widest := axis.width(np.int64(longest.max(initial=0)))) >= 2**31:
                raise ValueError(
                    f"field '{name}' would be padded to {widest:,} on axis {number}, and an axis "
                    "must be under 2**31: cap it with a smaller max_len or length, or take windows"
                )
            if axis.cap or axis.multiple:  # either may be too large for int32
                longest = axis.width(longest.astype(np.int64))
            yield np.ascontiguousarray(longest, np.int32)

    def _plan(self) -> Plan:
        options, size = self.options, self.table.size
        words = [(*self.axes_of[name][:-1], axis) for name, axis in self.words_axis.items()]
        axes = (*map(tuple, self.axes_of.values()), *words)
        limit = options.max_shapes if options.shapes is None else self._boxes(options.shapes)
        if not options.bucket_by or not size:
            cost = Cost(axes, options.batch_size or 1)
            plan = plain_plan(size, self.needs, cost, options.shuffle, limit)
        else:
            for name in options.bucket_by:
                self.table.sequence(name)
            by = sorted({axis for name in options.bucket_by for axis in self.axes_of[name]})
            cost = Cost(axes, options.batch_size, self._budget(), tuple(by))
            if isinstance(limit, np.ndarray):
                limit = limit[cost.rows(limit) > 0]
            plan = bucketed_plan(size, self.needs, cost, options.shuffle, options.drop_last, limit)
        if isinstance(limit, np.ndarray) and plan.boxes is not None:
            for box in plan.boxes[~holds(limit, plan.boxes).any(axis=1)]:
                widths = {name: own[1:] for name, own in self.shape(0, box).items()}
                warn(
                    f"the given shapes do not hold all of this data, so {widths} is added: "
                    "nothing is cut, and a jitted function compiles once more"
                )
        return plan

    def _budget(self) -> tuple[int, int] | None:
        name, max_tokens = self.options.bucket_by[0], self.options.max_tokens
        if max_tokens is None:
            return None
        axis = self.axes_of[name][0]
        over = np.flatnonzero(self.needs[axis] > max_tokens)
        if len(over):
            raise ValueError(
                f"field '{name}' of sample {over[0]} is padded to {self.needs[axis][over[0]]}, "
                f"more than max_tokens={max_tokens}: raise that, or cap the field with max_len"
            )
        return max_tokens, axis

    def _boxes(self, shapes: Sequence[Mapping[str, Sequence[int]]]) -> Array:
        """Another loader's shapes as boxes. An axis that they do not name holds all samples."""
        boxes = np.full((len(shapes), len(self.needs)), -1, np.int64)
        for box, shape in zip(boxes, shapes, strict=True):
            for name, axes in self._shown.items():
                if axes and (name in self.table or name in shape):
                    np.maximum.at(box, axes, given_widths(shape, name, len(axes)))
        longest = [sizes.max(initial=0) for sizes in self.needs]
        return np.where(boxes < 0, np.array(longest, np.int64), boxes)

    def shape(self, rows: int, box: Sequence[int] | Array) -> dict[str, tuple[int, ...]]:
        """The shape of each field's array, and of words that no array shows."""
        shape = {}
        for name, axes in self._shown.items():
            widths = [int(box[axis]) for axis in axes]
            if name in self.table and name not in self.words_axis:
                widths = list(map(self.pads[name].shown, range(len(axes)), widths))
            shape[name] = (rows, *widths)
        return shape

    def check_size(self, rows: int, box: Array) -> None:
        """Refuse a shape that is too large, naming the longest samples that it holds."""
        for name, shape in zip(self.table, self.shape(rows, box).values(), strict=False):
            itemsize, max_bytes = self.pads[name].dtype.itemsize, self.options.max_bytes
            if math.prod(shape) * itemsize > max_bytes:
                held = np.arange(self.table.size)
                for axis, sizes in enumerate(self.needs):
                    held = held[sizes[held] <= box[axis]]
                sizes = np.array([self.needs[axis][held] for axis in self.axes_of[name]]).T
                raise too_large(name, shape, itemsize, max_bytes, sizes, numbered(held))

    @property
    def partial(self) -> bool:
        """Whether other hosts hold a part of each batch."""
        return self.placement.spans_processes or self.hosts > 1

    @property
    def hosts(self) -> int:
        """The count of ``shard``."""
        return self.options.shard[1] if self.options.shard else 1

    def global_rows(self, counts: Array, full: Array) -> Array:
        """The rows, on all hosts together, of batches with ``counts`` of ``full`` samples."""
        options = self.options
        filled = options.pad_last or options.drop_last or options.shard or self.placement.sharded
        rows = full if filled else counts
        return np.asarray(rows + -rows % (self.hosts * self.placement.parts()))

    @functools.cached_property
    def _unseen_weights(self) -> Array | None:
        """For each sample, the memory that gathering it takes beyond what its box shows."""
        unseen = [
            weights(self.fields[name].values)
            for name, pad in self.pads.items()
            if pad.dtype.kind == "O" or any(axis.cap for axis in pad.axes[1:])
        ]
        return sum(unseen[1:], unseen[0]) if unseen else None

    def batches(self, steps: Steps) -> Iterator[tuple[Arrays, int]]:
        """Each batch on the host, with the rows that it has on the device."""
        for first in range(0, len(steps.starts), _BATCHES):
            ahead = steps.at(slice(first, first + _BATCHES))
            boxes, rows = self.plan.widths(ahead), self.global_rows(ahead.counts, ahead.rows)
            cells = rows * self.plan.cost.cells(boxes)
            if self._unseen_weights is not None:
                cells += run_sum(self._unseen_weights[ahead.samples()], offsets_of(ahead.counts))
            for part in blocks(cells, _CELLS):
                try:
                    made = self._gather(ahead.at(part), boxes[part], rows[part])
                except Exception:  # go through them singly, to raise at the batch at fault
                    singles = (self._gather(ahead.at(i), boxes[i], rows[i]) for i in part[:, None])
                    made = itertools.chain.from_iterable(singles)
                yield from zip(made, (rows[part] // self.hosts).tolist(), strict=True)

    def _gather(self, steps: Steps, boxes: Array, rows: Array) -> Iterator[Arrays]:
        if not self.partial:
            return self._padded(Frame(steps.samples(), steps.counts.tolist(), rows.tolist()), boxes)
        own = {size: self._own_rows(size) for size in set(rows.tolist())}
        held = [own[size] for size in rows.tolist()]
        parts = [
            steps.order[start + places[places < count]]
            for start, count, places in zip(steps.starts, steps.counts, held, strict=True)
        ]
        frame = Frame(np.concatenate(parts), list(map(len, parts)), list(map(len, held)))
        return self._padded(frame, boxes)

    def _own_rows(self, rows: int) -> Array:
        if self.options.shard is None:
            return self.placement.own_rows(rows)
        index, count = self.options.shard
        return np.arange(index * rows // count, (index + 1) * rows // count)

    def blank(self, rows: int, box: Array) -> Arrays:
        """A batch of filler rows alone."""
        return next(self._padded(Frame(np.arange(0), [0], [rows]), box[None]))

    def _padded(self, frame: Frame, boxes: Array) -> Iterator[Arrays]:
        """The batches of ``frame``, with one of ``boxes`` each."""
        by_axis = boxes.T.tolist()
        widths = {name: [by_axis[axis] for axis in axes] for name, axes in self.axes_of.items()}
        for name, axis in self.words_axis.items():
            widths[name].insert(-1, by_axis[axis])
        fields = gather(self.fields, self.pads, frame.samples, numbered(frame.samples))
        frame = frame._replace(widths=widths, sharded=self.placement.parts(1) > 1)
        return assemble(fields, self.pads, frame, self.options.max_bytes)
