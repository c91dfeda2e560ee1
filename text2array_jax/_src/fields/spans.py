"""A field of stretches of another."""

from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import one_of
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, ranges, run_max, run_sum
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.cutting import repointed
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.options import field_name_option, source_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.span_codec import SpanCodec
from text2array_jax._src.fields.stages import CutChunk


@stored("span field", "source of unit")
@final
@attrs.frozen(kw_only=True)
class Spans(Field):
    """An int32 field ``[B, N, 2]``: the first and last position of each span in ``batch[of]``.

    A sample has a list of spans, which may overlap. Each is ``[start, end]``,
    ``[start, end, label]``, or a record: with ``start`` and ``end``, with doccano's
    ``start_offset`` and ``end_offset``, or with SQuAD's ``answer_start`` and ``text``. A record of
    lists serves too. ``end`` is exclusive, as in a slice. An edge inside a token widens to that
    token, with a warning, and a span that covers no token is an error.

    Each row of a sample has all its spans. One that is not wholly in the row holds 0, and is False
    in :meth:`Arrays.mask` at both ends. A :class:`Label` that is aligned with the field gives each
    span a class, and an :class:`Index` of it numbers the spans. Their masks do not show which
    spans are in the row.

    Args:
        source: As for :class:`Text`.
        of: A :class:`Text` with one ragged axis, or a :class:`Pair`, whose second text is meant.
        unit: What ``start`` and ``end`` count: ``"chars"`` of the raw text, or ``"words"``. A span
            of words reaches to the last id of its last word.

    Example:
        >>> samples = [{"text": "To New York by sea", "places": [[3, 11]]}]
        >>> schema = t2a.Schema(text=t2a.Text(bos="<s>"), places=t2a.Spans(of="text")).fit(samples)
        >>> schema(samples)["places"].tolist()
        [[[2, 3]]]
    """

    source: Source | None = source_option()
    of: str = field_name_option(kw_only=True)
    unit: str = attrs.field(default="chars", validator=one_of("chars", "words"))

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _SpansCodec(self, name, schema)


@final
class _SpansCodec(SpanCodec[Spans]):
    repeats = True

    def link(self) -> None:
        self.set_target(self.field.of, self.field.unit)

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        field = cut.fields[self.name]
        ends = Ragged.from_dense((self.covered(cut).T - [0, 1])[field.values.values])
        field = field.replace(
            values=Ragged(ends.values.astype(np.int32), (*field.values.offsets, *ends.offsets)),
            axes=(field.axis, Axis(fixed=True)),
            points_into=self.field.of,
        )
        # The ids that a row has of its text are one stretch, so its last shows where that lies.
        places = self.target.places(cut)
        [rows], in_text = places.offsets, places.values >= 0
        sizes, last = run_sum(in_text, rows), run_max(places.values, rows)
        last_in_row = run_max(ranges(0, places.lengths()) * in_text, rows)
        field = repointed(field, last + 1 - sizes, sizes, last_in_row + 1 - sizes)
        return field.with_info(empty_shape=(0, 2))
