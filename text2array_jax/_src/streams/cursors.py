"""Where a run stands in each source, and the rows of the batches that follow."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from text2array_jax._src.streams.buffers import Buffer
from text2array_jax._src.streams.mixer import Mixer


class Cursor(NamedTuple):
    """A source's latest buffer, and how many of its rows are used."""

    buffer: Buffer
    used: int = 0
    #: Whether the source has left, as it does not repeat and was asked for one row too many.
    has_left: bool = False


class Place(NamedTuple):
    """All that decides the next batches. It is never changed, so any loop may start from it."""

    step: int
    cursors: Sequence[Cursor]
    mixer: Mixer


class Draw(NamedTuple):
    """The rows of one batch on all hosts, and the place after it."""

    #: For each row, its buffer and its number in that buffer's table.
    buffers: list[Buffer]
    rows: list[int]
    after: Place


def draws(
    place: Place, weights: Callable[[int], list[float]], batch_size: int, read_ahead: bool
) -> Iterator[Draw]:
    """The batches from ``place`` on. If the sources run out, the last may be short."""
    while (draw := _draw(place, weights(place.step), batch_size)).rows:
        place = draw.after
        for buffer in dict.fromkeys(draw.buffers) if read_ahead else ():
            buffer.read_ahead()
        yield draw


def _draw(place: Place, weights: list[float], batch_size: int) -> Draw:
    buffers, used, has_left = map(list, zip(*place.cursors, strict=True))
    mixer = place.mixer.copy()
    row_buffers: list[Buffer] = []
    rows: list[int] = []

    def set_weights() -> None:
        mixer.set_weights([0.0 if left else w for w, left in zip(weights, has_left, strict=True)])

    set_weights()
    while len(rows) < batch_size and (source := mixer.choose()) is not None:
        if used[source] == len(buffers[source].order):
            if (following := buffers[source].next()) is None:
                has_left[source] = True
                set_weights()
                continue
            buffers[source], used[source] = following, 0
        row_buffers.append(buffers[source])
        rows.append(buffers[source].order.item(used[source]))
        used[source] += 1
        mixer.count(source)
    cursors = list(map(Cursor, buffers, used, has_left))
    return Draw(row_buffers, rows, Place(place.step + 1, cursors, mixer))
