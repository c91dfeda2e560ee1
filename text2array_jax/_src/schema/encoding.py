"""A chunk of samples to a table of fields, which are aligned and truncated together."""

import itertools
from collections.abc import Mapping, Sequence
from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Column, Ragged, run_sum, where_value
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import TRUNCATING, over_caps, refuse_overflow, truncate
from text2array_jax._src.data.joining import copied, join_tables
from text2array_jax._src.data.source_index import Numbering
from text2array_jax._src.data.table import ColumnInfo, FieldData, FieldTable
from text2array_jax._src.fields.base import Remarks, UncutField
from text2array_jax._src.fields.sources import MissingSource
from text2array_jax._src.schema.state import SchemaState


@final
@attrs.frozen(eq=False)
class Encoded:
    """Some samples, encoded. ``place`` is where the first of them is."""

    table: FieldTable[Ragged]
    place: object
    skipped: int
    remarks: dict[str, Remarks]

    @classmethod
    def join(cls, parts: Sequence["Encoded"]) -> "Encoded":
        """The samples of ``parts`` in turn. Their tables are emptied."""
        first, tables = parts[0], [part.table for part in parts]
        remarks: dict[str, Remarks] = {name: {} for name in first.table}
        for part, name in itertools.product(parts, first.table):
            if part.table[name].info != first.table[name].info:
                raise ValueError(
                    f"field '{name}' has inconsistent nesting depth: it is nested one way in "
                    f"{first.place} and another in {part.place}; nest every value equally deep"
                )
            for topic, (count, cases) in part.remarks.get(name, {}).items():
                before, earlier = remarks[name].get(topic, (0, []))
                remarks[name][topic] = before + count, [*earlier, *cases][:5]
        source_index = _joined_source_index(parts)
        table = join_tables(tables, copied, lambda at: f"the samples from {parts[at].place}")
        table.source_index = source_index
        return cls(table, first.place, sum(part.skipped for part in parts), remarks)

    def review(self, state: SchemaState) -> None:
        """Let each field warn of, or refuse, what it noticed."""
        for name, remarks in self.remarks.items():
            state.codecs[name].review(remarks)

    def with_tokens(self, state: SchemaState) -> FieldTable[Ragged]:
        """The table with the token of each id, which parts travel without."""
        for name, field in self.table.items():
            if (encoder := state.codecs[name].encoder) and encoder.tokens is not None:
                self.table[name] = field.with_info(tokens=tuple(encoder.tokens))
        return self.table


def _joined_source_index(parts: Sequence[Encoded]) -> Column | None:
    """Each sample's place among all that ``parts`` read; None if their samples were let go."""
    places, read = [], 0
    for part in parts:
        if part.table.source_index is None:
            return None
        places.append(Numbering(part.table.size, read, part.table.source_index))
        read += part.table.size + part.skipped
    if not any(part.skipped for part in parts):
        return Numbering(read)
    return Ragged.concat([own.take(np.arange(len(own))) for own in places])


def encode_chunk(state: SchemaState, chunk: Chunk, serving: bool = False) -> tuple[Encoded, Array]:
    """The fields of ``chunk``, and which of its samples were not skipped."""
    found: dict[str, UncutField | None] = {}
    for name, codec in state.codecs.items():
        try:
            found[name] = codec.encode(chunk, serving)
        except MissingSource as error:
            if not serving or not codec.optional:
                raise KeyError(*error.args) from None
    uncut = {name: field for name, field in found.items() if field}
    aligned, kept = _aligned_axes(state, uncut, chunk), _kept_samples(uncut, chunk)
    for field in uncut.values() if len(kept) < len(chunk) else ():
        field.values = field.values.take(kept)
        field.memo = {k: v[kept] if isinstance(v, np.ndarray) else v for k, v in field.memo.items()}
    sizes = {name: field.values.sizes() for name, field in uncut.items()}
    cut_with_others = set()
    for (axis, _), names in aligned.items():
        if (not axis or len(names) > 1) and _cut_words({name: uncut[name] for name in names}, axis):
            cut_with_others.update(names)

    done = {}
    for name, field in uncut.items():
        values = field.flat()
        for axis, cap in enumerate(field.caps):
            values = truncate(values, axis, cap, field.overflow)
        keys = tuple(f"{leader}#words" for (_, leader), names in aligned.items() if name in names)
        info = ColumnInfo(side=state.sides[name], length_group=next(iter(keys), None), aligned=keys)
        cut = FieldData(values, info)
        if name in cut_with_others or (field.overflow in TRUNCATING and set(field.caps) - {None}):
            cut = cut.replace(cut=Ragged((sizes[name] - values.sizes()).astype(np.int32)))
        done[name] = state.codecs[name].finish(field, cut)
    table = FieldTable({name: done.get(name) or state.codecs[name].derive(uncut) for name in found})
    table.source_index = Numbering(len(kept)) if len(kept) == len(chunk) else Ragged(kept)
    remarks = {name: field.remarks for name, field in uncut.items()}
    return Encoded(table, chunk.place(0), len(chunk) - len(kept), remarks), kept


def _aligned_axes(
    state: SchemaState, uncut: Mapping[str, UncutField], chunk: Chunk
) -> dict[tuple[int, str], list[str]]:
    """The fields that are equally long, by axis and leading field. Refuses any that are not.

    A field follows its ``aligned_with`` on every axis, down to the words, that both have.
    """
    roots = [state.leaders[name][-1] for name in uncut]
    word_axes = {name: codec.recall("depths", 1) for name, codec in state.codecs.items()}
    for (name, field), root in zip(uncut.items(), roots, strict=True):
        if roots.count(root) > 1:
            field.values = field.values.deepened(1)
            if not field.values.depth or field.word_axes == 0:
                raise ValueError(
                    f"field '{name}' is aligned with another, so it needs one entry per word "
                    f"({chunk.where(0) if len(chunk) else 'no samples'}): give it a list, or a "
                    "tokenizer that splits words first, as in ('whitespace', Subwords(...))"
                )
        depth = field.values.depth - field.has_subwords
        word_axes[name] = depth if field.word_axes is None else min(max(field.word_axes, 1), depth)
    aligned: dict[tuple[int, str], list[str]] = {}
    for axis in range(max(word_axes.values(), default=0)):
        for name in (name for name in uncut if axis < word_axes[name]):
            chain = state.leaders[name]
            ends = (at for at, own in enumerate(chain) if word_axes[own] <= axis)
            names = aligned.setdefault((axis, chain[next(ends, 0) - 1]), [])
            names.append(name)
            offsets = uncut[name].values.offsets
            found, wanted = offsets[axis], uncut[names[0]].values.offsets[axis]
            if found is not wanted and (differs := np.diff(found) != np.diff(wanted)).any():
                at = int(differs.argmax())
                raise ValueError(
                    f"field '{name}' of {where_value(offsets[:axis], chunk.where)(at)} has "
                    f"{np.diff(found)[at]} entries on axis {axis + 1}, but '{names[0]}' has "
                    f"{np.diff(wanted)[at]}: aligned fields need one entry per word, so mend the "
                    "sample or the tokenizer"
                )
    return aligned


def _kept_samples(uncut: Mapping[str, UncutField], chunk: Chunk) -> Array:
    """The samples that no field skips. Raises for one of those that a field refuses."""
    keep = np.ones(len(chunk), bool)
    for field in uncut.values():
        if field.overflow == "skip":
            keep &= ~over_caps(field.flat().extents(), field.caps).any(axis=1)
    for name, field in uncut.items():
        if field.overflow == "error":
            fix = 'raise max_len, or set overflow="truncate" or "skip"'
            extents = field.flat().extents() * keep[:, None]
            refuse_overflow(name, extents, field.caps, chunk.where, fix)
    return np.flatnonzero(keep)


def _cut_words(fields: Mapping[str, UncutField], axis: int) -> bool:
    """Cut aligned ``fields`` at the same word of an axis. Returns whether any has a cap there."""
    capped = {
        name: (field, cap)
        for name, field in fields.items()
        if field.overflow in TRUNCATING and field.caps and (cap := field.caps[axis]) is not None
    }
    if not capped:
        return False
    if len(overflows := {field.overflow for field, _ in capped.values()}) > 1:
        raise ValueError(
            f"the aligned fields {list(capped)} are cut from opposite ends: give them one overflow"
        )
    words = np.min([_words_that_fit(field, axis, cap) for field, cap in capped.values()], axis=0)
    for field in fields.values():
        field.values = truncate(field.values, axis, words, min(overflows))
    return True


def _words_that_fit(field: UncutField, axis: int, cap: int) -> Array:
    """How many words of each list have room in ``cap`` ids. A word too long is cut later."""
    words, *below = field.values.offsets[axis:]
    counts = np.diff(words)
    if not field.has_subwords or len(below) > 1:
        return np.minimum(counts, cap)
    [ids] = below
    if field.overflow == "truncate_left":
        reach = ids[words[1:]].repeat(counts) - ids[:-1]
    else:
        reach = ids[1:] - ids[words[:-1]].repeat(counts)
    return np.maximum(run_sum(reach <= cap, words), np.minimum(counts, 1))
