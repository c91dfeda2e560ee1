"""A chunk of samples to a table of fields, which are aligned and truncated together."""

import itertools
from collections.abc import Mapping, Sequence
from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import TRUNCATING, over_caps, refuse_overflow, truncate
from text2array_jax._src.data.joining import copied, join_tables
from text2array_jax._src.data.source_index import Numbering, is_row_number
from text2array_jax._src.data.table import WINDOW_FIELDS, ColumnInfo, FieldData, FieldTable
from text2array_jax._src.fields.base import Remarks, UncutField
from text2array_jax._src.fields.sources import MissingSource
from text2array_jax._src.schema.alignment import aligned_axes, cut_words
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.schema.windowing import find_windows


@final
@attrs.frozen(eq=False)
class Encoded:
    """Some samples, encoded. ``place`` is where the first of them is."""

    table: FieldTable[Ragged]
    place: object
    #: How many samples were read, and how many of those were left out.
    read: int
    skipped: int
    remarks: dict[str, Remarks]

    @classmethod
    def join(cls, parts: Sequence["Encoded"], windowed: object) -> "Encoded":
        """The samples of ``parts`` in turn. Their tables are emptied.

        If they are ``windowed``, each counts ``window_source`` from 0, as the result does.
        """
        first, tables = parts[0], [part.table for part in parts]
        remarks: dict[str, Remarks] = {name: {} for name in first.table}
        read = 0
        for part in parts:
            if odd := part.table.keys() ^ first.table.keys():
                raise ValueError(
                    f"field '{min(odd)}' is in only one of {first.place} and {part.place}: give it "
                    "missing=[None] to encode samples that are partly labelled"
                )
            if windowed:
                part.table[WINDOW_FIELDS[0]].values.values += read
            read += part.read
        for part, name in itertools.product(parts, first.table):
            if part.table[name].info != first.table[name].info:
                raise ValueError(
                    f"field '{name}' has inconsistent nesting depth: it is nested one way in "
                    f"{first.place} and another in {part.place}; nest every value equally deep, "
                    "and give all samples the same fields"
                )
            for topic, (count, cases) in part.remarks.get(name, {}).items():
                before, earlier = remarks[name].get(topic, (0, []))
                remarks[name][topic] = before + count, [*earlier, *cases][:5]
        source_index = _joined_source_index(parts)
        table = join_tables(tables, copied, lambda at: f"the samples from {parts[at].place}")
        table.source_index = source_index
        return cls(table, first.place, read, sum(part.skipped for part in parts), remarks)

    def review(self, state: SchemaState) -> None:
        """Let each field warn of, or refuse, what it noticed."""
        for name, codec in state.codecs.items():
            codec.review(self.remarks.get(name, {}))

    def finished(self, state: SchemaState) -> FieldTable[Ragged]:
        """The table of a whole source, with what parts travel without or cannot know."""
        for name, field in self.table.items():
            if name not in state.codecs:
                self.table[name] = field.with_info(windowed_samples=self.read)
            elif (encoder := state.codecs[name].encoder) and encoder.tokens is not None:
                self.table[name] = field.with_info(tokens=tuple(encoder.tokens))
        return self.table


def _joined_source_index(parts: Sequence[Encoded]) -> Column | None:
    """Each sample's place among all that ``parts`` read; None if their samples were let go."""
    places, read = [], 0
    for part in parts:
        if part.table.source_index is None:
            return None
        places.append(Numbering(part.table.size, read, part.table.source_index))
        read += part.read
    if all(is_row_number(part.table.source_index) for part in parts):
        return Numbering(read)
    return Ragged.concat([own.take(np.arange(len(own))) for own in places])


def encode_chunk(state: SchemaState, chunk: Chunk, serving: bool = False) -> tuple[Encoded, Array]:
    """The fields of ``chunk``, and the sample that each row is from."""
    found: dict[str, UncutField | None] = {}
    for name, codec in state.codecs.items():
        try:
            found[name] = codec.encode(chunk, serving)
        except MissingSource as error:
            if not serving or not codec.optional:
                missing = KeyError(*error.args)
                if codec.optional:
                    missing.add_note("for samples that have no targets, pass serving=True")
                raise missing from None
    uncut = {name: field for name, field in found.items() if field}
    aligned, kept = aligned_axes(state, uncut, chunk), _kept_samples(uncut, chunk)
    skipped = len(chunk) - len(kept)
    for field in uncut.values() if skipped else ():
        field.take(kept)
    windows, in_windows = None, []
    if state.windowed:
        in_windows = aligned[0, state.leaders[state.windowed][-1]]
        windows = find_windows({name: uncut[name] for name in in_windows})
        kept = kept[windows.samples]
        for name, field in uncut.items():
            field.take(windows.samples, windows[1:] if name in in_windows else None)
            field.overflow = "truncate" if field.overflow == "window" else field.overflow

    done = {}
    for name, cut in _truncated(state, uncut, aligned).items():
        if name in in_windows:
            cut = cut.with_info(window_margins=(0, 0))
        elif windows:  # a field that is repeated loses its tokens only once
            cut = cut.map_counts(lambda counts: Ragged(counts.values * (windows.starts == 0)))
        done[name] = state.codecs[name].finish(uncut[name], cut)
    table = FieldTable({name: done.get(name) or state.codecs[name].derive(uncut) for name in found})
    if windows:
        for name, values in zip(WINDOW_FIELDS, (kept, windows.starts), strict=True):
            table[name] = FieldData(Ragged(values.copy()))
    table.source_index = Ragged(kept) if skipped or windows else Numbering(len(kept))
    remarks = {name: field.remarks for name, field in uncut.items()}
    return Encoded(table, chunk.place(0), len(chunk), skipped, remarks), kept


def _truncated(
    state: SchemaState,
    uncut: Mapping[str, UncutField],
    aligned: Mapping[tuple[int, str], list[str]],
) -> dict[str, FieldData[Ragged]]:
    """Each field within its caps, with the count of what it lost. Aligned ones lose alike."""
    whole = {name: field.values for name, field in uncut.items()}
    cut_with_others = set()
    for (axis, _), names in aligned.items():
        if (not axis or len(names) > 1) and cut_words({name: uncut[name] for name in names}, axis):
            cut_with_others.update(names)
    fields = {}
    for name, field in uncut.items():
        values = field.flat()
        for axis, cap in enumerate(field.caps):
            values = truncate(values, axis, cap, field.overflow)
        keys = tuple(f"{leader}#words" for (_, leader), names in aligned.items() if name in names)
        info = ColumnInfo(side=state.sides[name], length_group=next(iter(keys), None), aligned=keys)
        fields[name] = FieldData(values, info)
        if name in cut_with_others or (field.overflow in TRUNCATING and set(field.caps) - {None}):
            lost = Ragged((whole[name].sizes() - values.sizes()).astype(np.int32))
            fields[name] = fields[name].replace(cut=lost)
    return fields


def _kept_samples(uncut: Mapping[str, UncutField], chunk: Chunk) -> Array:
    """The samples that no field skips. Raises for one of those that a field refuses."""
    if not any(field.overflow in ("skip", "error") for field in uncut.values()):
        return np.arange(len(chunk))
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
