"""From a Dataset and a loader's options to a plan, and to this host's rows of its batches."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import final

import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.pad import Pad
from text2array_jax._src.core.ragged import Column, offsets_of, run_sum
from text2array_jax._src.core.samples import Array, numbered
from text2array_jax._src.core.truncation import TRUNCATING
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.columns import blocks, weights
from text2array_jax._src.data.inference import infer_shared_axes
from text2array_jax._src.data.table import FieldTable, Hidden
from text2array_jax._src.loading.hosts import Hosts
from text2array_jax._src.loading.options import Options
from text2array_jax._src.loading.plan_axes import PlanAxes
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.assemble import Frame, assemble, over_max_bytes
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.gather import gather
from text2array_jax._src.padding.resolve import Pads, resolve_padding
from text2array_jax._src.padding.shapes import check_shapes, given_widths, leaders_by_shapes
from text2array_jax._src.plans.epochs import Plan, Steps, bucketed_plan, plain_plan
from text2array_jax._src.plans.shapes import Cost, holds

#: Batches are gathered together up to this many cells, which stay in the processor's cache.
CELLS, BATCHES = 1 << 20, 256


def cuts_by_chance(pads: Pads, asked: Mapping[str, Pad]) -> Iterator[tuple[str, int, str]]:
    """Each field with no Pad that takes the cap of an equally long one, the cap, and a warning."""
    capping = [n for n in asked if n in pads and (asked[n].max_len or asked[n].length)]
    for name, pad in pads.items():
        if name in asked or isinstance(name, Hidden) or not pad.field.is_sequence:
            continue
        cap, _, _, overflow = pad.limits[0]
        mates = [other for other in capping if pads[other].leader == pad.leader]
        capped = (pads[key].field for mate in mates for key in (mate, Hidden(mate)) if key in pads)
        is_declared = any(map(pad.field.shares, capped))
        if cap and mates and not is_declared and overflow in TRUNCATING:
            warning = (
                f"field '{name}' is as long as '{mates[0]}' in every sample, so it is cut to "
                f"{cap} too: to part them, give '{name}' a Pad with a larger max_len; to "
                f"confirm this, give it Pad()"
            )
            yield name, cap, warning


@final
class Feed:
    """Plans the batches of a table, and gathers and pads them."""

    def __init__(self, table: FieldTable[Column], options: Options, placement: Placement) -> None:
        self.table, self.options, self.placement = table, options, placement
        self.hosts = Hosts(options, placement)
        self.fields, shapes = table.with_hidden(), check_shapes(options.shapes or ())
        groups = infer_shared_axes(self.fields)
        lengths = {name: sizes for names, sizes in groups for name in names}
        self.leaders = leaders_by_shapes(self.fields, groups, options.pad, shapes)
        self.pads = resolve_padding(self.fields, options.pad, leaders=self.leaders)
        #: What to warn of when batches are first made.
        self._warnings = [
            warning
            for name, cap, warning in cuts_by_chance(self.pads, options.pad)
            if (lengths[name] > cap).any()
        ]
        self.axes = PlanAxes(self.pads, lengths, shapes)
        # Equally long fields are gathered as if on one axis, so their rows are looked up once.
        # This comes after the Pads, which must see only the axes that were declared.
        for names, _ in groups:
            axes = (Axis(),)
            for name in names:
                if not self.fields[name].axes:
                    self.fields[name] = self.fields[name].replace(axes=axes)
        self.plan = self._plan()

    def _plan(self) -> Plan:
        options, size = self.options, self.table.size
        words = [(*self.axes.of_field[n][:-1], axis) for n, axis in self.axes.of_words.items()]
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
                needs = [self.axes.needs[axis][held] for axis in self.axes.of_field[name]]
                sizes = np.array(needs).T
                raise over_max_bytes(name, shape, itemsize, max_bytes, sizes, numbered(held))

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
        for first in range(0, len(steps.starts), BATCHES):
            ahead = steps.at(slice(first, first + BATCHES))
            boxes, rows = self.plan.widths(ahead), self.hosts.global_rows(ahead.counts, ahead.rows)
            cells = rows * self.plan.cost.cells(boxes)
            if self._unseen_weights is not None:
                cells += run_sum(self._unseen_weights[ahead.samples()], offsets_of(ahead.counts))
            for part in blocks(cells, CELLS):
                try:
                    made = self._gather(ahead.at(part), boxes[part], rows[part])
                except Exception:  # go through them singly, to raise at the batch at fault
                    singles = (self._gather(ahead.at(i), boxes[i], rows[i]) for i in part[:, None])
                    made = itertools.chain.from_iterable(singles)
                yield from zip(made, (rows[part] // self.hosts.shards).tolist(), strict=True)

    def _gather(self, steps: Steps, boxes: Array, rows: Array) -> Iterator[Arrays]:
        if not self.hosts.are_several:
            return self._padded(Frame(steps.samples(), steps.counts.tolist(), rows.tolist()), boxes)
        by_size = {size: self.hosts.local_rows(size) for size in set(rows.tolist())}
        held = [by_size[size] for size in rows.tolist()]
        parts = [
            steps.order[start + places[places < count]]
            for start, count, places in zip(steps.starts, steps.counts, held, strict=True)
        ]
        frame = Frame(np.concatenate(parts), list(map(len, parts)), list(map(len, held)))
        return self._padded(frame, boxes)

    def blank(self, rows: int, box: Array) -> Arrays:
        """A batch of filler rows alone."""
        return next(self._padded(Frame(np.arange(0), [0], [rows]), box[None]))

    def _padded(self, frame: Frame, boxes: Array) -> Iterator[Arrays]:
        """The batches of ``frame``, with one of ``boxes`` each."""
        fields = gather(self.fields, self.pads, frame.samples, numbered(frame.samples))
        frame = frame._replace(widths=self.axes.widths(boxes), sharded=self.placement.parts(1) > 1)
        return assemble(fields, self.pads, frame, self.options.max_bytes)
