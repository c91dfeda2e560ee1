"""Holding columns to their caps, and arrays to their size limit."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from text2array_jax._src.batching.rules import Rule
from text2array_jax._src.core.ragged import Ragged, run_sum
from text2array_jax._src.core.samples import Array, Where


def refuse_overflow(name: str, rule: Rule, extents: Array, where: Where) -> None:
    """Raise for the first sample whose ``extents`` are over a cap that may not truncate."""
    caps = [axis.cap if axis.overflow == "error" else np.inf for axis in rule.axes]
    for row, axis in np.argwhere(extents > np.array(caps))[:1].tolist():
        raise ValueError(
            f"field '{name}' of {where(row)} has length {extents[row, axis]} on axis {axis + 1}, "
            f'more than {caps[axis]}: raise max_len or length, or set overflow="truncate"'
        )


def capped(
    columns: dict[str, Ragged], rules: Mapping[str, Rule], where: Where
) -> dict[str, Ragged]:
    """``columns`` within their caps. Words go when their first id does."""
    limited = [name for name, rule in rules.items() for axis in rule.axes if axis.cap]
    if not limited:
        return columns
    out = dict(columns)
    for name in sorted(dict.fromkeys(limited), key=lambda name: rules[name].traits.starts is None):
        rule, column = rules[name], out[name]
        out[name] = rule.cut(column)
        if any(axis.overflow == "error" for axis in rule.axes):
            refuse_overflow(name, rule, out[name].extents(), where)
        if rule.traits.starts and out[name] is not column:
            _drop_words(out, rules, name, column.lengths())
    return out


def _drop_words(
    out: dict[str, Ragged], rules: Mapping[str, Rule], name: str, before: Array
) -> None:
    rule = rules[name]
    assert rule.traits.starts
    starts, group = out[rule.traits.starts], rules[rule.traits.starts].traits.group
    kept, counts = out[name].lengths(), starts.lengths()
    gone = (before - kept) * (rule.axes[0].overflow == "truncate_left")
    moved = (starts.values - gone.repeat(counts)).astype(np.int32)
    out[rule.traits.starts] = Ragged(moved, starts.offsets)
    first = run_sum(moved < 0, starts.offsets[0])
    span = first, run_sum(moved < kept.repeat(counts), starts.offsets[0]) - first
    for other, own in rules.items():
        follows = other == rule.traits.starts or (group and own.traits.group == group)
        if follows and np.array_equal(out[other].lengths(), counts):
            out[other] = out[other].take(np.arange(len(counts)), span)


def is_too_large(shape: Sequence[int], itemsize: int, max_bytes: int) -> bool:
    """Whether an array of ``shape`` would take more than ``max_bytes``."""
    return math.prod(shape) * itemsize > max_bytes


def check_strings(name: str, array: Array, column: Ragged, max_bytes: int, where: Where) -> None:
    """Refuse an ``array`` of objects that is too large with every cell as wide as its longest."""
    if is_too_large(array.shape, 4 * max(map(len, array.flat), default=1), max_bytes):
        row = column.row_of(int(np.argmax(list(map(len, column.values)))))
        raise ValueError(
            f"field '{name}' would be a {array.shape} array of strings as long as the one in "
            f"{where(row)}, more than max_bytes={max_bytes:,}: encode it, cap it with "
            "Pad(max_len=...), or raise max_bytes"
        )


def too_large(
    name: str, shape: Sequence[int], itemsize: int, max_bytes: int, extents: Array, where: Where
) -> ValueError:
    """The error for such an array. ``extents`` has a row for each sample that it might hold."""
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
