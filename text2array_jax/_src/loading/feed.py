"""From a Dataset and a loader's options to a plan, and to this host's rows of its batches."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import bool_field, check_int, int_field, warn
from text2array_jax._src.core.pad import Pad, check_pad
from text2array_jax._src.core.ragged import Column, offsets_of, run_sum
from text2array_jax._src.core.samples import Array, numbered
from text2array_jax._src.core.truncation import TRUNCATING
from text2array_jax._src.data.columns import blocks, weights
from text2array_jax._src.data.inference import infer_shared_axes
from text2array_jax._src.data.table import FieldTable, Hidden
from text2array_jax._src.loading.plan_axes import PlanAxes
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.assemble import Frame, assemble, over_max_bytes
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.gather import gather
from text2array_jax._src.padding.resolve import resolve_padding
from text2array_jax._src.padding.shapes import check_shapes, given_widths, leaders_by_shapes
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
    shuffle: bool = bool_field()
    seed: int = int_field("seed", None)
    bucket_by: tuple[str, ...] = attrs.field(converter=_names)
    max_shapes: int | None = int_field("max_shapes", optional=True)
    drop_last: bool = bool_field()
    pad_last: bool = bool_field()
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
    """Plans the batches of a table, and gathers and pads them."""

    def __init__(self, table: FieldTable[Column], options: Options, placement: Placement) -> None:
        self.table, self.options, self.placement = table, options, placement
        self.fields, shapes = table.with_hidden(), check_shapes(options.shapes or ())
        groups = infer_shared_axes(self.fields)
        lengths = {name: sizes for names, sizes in groups for name in names}
        self.leaders = leaders_by_shapes(self.fields, groups, options.pad, shapes)
        self.pads = resolve_padding(self.fields, options.pad, leaders=self.leaders)
        #: What to warn of when batches are first made.
        self._warnings = list(self._cuts_by_chance(lengths))
        self.axes = PlanAxes(self.pads, lengths, shapes)
        self.plan = self._plan()

    def _cuts_by_chance(self, lengths: Mapping[Any, Array]) -> Iterator[str]:
        """A warning for each field with no Pad that is cut because it is as long as another."""
        pad = self.options.pad
        capping = [name for name in pad if pad[name].max_len or pad[name].length]
        for name in (name for name in self.table if name in lengths and name not in pad):
            field, (cap, _, _, overflow) = self.table[name], self.pads[name].limits[0]
            mates = [other for other in capping if self.leaders.get(other) == self.leaders[name]]
            capped = (self.fields.get(key) for mate in mates for key in (mate, Hidden(mate)))
            is_declared = any(map(field.shares, filter(None, capped)))
            if mates and not is_declared and overflow in TRUNCATING and (lengths[name] > cap).any():
                yield (
                    f"field '{name}' is as long as '{mates[0]}' in every sample, so it is cut to "
                    f"{cap} too: to part them, give '{name}' a Pad with a larger max_len; to "
                    f"confirm this, give it Pad()"
                )

    def _plan(self) -> Plan:
        options, size = self.options, self.table.size
        words = [
            (*self.axes.of_field[name][:-1], axis) for name, axis in self.axes.of_words.items()
        ]
        axes = (*map(tuple, self.axes.of_field.values()), *words)
        limit = options.max_shapes if options.shapes is None else self._boxes(options.shapes)
        if not options.bucket_by or not size:
            cost = Cost(axes, options.batch_size or 1)
            plan = plain_plan(size, self.axes.needs, cost, options.shuffle, limit)
        else:
            for name in options.bucket_by:
                self.table.sequence(name)
            by = sorted({axis for name in options.bucket_by for axis in self.axes.of_field[name]})
            cost = Cost(axes, options.batch_size, self._budget(), tuple(by))
            if isinstance(limit, np.ndarray):
                limit = limit[cost.rows(limit) > 0]
            plan = bucketed_plan(
                size, self.axes.needs, cost, options.shuffle, options.drop_last, limit
            )
        if isinstance(limit, np.ndarray) and plan.boxes is not None:
            for box in plan.boxes[~holds(limit, plan.boxes).any(axis=1)]:
                widths = {name: dims[1:] for name, dims in self.shape(0, box).items()}
                warn(
                    f"the given shapes do not hold all of this data, so {widths} is added: "
                    "nothing is cut, and a jitted function compiles once more"
                )
        return plan

    def _budget(self) -> tuple[int, int] | None:
        name, max_tokens = self.options.bucket_by[0], self.options.max_tokens
        if max_tokens is None:
            return None
        axis = self.axes.of_field[name][0]
        widths = self.axes.needs[axis]
        over = np.flatnonzero(widths > max_tokens)
        if len(over):
            raise ValueError(
                f"field '{name}' of sample {over[0]} is padded to {widths[over[0]]}, "
                f"more than max_tokens={max_tokens}: raise that, or cap the field with max_len"
            )
        return max_tokens, axis

    def _boxes(self, shapes: Sequence[Mapping[str, Sequence[int]]]) -> Array:
        """Another loader's shapes as boxes. An axis that they do not name holds all samples."""
        boxes = np.full((len(shapes), len(self.axes.needs)), -1, np.int64)
        for box, shape in zip(boxes, shapes, strict=True):
            for name, axes in self.axes.of_key.items():
                if axes and (name in self.table or name in shape):
                    np.maximum.at(box, axes, given_widths(shape, name, len(axes)))
        longest = [sizes.max(initial=0) for sizes in self.axes.needs]
        return np.where(boxes < 0, np.array(longest, np.int64), boxes)

    def shape(self, rows: int, box: Sequence[int] | Array) -> dict[str, tuple[int, ...]]:
        """The shape of each field's array, and of words that no array shows."""
        shape = {}
        for name, axes in self.axes.of_key.items():
            widths = [int(box[axis]) for axis in axes]
            if name in self.table and name not in self.axes.of_words:
                widths = list(map(self.pads[name].shown, range(len(axes)), widths))
            shape[name] = (rows, *widths)
        return shape

    def check_size(self, rows: int, box: Array) -> None:
        """Refuse a shape that is too large, naming the longest samples that it holds."""
        for name, shape in zip(self.table, self.shape(rows, box).values(), strict=False):
            itemsize, max_bytes = self.pads[name].dtype.itemsize, self.options.max_bytes
            if math.prod(shape) * itemsize > max_bytes:
                held = np.arange(self.table.size)
                for axis, sizes in enumerate(self.axes.needs):
                    held = held[sizes[held] <= box[axis]]
                sizes = np.array(
                    [self.axes.needs[axis][held] for axis in self.axes.of_field[name]]
                ).T
                raise over_max_bytes(name, shape, itemsize, max_bytes, sizes, numbered(held))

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
            if pad.dtype.kind == "O" or any(axis.cap for axis in pad.limits[1:])
        ]
        return sum(unseen[1:], unseen[0]) if unseen else None

    def batches(self, steps: Steps) -> Iterator[tuple[Arrays, int]]:
        """Each batch on the host, with the rows that it has on the device."""
        while self._warnings:
            warn(self._warnings.pop(0))
        return self._batches(steps)

    def _batches(self, steps: Steps) -> Iterator[tuple[Arrays, int]]:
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
        by_size = {size: self._local_rows(size) for size in set(rows.tolist())}
        held = [by_size[size] for size in rows.tolist()]
        parts = [
            steps.order[start + places[places < count]]
            for start, count, places in zip(steps.starts, steps.counts, held, strict=True)
        ]
        frame = Frame(np.concatenate(parts), list(map(len, parts)), list(map(len, held)))
        return self._padded(frame, boxes)

    def _local_rows(self, rows: int) -> Array:
        if self.options.shard is None:
            return self.placement.local_rows(rows)
        index, count = self.options.shard
        return np.arange(index * rows // count, (index + 1) * rows // count)

    def blank(self, rows: int, box: Array) -> Arrays:
        """A batch of filler rows alone."""
        return next(self._padded(Frame(np.arange(0), [0], [rows]), box[None]))

    def _padded(self, frame: Frame, boxes: Array) -> Iterator[Arrays]:
        """The batches of ``frame``, with one of ``boxes`` each."""
        fields = gather(self.fields, self.pads, frame.samples, numbered(frame.samples))
        frame = frame._replace(widths=self.axes.widths(boxes), sharded=self.placement.parts(1) > 1)
        return assemble(fields, self.pads, frame, self.options.max_bytes)
