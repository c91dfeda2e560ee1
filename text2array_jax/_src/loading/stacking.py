"""Batches of one shape, several at a time on a new first axis."""

from collections.abc import Iterator
from typing import Any, final

import numpy as np

from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.loading.schedule import Schedule
from text2array_jax._src.padding.arrays import Arrays

_FIX = "set max_shapes=1, and pad_last=True or drop_last=True"


def check_one_shape(schedule: Schedule, epoch: int) -> None:
    """Refuse an epoch whose batches could not be stacked."""
    feed = schedule.feed
    shapes = [feed.shape(rows, box) for rows, box in schedule.sizes(epoch, short=True)]
    if others := [shape for shape in shapes if shape != shapes[0]]:
        raise ValueError(
            f"stack needs a loader of one shape, but epoch {epoch} has {shapes[0]} and "
            f"{others[0]}: {_FIX}"
        )


@final
class Stacker:
    """Collects batches on the host into stacks of ``size``, which may span epochs."""

    def __init__(self, size: int, max_bytes: int) -> None:
        self._size, self._max_bytes = size, max_bytes
        self._waiting: list[Arrays] = []
        self._first_form: dict[str, Any] | None = None

    def stacks(
        self, batches: Iterator[tuple[Arrays, int]], epoch: int
    ) -> Iterator[tuple[Arrays, int]]:
        """The stacks that ``batches`` complete, each with its rows. The rest wait for more."""
        for number, (batch, rows) in enumerate(batches):
            if not number:  # the others of an epoch are like it
                self._check_form(batch, epoch)
            self._waiting.append(batch)
            if len(self._waiting) == self._size:
                full, self._waiting = self._waiting, []
                yield _stacked(full), rows

    def _check_form(self, batch: Arrays, epoch: int) -> None:
        for name, array in batch.items():
            if (size := self._size * array.nbytes) > self._max_bytes:
                raise ValueError(
                    f"field '{name}' would be stacked to {(self._size, *array.shape)}, which takes "
                    f"{size:,} bytes, more than max_bytes={self._max_bytes:,}: stack fewer "
                    "batches, or raise max_bytes"
                )
        form = {name: _form(batch, name) for name in batch}
        self._first_form = first = self._first_form or form
        for name in first | form:
            if form.get(name) != first.get(name):
                raise ValueError(
                    f"stack needs a loader of one shape, but field '{name}' has another shape, "
                    f"dtype or padding in epoch {epoch} than before: build every epoch alike, "
                    "with Pad(length=...), or pack(..., max_segments=...)"
                )


def _form(batch: Arrays, name: str) -> tuple[Any, ...]:
    """All that must be equal in a field of two batches. Strings may differ in length."""
    array, layout = batch[name], batch._layouts[name]
    leaves = [*layout.lengths, *(layout.starts or ())[:2]]
    shapes = [array.shape, *(batch._extras[at].shape for at in leaves)]
    return shapes, None if is_text(array) else array.dtype, layout


def _stacked(batches: list[Arrays]) -> Arrays:
    stack = batches[0].copy()
    dict.update(stack, {name: np.stack([batch[name] for batch in batches]) for name in stack})
    stack._extras = tuple(map(np.stack, zip(*(batch._extras for batch in batches), strict=True)))
    return stack
