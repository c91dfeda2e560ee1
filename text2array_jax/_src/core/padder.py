"""The one padder.

It works out where each entry of a level lands in a flat buffer, then where that entry's own
entries land, and so on down to the values, which one assignment puts in place. The buffer may
hold many batches of different shapes end to end, so that they share the cost of each NumPy call.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from text2array_jax._src.core.ragged import offsets_of, ranges
from text2array_jax._src.core.samples import Array

#: A CPU device shares memory that starts at a multiple of this many bytes, and copies other memory.
_ALIGNMENT = 64
#: Fewer cells are copied too quickly to be worth aligning.
_ALIGNED_CELLS = 1 << 14


class Slots(NamedTuple):
    """The places of one level's entries in a buffer of batches."""

    #: Each entry's position in the buffer; None if they fill it, and so are in order.
    at: Array | None
    #: How many entries each batch has. Left out when there is one batch.
    counts: Array | None
    #: Each batch's shape, and where it starts in the buffer (one more, for the end).
    shapes: list[tuple[int, ...]]
    starts: list[int]

    @property
    def widths(self) -> list[int]:
        """Each batch's width on this level."""
        return [shape[-1] for shape in self.shapes]

    def positions(self) -> Array:
        """Each entry's position in the buffer."""
        return np.arange(self.starts[-1]) if self.at is None else self.at


def row_slots(counts: Sequence[int], rows: Sequence[int]) -> Slots:
    """Slots for batches that have ``counts`` samples in ``rows`` rows."""
    starts = [0, *itertools.accumulate(rows)]
    shapes: list[tuple[int, ...]] = [(size,) for size in rows]
    if len(rows) == 1:
        return Slots(np.arange(counts[0]), None, shapes, starts)
    real = np.array(counts)
    return Slots(ranges(np.array(starts[:-1]), real), real, shapes, starts)


def descend(
    slots: Slots, offsets: Array, lengths: Array, widths: Sequence[int], left: bool
) -> Slots:
    """The slots of the next level, whose lists have ``lengths`` and are padded to ``widths``."""
    width: Any
    if slots.counts is None:
        width, counts = widths[0], None
        shapes, starts = [(*slots.shapes[0], width)], [0, slots.starts[1] * width]
        first = slots.positions() * width
    else:
        shapes = list(map(operator.add, slots.shapes, zip(widths)))
        old, each = np.array(slots.starts), np.array(widths)
        new = offsets_of((old[1:] - old[:-1]) * each)
        width, starts = each.repeat(slots.counts), new.tolist()
        first = slots.positions() * width
        first += (new[:-1] - old[:-1] * each).repeat(slots.counts)
        bounds = offsets[offsets_of(slots.counts)]
        counts = bounds[1:] - bounds[:-1]
    if starts[-1] == offsets.item(-1):  # no cell is padding, as in full rows or one flat sample
        return Slots(None, counts, shapes, starts)
    if left:
        first += width - lengths
    return Slots(ranges(first, lengths, offsets), counts, shapes, starts)


def scatter(slots: Slots, values: Array, fill: Any, dtype: Any) -> list[Array]:
    """One new array per batch, with ``values`` in their slots and ``fill`` (None: 0) elsewhere."""
    size = slots.starts[-1]
    if size > len(values):
        buffer = _new_buffer(size, dtype, np.zeros if fill is None else np.empty)
        if fill is not None:
            buffer[...] = fill
        buffer[slots.at] = values.astype(dtype, copy=False)  # casting on the way is slower
    elif size > _ALIGNED_CELLS:
        buffer = _new_buffer(size, dtype, np.empty)
        buffer[...] = values
    else:
        buffer = values.astype(dtype)
    if slots.counts is None:
        return [buffer.reshape(slots.shapes[0])]
    if len(set(slots.shapes)) == 1:
        return list(buffer.reshape(len(slots.shapes), *slots.shapes[0]))
    bounds = zip(slots.starts, slots.starts[1:], slots.shapes, strict=False)
    return [buffer[start:stop].reshape(shape) for start, stop, shape in bounds]


def _new_buffer(size: int, dtype: Any, allocate: Callable[[int, Any], Array]) -> Array:
    """``allocate(size, dtype)``, aligned if it is large."""
    if size <= _ALIGNED_CELLS:
        return allocate(size, dtype)
    buffer = allocate(size + _ALIGNMENT, dtype)
    start = -buffer.ctypes.data % _ALIGNMENT // buffer.itemsize
    return buffer[start : start + size]
