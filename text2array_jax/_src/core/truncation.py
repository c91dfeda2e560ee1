"""The one truncation, for a Schema's ``max_len``, a ``Pad`` and ``pack``."""

from collections.abc import Sequence

import numpy as np

from text2array_jax._src.core.ragged import Ragged, Span, offsets_of
from text2array_jax._src.core.samples import Array, Where

#: The values of ``overflow`` that cut a long list; the others skip or refuse its sample.
TRUNCATING = ("truncate", "truncate_left")


def kept_span(lengths: Array, cap: int | Array, overflow: str) -> Span:
    """The part of each list that ``cap`` keeps: its start, or with ``truncate_left`` its end."""
    kept = np.minimum(lengths, cap, dtype=np.int64)
    return lengths - kept if overflow == "truncate_left" else np.zeros_like(kept), kept


def truncate(column: Ragged, axis: int, cap: int | Array | None, overflow: str | None) -> Ragged:
    """``column`` with at most ``cap`` entries in each list of a ragged axis, counted from 0."""
    if cap is None or overflow not in TRUNCATING:
        return column
    lengths = np.diff(column.offsets[axis])
    if not (lengths > cap).any():
        return column
    lists = Ragged(column.values, column.offsets[axis:])
    kept = lists.take(np.arange(len(lengths)), kept_span(lengths, cap, overflow))
    return Ragged(kept.values, column.offsets[:axis] + kept.offsets)


def truncate_joined(column: Ragged, cap: int | None, overflow: str | None) -> Ragged:
    """``column`` with at most ``cap`` values on its last two axes. Every list stays, if empty."""
    if cap is None or overflow not in TRUNCATING:
        return column
    joined = column.joined()
    if (kept := truncate(joined, joined.depth - 1, cap, overflow)) is joined:
        return column
    *outer, lists, inner = column.offsets
    skipped, sizes = kept_span(np.diff(joined.offsets[-1]), cap, overflow)
    first = (joined.offsets[-1][:-1] + skipped).repeat(np.diff(lists))
    begin, end = np.clip([inner[:-1], inner[1:]], first, first + sizes.repeat(np.diff(lists)))
    return Ragged(kept.values, (*outer, lists, offsets_of(end - begin)))


def over_caps(extents: Array, caps: Sequence[int | None]) -> Array:
    """``[samples, axes]``: where the longest lists of samples are longer than their ``caps``."""
    return extents > np.array([np.inf if cap is None else cap for cap in caps])


def refuse_overflow(
    name: str, extents: Array, caps: Sequence[int | None], where: Where, fix: str
) -> None:
    """Raise for the first sample that is :func:`over_caps`."""
    if (over := over_caps(extents, caps)).any():
        sample, axis = np.argwhere(over)[0].tolist()
        length = extents[sample, axis]
        raise ValueError(
            f"field '{name}' of {where(sample)} has length {length} on axis {axis + 1}, with room "
            f"for {caps[axis]} of these {length} tokens: {fix}"
        )
