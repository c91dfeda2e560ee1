"""A chunk of samples to a table of fields, which are aligned and truncated together."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged, run_sum, where_value
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import TRUNCATING, over_caps, refuse_overflow, truncate
from text2array_jax._src.data.joining import copied, join_tables
from text2array_jax._src.data.table import ColumnInfo, FieldData, FieldTable
from text2array_jax._src.fields.base import Remarks, UncutField
from text2array_jax._src.fields.sources import MissingSource
from text2array_jax._src.schema.state import SchemaState


@final
@attrs.define(eq=False)
class EncodeStats:
    """What encoding some samples came to, besides their values."""

    #: Where the first sample is, and how each field is padded, which all parts must agree on.
    place: object
    infos: dict[str, ColumnInfo]
    read: int = 0
    skipped: int = 0
    remarks: dict[str, Remarks] = attrs.Factory(dict)

    @classmethod
    def total(cls, parts: Sequence["EncodeStats"]) -> "EncodeStats":
        """The stats of ``parts`` in turn."""
        total = cls(parts[0].place, parts[0].infos)
        for part in parts:
            if odd := [name for name, info in total.infos.items() if part.infos[name] != info]:
                raise ValueError(
                    f"field '{odd[0]}' has inconsistent nesting depth: it is nested one way in "
                    f"{total.place} and another in {part.place}; nest every value equally deep"
                )
            total.read += part.read
            total.skipped += part.skipped
            for name, remarks in part.remarks.items():
                known = total.remarks.setdefault(name, {})
                for topic, (count, cases) in remarks.items():
                    before, first = known.get(topic, (0, []))
                    known[topic] = before + count, [*first, *cases][:5]
        return total

    def review(self, state: SchemaState) -> None:
        """Let each field warn of, or refuse, what it noticed."""
        for name, remarks in self.remarks.items():
            state.codecs[name].review(remarks)


class Encoded(NamedTuple):
    """Some samples, encoded."""

    table: FieldTable[Ragged]
    stats: EncodeStats

    @classmethod
    def join(cls, parts: Sequence["Encoded"]) -> "Encoded":
        """The samples of ``parts`` in turn. Their tables are emptied."""
        stats, tables = EncodeStats.total([part.stats for part in parts]), [p.table for p in parts]
        return cls(
            join_tables(tables, copied, lambda at: f"the samples from {parts[at].stats.place}"),
            stats,
        )


def encode_chunk(state: SchemaState, chunk: Chunk, serving: bool = False) -> tuple[Encoded, Array]:
    """The fields of ``chunk``, and which of its samples were not skipped."""
    uncut: dict[str, UncutField] = {}
    derived = []
    for name, codec in state.codecs.items():
        try:
            if (field := codec.encode(chunk, serving)) is None:
                derived.append(name)
            else:
                uncut[name] = field
        except MissingSource as error:
            if not serving or not codec.optional:
                raise KeyError(*error.args) from None
    aligned = _aligned_axes(state, uncut, chunk)
    kept = _kept_samples(uncut, chunk)
    for field in uncut.values() if len(kept) < len(chunk) else ():
        field.values = field.values.take(kept)
        field.memo = {k: v[kept] if isinstance(v, np.ndarray) else v for k, v in field.memo.items()}
    sizes = {name: field.values.sizes() for name, field in uncut.items()}
    counted = set()
    for (axis, _), names in aligned.items():
        if (not axis or len(names) > 1) and _cut_words({name: uncut[name] for name in names}, axis):
            counted.update(names)

    table: FieldTable[Ragged] = FieldTable()
    for name, field in uncut.items():
        values = field.flat()
        for axis, cap in enumerate(field.caps):
            values = truncate(values, axis, cap, field.overflow)
        lost = sizes[name] - values.sizes()
        cuts = name in counted or (field.overflow in TRUNCATING and set(field.caps) - {None})
        keys = tuple(f"{leader}#words" for (_, leader), names in aligned.items() if name in names)
        info = ColumnInfo(side=state.sides[name], length_group=next(iter(keys), None), aligned=keys)
        cut = FieldData(values, info, cut=Ragged(lost.astype(np.int32)) if cuts else None)
        table[name] = state.codecs[name].finish(field, cut, lost, lambda at: chunk.place(kept[at]))
    table |= {name: state.codecs[name].derive(uncut) for name in derived}
    table = FieldTable({name: table[name] for name in state.fields if name in table})
    infos = {name: field.info for name, field in table.items()}
    remarks = {name: field.remarks for name, field in uncut.items() if field.remarks}
    stats = EncodeStats(chunk.place(0), infos, len(chunk), len(chunk) - len(kept), remarks)
    return Encoded(table, stats), kept


def _aligned_axes(
    state: SchemaState, uncut: Mapping[str, UncutField], chunk: Chunk
) -> dict[tuple[int, str], list[str]]:
    """The fields that are equally long, by axis and leading field. Refuses any that are not.

    A field follows its ``aligned_with`` on every axis, down to the words, that both have.
    """
    roots = [state.leaders[name][-1] for name in uncut]
    word_axes = {}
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
            ends = (at for at, own in enumerate(chain) if word_axes.get(own, axis + 1) <= axis)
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
            refuse_overflow(
                name, field.flat().extents() * keep[:, None], field.caps, chunk.where, fix
            )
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
