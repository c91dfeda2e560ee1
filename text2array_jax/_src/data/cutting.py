"""The one cut, for truncation, windows and packing.

All that lies on an axis keeps the same span of it, and all that points into it is re-based::

    ids        [CLS]  Z  ##an  sleeps  now  [SEP]      keep 3 from 3:  sleeps  now  [SEP]
    position   4                                                       1
    position   1                                                       missing
"""

from collections.abc import Mapping
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.ragged import Column, Ragged, Runs, Span, offsets_of, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import kept_span
from text2array_jax._src.data.axes import UNSHARED, Axis
from text2array_jax._src.data.columns import Stitched, select
from text2array_jax._src.data.table import AllFields, FieldData


@final
@attrs.frozen(eq=False)
class Cut:
    """The pieces that stay of some samples, and the rows that those pieces make."""

    #: The sample that each piece is from.
    samples: Array
    #: What each piece keeps of a field's first axis. Other fields stay whole.
    kept: Mapping[Any, Span]
    #: Whether the result shares the values, and reads them only when its rows are read.
    lazy: bool = False
    #: For packing, which is lazy: the first piece of each row, then the number of pieces.
    bounds: Array | None = None
    #: The entries that were looked up so far, by their axis and the identity of their span.
    _runs: dict[tuple[Axis, int], Runs] = attrs.field(factory=dict, init=False)

    def apply(self, fields: AllFields[Column]) -> dict[Any, FieldData[Any]]:
        """The rows of ``fields``. Their counts, and new axes, are left to the caller."""
        return {name: self._field(field, self.kept.get(name)) for name, field in fields.items()}

    def _field(self, field: FieldData[Column], span: Span | None) -> FieldData[Any]:
        axis = field.axis
        if axis.segments is not None:
            segments = self._take(axis.segments, axis, span)
            field = field.on_axis(attrs.evolve(axis, segments=segments))
        target = self.kept.get(field.points_into)
        if target is None or field.is_nested_word_starts:  # no position moves
            return field.map(lambda column: self._take(column, axis, span))
        starts, sizes = target
        moved_to = self._starts_in_rows(sizes)
        if field.goes_with_target:  # then its span has no position that is cut off
            return field.replace(values=self._take(field.values, axis, span, moved_to - starts))
        pieces = field.map(lambda column: self._pieces(column, axis, span))
        pieces = repointed(pieces, starts, sizes, moved_to)
        return pieces.map(lambda column: self._in_rows(column, span is not None))

    def _take(
        self, column: Column, axis: Axis, span: Span | None, shift: Array | None = None
    ) -> Column:
        """The rows of one column, with ``shift`` added to the values of each piece."""
        if not self.lazy:
            rows = self._pieces(column, axis, span)
            if shift is not None:
                rows.values += shift.repeat(rows.lengths())
            return rows
        if span is not None:
            bounds = np.arange(len(self.samples) + 1) if self.bounds is None else self.bounds
            return Stitched(column, bounds, self.samples, *span, shift)
        if self.bounds is None:
            return select(column, self.samples)
        return Stitched(column, self.bounds, self.samples, None, np.ones_like(self.samples))

    def _pieces(self, column: Column, axis: Axis, span: Span | None) -> Ragged:
        """A copy of each piece. Columns on one axis share the work of finding their entries."""
        if axis is UNSHARED or not isinstance(column, Ragged) or not column.offsets:
            return column.take(self.samples, span)
        if (key := (axis, id(span))) not in self._runs:
            self._runs[key] = column.runs(self.samples, span)
        return column.gather(self._runs[key])

    def _starts_in_rows(self, sizes: Array) -> Array:
        """Where each piece of these ``sizes`` begins in its row."""
        if self.bounds is None:
            return np.zeros_like(sizes)
        before = offsets_of(sizes)
        return np.asarray(before[:-1] - before[self.bounds[:-1]].repeat(np.diff(self.bounds)))

    def _in_rows(self, pieces: Ragged, is_sequence: bool) -> Ragged:
        """Sequences lie end to end in a packed row. Anything else is one entry for each piece."""
        if self.bounds is None:
            return pieces
        if not is_sequence:
            return Ragged(pieces.values, (self.bounds, *pieces.offsets))
        return Ragged(pieces.values, (pieces.offsets[0][self.bounds], *pieces.offsets[1:]))


def repointed(
    field: FieldData[Ragged], starts: Array, sizes: Array, moved_to: Array | int = 0
) -> FieldData[Ragged]:
    """The positions ``field``, each pointing where it did before its target was cut.

    Row ``i`` of the target kept ``sizes[i]`` entries from ``starts[i]``, which now begin at
    ``moved_to[i]``. A position outside them becomes missing, and so do those beside it on a fixed
    last axis, as the two ends of a span are.
    """
    positions, per_row = field.values, field.values.sizes()
    inside = positions.values - starts.repeat(per_row)
    missing = (inside < 0) | (inside >= sizes.repeat(per_row))
    if field.missing is not None:
        missing |= field.missing.values
    if len(field.axes) > 1 and field.axes[-1].fixed:
        lists = positions.offsets[-1]
        missing = (run_sum(missing, lists) > 0).repeat(np.diff(lists))
    moved = inside + np.broadcast_to(moved_to, sizes.shape).repeat(per_row)
    values, offsets = np.where(missing, 0, moved).astype(positions.dtype), positions.offsets
    return field.replace(values=Ragged(values, offsets), missing=Ragged(missing, offsets))


def at_first_ids(field: FieldData[Ragged], target: FieldData[Ragged]) -> FieldData[Ragged]:
    """``field``, whose positions number the words of ``target``, pointing at their first ids."""
    if target.word_starts is None or field.missing is None:
        return field
    starts, words, present = target.word_starts.values, field.values, ~field.missing.values
    places = starts.offsets[0][:-1].repeat(words.sizes()) + words.values
    positions = np.zeros_like(words.values)
    positions[present] = starts.values[places[present]]
    return field.replace(values=Ragged(positions, words.offsets))


def words_inside(starts: Column, samples: Array, ids: Span, overflow: str) -> Span:
    """The words whose ``starts`` are among the ``ids`` that truncation by ``overflow`` keeps."""
    first, count = ids
    # There are no more words than ids, so the others need not be read.
    skipped, most = kept_span(starts.lengths(samples), count, overflow)
    near = starts.take(samples, (skipped, most))
    begin, end = (
        run_sum(near.values < edge.repeat(most), near.offsets[0]) for edge in (first, first + count)
    )
    return skipped + begin, end - begin


def overlap(span: Span, other: Span) -> Span:
    """The part of ``span`` that is in ``other`` too."""
    begin, end = np.clip([other[0], other[0] + other[1]], span[0], span[0] + span[1])
    return begin, end - begin
