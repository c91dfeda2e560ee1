"""Users' edits of a table: fields that are added or replaced, and what still holds after that."""

import functools
from collections.abc import Mapping

import attrs
import numpy as np

from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.inference import infer_shared_axes
from text2array_jax._src.data.missing import still_missing
from text2array_jax._src.data.table import C, FieldData, FieldTable


def with_fields(
    table: FieldTable[Column],
    plain: Mapping[str, FieldData[Ragged]],
    described: Mapping[str, FieldData[Column]],
) -> FieldTable[Column]:
    """``table`` with more fields: ``plain`` values, and ``described`` ones from other Datasets."""
    added: dict[str, FieldData[Column]] = {**plain, **described}
    for name, field in added.items():
        if len(field.values) != table.size:
            raise ValueError(
                f"field '{name}' has {len(field.values):,} values, but the Dataset has "
                f"{table.size:,} samples: give one value per sample"
            )
    kept = {name: field for name, field in table.items() if name not in added}
    for name, field in kept.items():
        if (target := field.points_into) in added and target in table:
            _refuse_other_lengths(name, target, table[target].values, added[target].values)
    edited = table.with_only(table)
    for name, new in plain.items():
        if name in table and _same_kind(new.values, table[name].values):
            edited[name] = _edited(table[name], new.values, name)
        else:
            edited[name] = _on_inferred_axis(new, table)
    for name, field in described.items():
        edited[name] = _on_declared_axes(field, edited)
    # Of two fields that are no longer equally long, the later one leaves their axis.
    checked = verified(FieldTable({name: edited[name] for name in [*kept, *added]}))
    return table.with_only({name: checked[name] for name in [*table, *added]})


def _refuse_other_lengths(name: str, target: str, old: Column, new: Column) -> None:
    if new.depth != old.depth or not np.array_equal(new.lengths(), old.lengths()):
        raise ValueError(
            f"field '{name}' holds positions in '{target}', whose new values have other lengths: "
            f"give new positions too, or select() the fields without '{name}' first"
        )


def _same_kind(new: Column, old: Column) -> bool:
    """Whether ``new`` is nested like ``old``, and both hold integers, floats, bools or strings."""
    kinds = {new.dtype.kind, old.dtype.kind}
    return new.depth == old.depth and (len(kinds) == 1 or kinds == {"i", "u"})


def _edited(old: FieldData[Column], values: Ragged, name: str) -> FieldData[Column]:
    """``old`` with other values. It keeps its padding and vocabulary, and ids keep their dtype."""
    if values.dtype.kind in "iu":
        values = values.cast_if_exact(old.values.dtype)
    missing = None if old.missing is None else still_missing(old.missing, values, name)
    field = old.replace(values=values, missing=missing)
    if old.word_starts and not np.array_equal(values.sizes(), old.values.measure(Ragged.sizes)):
        return field.replace(word_starts=None)
    return field


def _on_inferred_axis(new: FieldData[Ragged], table: FieldTable[Column]) -> FieldData[Column]:
    """``new``, on the axis of a field that is equally long in every sample, if there is one."""
    key = object()
    fields = {key: new, **table.with_hidden()}
    groups = infer_shared_axes(fields)
    mates = [fields[mate] for names, _ in groups if key in names for mate in names[1:]]
    if not mates:
        return new
    # In packed rows, a sequence wins over one value for each segment.
    mate = min(mates, key=lambda mate: mate.axis.segments is None)
    return new.replace(axes=mate.axes[:1]).with_info(side=mate.info.side)


def _on_declared_axes(new: FieldData[Column], table: FieldTable[Column]) -> FieldData[Column]:
    """``new``, which is from another table, on the axes of the fields that it is aligned with."""

    def form(field: FieldData[Column]) -> object:
        return field.info.alignment, field.axis.length, field.axis.segments is None

    if new.word_starts:
        new = new.replace(word_starts=_on_declared_axes(new.word_starts, table))
    mates = [mate for mate in table.with_hidden().values() if form(mate) == form(new)]
    if not new.info.alignment or not mates or any(map(new.shares, mates)):
        return new
    mate = max(mates, key=lambda mate: len(mate.axes))
    if not new.is_sequence or not np.array_equal(new.values.lengths(), mate.values.lengths()):
        return new
    shared = [b if a.fixed == b.fixed else a for a, b in zip(new.axes, mate.axes, strict=False)]
    return new.replace(axes=(*shared, *new.axes[len(shared) :]))


def verified(table: FieldTable[C]) -> FieldTable[C]:
    """``table``, without the shared axes, fixed lengths and word starts that an edit undid."""
    lengths_on: dict[Axis, Array] = {}
    without_length = functools.cache(lambda axis: attrs.evolve(axis, length=None))

    def on_true_axis(field: FieldData[C]) -> FieldData[C]:
        if not field.axes:
            return field
        lengths, axis = field.values.lengths(), field.axis
        if not np.array_equal(lengths_on.setdefault(axis, lengths), lengths):
            field = field.replace(axes=tuple(map(attrs.evolve, field.axes)))
            field = field.with_info(alignment=None)
        if axis.length and lengths.max(initial=0) > axis.length:
            field = field.on_axis(without_length(field.axis))
        return field

    for name, field in table.items():
        _refuse_other_segments(name, field)
        table[name] = on_true_axis(_within_its_depth(field))
    for name, field in table.items():
        if starts := field.word_starts:
            spare = field.values.measure(Ragged.sizes) - starts.values.measure(Ragged.sizes)
            wrapping = int(spare.min(initial=field.info.wrapping or 0))
            starts, outer = on_true_axis(starts), field.values.depth - 1
            is_nested_alike = starts.values.depth == outer + 1 and field.shares(starts, outer)
            field = field.replace(word_starts=starts if is_nested_alike and wrapping >= 0 else None)
            table[name] = field.with_info(wrapping=wrapping)
    return table


def _refuse_other_segments(name: str, field: FieldData[Column]) -> None:
    if (segments := field.axis.segments) is None:
        return
    if not field.values.depth or not np.array_equal(field.values.lengths(), segments.lengths()):
        raise ValueError(
            f"field '{name}' is packed, and an edit changed its length, so its segments are "
            "no longer known: edit the samples before packing them"
        )


def _within_its_depth(field: FieldData[C]) -> FieldData[C]:
    """``field``, without what it says of axes that its values no longer have, or overfill."""
    depth, info = field.values.depth, field.info
    if info.flat and depth < 2 and field.word_starts is None:
        field = field.with_info(flat=False, joined_length=None)
    elif info.joined_length and depth > 1:
        fits = field.values.measure(Ragged.sizes).max(initial=0) <= info.joined_length
        field = field.with_info(joined_length=info.joined_length if fits else None)
    if len(field.axes) <= depth:
        return field
    if not depth:
        field = field.replace(word_starts=None, points_into=None)
        field = field.with_info(alignment=None, one_per_word=False, flags=False)
    return field.replace(axes=field.axes[:depth])
