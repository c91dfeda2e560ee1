"""Columns and their rules to :class:`Arrays`, for one batch or many at once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from text2array_jax._src.batching.arrays import Arrays, Layout
from text2array_jax._src.batching.limits import capped, is_too_large, too_large
from text2array_jax._src.batching.rules import Rule
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.nested import lengths_of
from text2array_jax._src.core.padder import Slots, descend, row_slots, scatter
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array, Where, numbered


class Frame(NamedTuple):
    """The batches that consecutive samples are to fill."""

    #: Each sample's index, then each batch's number of samples and of rows.
    samples: Array
    counts: Sequence[int]
    rows: Sequence[int]
    #: For each field and axis, each batch's width. One batch may leave it to the data.
    widths: Mapping[str, Sequence[Sequence[int]]] | None = None


def assemble(
    columns: dict[str, Ragged], rules: Mapping[str, Rule], frame: Frame, max_bytes: int
) -> list[Arrays]:
    """Pad ``columns``. Fields of one group share their slots and lengths on the first axis."""
    where = numbered(frame.samples)
    kept = capped(columns, rules, where)
    lengths = {name: [o[1:] - o[:-1] for o in kept[name].offsets] for name in rules}
    widths = frame.widths or _own_widths(kept, lengths, rules, frame.rows[0], max_bytes, where)
    top = row_slots(frame.counts, frame.rows)
    extras = [scatter(top, frame.samples, -1, np.int32)]
    levels: dict[Any, tuple[Slots, int]] = {}
    segments: dict[Any, int] = {}
    fields, layouts = {}, {}
    for name, rule in rules.items():
        column, traits, slots, places = kept[name], rule.traits, top, []
        segments_at = None
        for axis, offsets in enumerate(column.offsets):
            key = (name, axis) if axis or not traits.group else _geometry(rule)
            if key not in levels:
                sizes, left = lengths[name][axis], rule.side == "left"
                extras.append(scatter(slots, sizes, None, np.int32))
                levels[key] = (
                    descend(slots, offsets, sizes, widths[name][axis], left),
                    len(extras) - 1,
                )
            slots, place = levels[key]
            places.append(place)
            if traits.segments and not axis:
                if (traits.segments, key) not in segments:
                    numbers = rule.cut(columns[traits.segments])
                    segments[traits.segments, key] = len(extras)
                    extras.append(scatter(slots, numbers.values, None, np.int32))
                segments_at = segments[traits.segments, key]
        fields[name] = _values(slots, column, name, rule, max_bytes, where)
        layouts[name] = Layout(tuple(places), rule.side, traits.specials, traits.words, segments_at)

    for name, rule in rules.items():
        if rule.traits.starts:
            words = layouts.pop(rule.traits.starts)
            layouts[name] = layouts[name]._replace(
                starts=(len(extras), words.lengths[0], words.side)
            )
            extras.append(fields.pop(rule.traits.starts))

    batches = []
    for leaves in zip(*fields.values(), *extras, strict=True):
        batch = Arrays(zip(fields, leaves))  # noqa: B905
        batch._layouts, batch._extras = layouts, leaves[len(fields) :]
        batches.append(batch)
    return batches


def _geometry(rule: Rule) -> tuple[Any, ...]:
    first = rule.axes[0]
    return rule.traits.group, first, rule.side, first.cap and rule.overflow


def _own_widths(
    columns: Mapping[str, Ragged],
    lengths: Mapping[str, list[Array]],
    rules: Mapping[str, Rule],
    rows: int,
    max_bytes: int,
    where: Where,
) -> dict[str, list[list[int]]]:
    widths = {}
    for name, rule in rules.items():
        longest = [int(np.maximum.reduce(sizes, initial=0)) for sizes in lengths[name]]
        shape = [rows, *(int(axis.width(n)) for axis, n in zip(rule.axes, longest, strict=True))]
        if is_too_large(shape, rule.dtype.itemsize, max_bytes):
            extents = columns[name].extents()
            raise too_large(name, shape, rule.dtype.itemsize, max_bytes, extents, where)
        widths[name] = [[width] for width in shape[1:]]
    return widths


def _values(
    slots: Slots, column: Ragged, name: str, rule: Rule, max_bytes: int, where: Where
) -> list[Array]:
    if rule.dtype.kind == "O":
        arrays = scatter(slots, column.values, rule.fill or "", object)
        for array in arrays:
            itemsize = 4 * max(map(len, array.flat), default=1)
            if is_too_large(array.shape, itemsize, max_bytes):
                row = column.row_of(int(lengths_of(column.values.tolist()).argmax()))
                raise ValueError(
                    f"field '{name}' would be a {array.shape} array of strings as long as the one "
                    f"in {where(row)}, more than max_bytes={max_bytes:,}: encode it, cap it with "
                    "Pad(max_len=...), or raise max_bytes"
                )
        return [array.astype(str) for array in arrays]
    values, lost = cast(column.values, rule.dtype)
    if lost is not None:
        value = column.values[lost]
        kind = OverflowError if value % 1 == 0 else ValueError
        raise kind(
            f"field '{name}' of {where(column.row_of(lost))} holds {value}, which {rule.dtype} "
            "cannot hold: choose a wider dtype"
        )
    return scatter(slots, values, rule.fill, rule.dtype)
