"""Packing against several lengths at once, such as the words and the characters of a row."""

import bisect
import math
from collections.abc import Sequence

import numpy as np

from text2array_jax._src.core.samples import Array

#: A row that is nearly out of room for load is closed after this many sizes have failed to fit.
_SIZES_TRIED = 64


def room_for(values: Array, words: Array, length: int) -> int:
    """Room for the ``values`` in rows of ``length`` words: 1% over their mean, or the largest."""
    mean = -(-101 * length * int(values.sum()) // (100 * max(int(words.sum()), 1)))
    return max(mean, int(values.max(initial=1)))


def balanced_rows(sizes: Array, lengths: Sequence[int], max_segments: int | None) -> Array:
    """A row number for each piece, such that no row's ``sizes`` add up to more than ``lengths``.

    A piece has a *size*, on the first length, and a *load*: its largest share of any other. Rows
    are filled one by one. Each takes the largest size that fits and, of the pieces that have it,
    the one that leaves the shares of room for size and for load most nearly equal.
    """
    length, capacity = lengths[0], math.lcm(*lengths[1:])
    scales = [capacity // length for length in lengths[1:]]
    loads = (sizes[:, 1:].astype(object) * scales).max(axis=1).tolist()  # exact, however large
    #: For each size, its loads in rising order; and for both, the pieces, last first.
    loads_of: dict[int, list[int]] = {}
    waiting: dict[tuple[int, int], list[int]] = {}
    piece_sizes = np.maximum(sizes[:, 0], 1).tolist()  # so that empty samples spread out
    for piece in reversed(range(len(loads))):
        waiting.setdefault((piece_sizes[piece], loads[piece]), []).append(piece)
    for size, load in sorted(waiting):
        loads_of.setdefault(size, []).append(load)
    sizes_left = list(loads_of)

    def best(room: int, load_room: int) -> tuple[int, int] | None:
        """The size and load to put in a row that has this much left of each."""
        fitting = bisect.bisect_right(sizes_left, room)
        for size in reversed(sizes_left[max(fitting - _SIZES_TRIED, 0) : fitting]):
            loads_there = loads_of[size]
            if loads_there[0] <= load_room:
                even_load = load_room - (room - size) * capacity // length
                at = bisect.bisect_right(loads_there, even_load)
                near = [load for load in loads_there[max(at - 1, 0) : at + 1] if load <= load_room]
                return size, min(near, key=lambda load: abs(load - even_load))
        return None

    rows, row = [0] * len(loads), 0
    while sizes_left:
        room, load_room, count = length, capacity, 0
        while count != max_segments and (found := best(room, load_room)):
            size, load = found
            rows[waiting[found].pop()] = row
            room, load_room, count = room - size, load_room - load, count + 1
            if not waiting[found]:
                loads_of[size].remove(load)
                if not loads_of[size]:
                    sizes_left.remove(size)
        row += 1
    return np.array(rows, np.int64)
