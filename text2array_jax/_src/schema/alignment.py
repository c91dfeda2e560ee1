"""Putting the fields of a chunk on their axes. Aligned fields share those down to the words."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged, where_value
from text2array_jax._src.data.axes import Alignment, Axis
from text2array_jax._src.data.table import ColumnInfo, FieldData
from text2array_jax._src.fields.stages import UncutField
from text2array_jax._src.schema.state import SchemaState

Uncut = Mapping[str, UncutField]


class SharedAxis(NamedTuple):
    """The fields on one axis, which is their ragged axis ``level``, counted from 0."""

    level: int
    names: list[str]
    #: Whether it is cut between words: as the first axis is, and any that has several fields, if
    #: those that the samples lack are counted too.
    is_of_words: bool


def on_axes(
    state: SchemaState, uncut: Uncut, chunk: Chunk
) -> tuple[dict[str, FieldData[Ragged]], list[SharedAxis]]:
    """The fields, and their axes from the outside in. Refuses aligned fields of other lengths."""
    mates = {name: [mate for mate in state.mates[name] if mate in uncut] for name in uncut}
    word_axes = {name: _word_axes(state, name, uncut[name], mates[name], chunk) for name in uncut}
    for name, field in uncut.items():
        if field.absent is not None:
            for mate in sorted(mates[name], key=lambda mate: -word_axes[mate]):
                _fill_absent(field, uncut[mate], word_axes[mate])
    holders = [name for name, field in uncut.items() if field.may_hold_vectors]
    vectors = {n: level for n in holders if (level := _vector_axis(n, uncut, mates[n], word_axes))}
    word_axes |= vectors

    if (nesting := tuple(word_axes.items())) not in state.shared_axes:
        state.shared_axes[nesting] = _shared_axes(state, word_axes)
    shared = state.shared_axes[nesting]
    axes: dict[str, tuple[Axis, ...]] = dict.fromkeys(uncut, ())
    for level, names, _ in shared:
        _refuse_other_lengths(names, level, uncut, chunk)
        axis = Axis() if level else _first_axis(state, state.leaders[names[0]][-1])
        for name in names:
            axes[name] += (axis,)
    for name in vectors:
        axes[name] += (Axis(fixed=True),)
    fields = {}
    for name, field in uncut.items():
        alignment = Alignment(state.leaders[name][-1], of_words=True) if axes[name] else None
        info = ColumnInfo(side=state.sides[name], alignment=alignment)
        target = state.codecs[name].points_into
        missing = None if field.missing is None else Ragged(field.missing, field.values.offsets)
        fields[name] = FieldData(field.values, info, axes[name], missing, target)
    return fields, shared


def _first_axis(state: SchemaState, leader: str) -> Axis:
    is_windowed = state.windowed and state.leaders[state.windowed][-1] == leader
    return Axis(window_margins=(0, 0) if is_windowed else (), repeats=state.codecs[leader].repeats)


def _word_axes(
    state: SchemaState, name: str, field: UncutField, mates: list[str], chunk: Chunk
) -> int:
    """How many axes of a field lead down to its words. An aligned one must have words."""
    if mates:
        field.values = field.values.deepened(1)
        if not field.values.depth or (field.word_axes == 0 and len(chunk)):
            raise ValueError(
                f"field '{name}' is aligned with another, so it needs one entry per word "
                f"({chunk.where(0)}): give it a list{state.codecs[name].how_to_split}"
            )
    depth = field.values.depth - field.has_subwords
    return depth if field.word_axes is None else min(max(field.word_axes, 1), depth)


def _fill_absent(field: UncutField, mate: UncutField, word_axes: int) -> None:
    """Give the samples that lack ``field`` a missing target for each word of its ``mate``."""
    if field.absent is None or field.missing is None or not field.absent.any():
        return
    known = field.absent if mate.absent is None else field.absent & ~mate.absent
    depth, size = field.values.depth, len(field.values)
    offsets = mate.values.offsets[: min(word_axes, depth)]
    entries = int(offsets[-1][-1])
    if len(offsets) < depth:  # each word has a list, of a length that is not known
        offsets, entries = (*offsets, np.zeros(entries + 1, np.int64)), 0

    def filled(column: Ragged, value: int) -> Ragged:
        blank = Ragged(np.full(entries, value, column.dtype), offsets).deepened(depth)
        return Ragged.concat([column, blank]).take(np.arange(size) + size * known)

    field.missing = filled(Ragged(field.missing, field.values.offsets), True).values
    field.values, field.absent = filled(field.values, 0), field.absent & ~known


def _vector_axis(name: str, uncut: Uncut, mates: list[str], word_axes: Mapping[str, int]) -> int:
    """The inner axis on which a field has lists of one length, unlike its words; 0 if none."""
    for level in range(1, word_axes[name]):
        offsets = uncut[name].values.offsets[level]
        words = (uncut[mate].values.offsets[level] for mate in mates if level < word_axes[mate])
        if not all(np.array_equal(offsets, other) for other in words):
            return level if len(np.unique(np.diff(offsets))) == 1 else 0
    return 0


def _shared_axes(state: SchemaState, word_axes: Mapping[str, int]) -> list[SharedAxis]:
    """A field follows its ``aligned_with`` on every axis, down to the words, that both have."""
    lacking = {name: codec for name, codec in state.codecs.items() if name not in word_axes}
    depths = {name: codec.recall("depths", 1) for name, codec in lacking.items()} | dict(word_axes)
    found: dict[tuple[int, str], list[str]] = {}
    for level in range(max(word_axes.values(), default=0)):
        deep_enough = {name for name, depth in depths.items() if level < depth}
        for name in filter(deep_enough.__contains__, word_axes):
            *_, leader = itertools.takewhile(deep_enough.__contains__, state.leaders[name])
            found.setdefault((level, leader), []).append(name)

    def has_lacking_mate(name: str, level: int) -> bool:
        """One whose depth is not known is taken to have the axis."""
        mates = (lacking[mate] for mate in state.mates[name] if mate in lacking)
        return any(level < codec.recall("depths", level + 1) for codec in mates)

    return [
        SharedAxis(level, names, not level or len(names) > 1 or has_lacking_mate(names[0], level))
        for (level, _), names in found.items()
    ]


def _refuse_other_lengths(names: list[str], level: int, uncut: Uncut, chunk: Chunk) -> None:
    wanted = uncut[names[0]].values.offsets[level]
    for name in names[1:]:
        offsets = uncut[name].values.offsets
        if np.count_nonzero(differs := offsets[level] != wanted):
            at = int(differs.argmax()) - 1
            raise ValueError(
                f"field '{name}' of {where_value(offsets[:level], chunk.where)(at)} has "
                f"{np.diff(offsets[level])[at]} entries on axis {level + 1}, but '{names[0]}' has "
                f"{np.diff(wanted)[at]}: aligned fields need one entry per word, so mend the "
                "sample or the tokenizer"
            )
