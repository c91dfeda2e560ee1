"""A chunk of samples to a table of fields, which are aligned and truncated together."""

import itertools
from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.cutting import Cut
from text2array_jax._src.data.joining import copied, join_tables
from text2array_jax._src.data.source_index import Numbering, is_row_number
from text2array_jax._src.data.table import (
    COUNTS,
    WINDOW_FIELDS,
    WINDOW_MARGIN,
    FieldData,
    FieldTable,
)
from text2array_jax._src.fields.sources import MissingSource
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField
from text2array_jax._src.schema.alignment import on_axes
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.schema.truncation import kept_samples, truncated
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
            if _form(part.table[name]) != _form(first.table[name]):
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


def _form(field: FieldData[Ragged]) -> object:
    """What the parts of one field must agree in. One of only empty lists fits any depth."""
    return field.info, field.word_starts is None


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
    return Ragged.concat([part.take(np.arange(len(part))) for part in places])


def encode_chunk(state: SchemaState, chunk: Chunk, serving: bool = False) -> tuple[Encoded, Array]:
    """The fields of ``chunk``, and the sample that each row is from."""
    found = _encode_fields(state, chunk, serving)
    uncut = {name: field for name, field in found.items() if field}
    fields, shared = on_axes(state, uncut, chunk)
    samples, starts = kept_samples(uncut, chunk), None
    skipped = len(chunk) - len(samples)
    if state.windowed:
        names = next(axis.names for axis in shared if state.windowed in axis.names)
        samples, starts, sizes = find_windows({name: uncut[name] for name in names}, samples)
        fields = Cut(samples, dict.fromkeys(names, (starts, sizes))).apply(fields)
        for field in uncut.values():  # a window's inner axes, and a word too long, are truncated
            field.overflow = "truncate" if field.overflow == "window" else field.overflow
    elif skipped:
        fields = Cut(samples, {}).apply(fields)
    cut = CutChunk(chunk, uncut, samples, truncated(fields, uncut, shared), state.codecs)
    table = FieldTable({name: cut.finished(name) for name in found})
    if starts is not None:
        for name in table.keys() - names:  # a field that is repeated loses its tokens only once
            table[name] = table[name].map(lambda c: Ragged(c.values * (starts == 0)), COUNTS)
        for name, values in zip(WINDOW_FIELDS, (samples, starts), strict=True):
            table[name] = FieldData(Ragged(values.copy()))
        if (margins := uncut[str(state.windowed)].margins) is not None:
            table[WINDOW_MARGIN] = FieldData(Ragged(margins[samples]))
    table.source_index = Ragged(samples) if skipped or state.windowed else Numbering(len(samples))
    remarks = {name: field.remarks for name, field in uncut.items()}
    return Encoded(table, chunk.place(0), len(chunk), skipped, remarks), samples


def _encode_fields(state: SchemaState, chunk: Chunk, serving: bool) -> dict[str, UncutField | None]:
    """What each codec makes of ``chunk``. When ``serving``, targets that it lacks are left out."""
    found = {}
    for name, codec in state.codecs.items():
        try:
            found[name] = codec.encode(chunk, serving)
        except MissingSource as error:
            if not serving or not codec.optional:
                missing = KeyError(*error.args)
                if codec.optional:
                    missing.add_note("for samples that have no targets, pass serving=True")
                raise missing from error.__cause__
    return {n: field for n, field in found.items() if (state.codecs[n].points_into or n) in found}
