"""What the fields that read spans share: their spellings, and finding the ids that they cover."""

from collections.abc import Mapping
from typing import Any, NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import entries, is_nested, joined, offsets_for
from text2array_jax._src.core.ragged import Ragged, row_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.fields.base import Codec, F
from text2array_jax._src.fields.classes import whole_number
from text2array_jax._src.fields.locating import RawTexts, located
from text2array_jax._src.fields.sources import fetch
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField

#: What records call the edges of a span. The second pair is doccano's.
_EDGES = (("start", "end"), ("start_offset", "end_offset"))


class GivenSpan(NamedTuple):
    """A span as a sample gives it. ``end`` is exclusive."""

    start: int
    end: int
    label: Any = ""
    #: What it must cover, if the sample says so.
    text: str | None = None


def parse_spans(value: Any) -> list[GivenSpan]:
    """The spans of one sample. Raises a ValueError with the part of ``value`` that is none."""
    if isinstance(value, Mapping) and all(map(is_nested, value.values())):
        columns = list(map(entries, value.values()))
        if len(set(map(len, columns))) == 1:
            value = [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    if not is_nested(value):
        raise ValueError(value)
    return list(map(_parse_span, entries(value)))


def _parse_span(item: Any) -> GivenSpan:
    span = GivenSpan(-1, -1)
    if is_nested(item) and len(item) in (2, 3):
        start, end, *label = entries(item)
        span = GivenSpan(whole_number(start), whole_number(end), *label)
    elif isinstance(item, Mapping) and "answer_start" in item and isinstance(item.get("text"), str):
        start = whole_number(item["answer_start"])
        span = GivenSpan(start, start + len(item["text"]), item.get("label", ""), item["text"])
    elif isinstance(item, Mapping):
        start, end = next((keys for keys in _EDGES if keys[0] in item), _EDGES[0])
        # Any other key might be the label, so such a record does not pass for one without.
        label = item.get("label", None if item.keys() - {start, end, "text"} else "")
        span = GivenSpan(whole_number(item.get(start)), whole_number(item.get(end)), label)
    if not 0 <= span.start < span.end:
        raise ValueError(item)
    return span


@final
@attrs.define(eq=False, kw_only=True)
class UncutSpans(UncutField):
    """The Schema cuts spans as wholes, so the values are their numbers in ``spans``."""

    spans: list[GivenSpan]


class SpanCodec(Codec[F]):
    """A field that reads spans in the text of another."""

    optional = True

    def set_target(self, of: str, unit: str) -> None:
        """Take the field's options."""
        self.target, self.unit = located(self, of), unit

    def encode(self, chunk: Chunk, serving: bool) -> UncutSpans:
        lists = []
        for at, value in enumerate(fetch(chunk, self.sources[-1], self.name)):
            try:
                lists.append(parse_spans(value))
            except ValueError as error:
                raise ValueError(
                    f"field '{self.name}' of {chunk.where(at)} holds {error.args[0]!r:.60}, but "
                    "needs a list of spans with 0 <= start < end: give each as [start, end], "
                    "[start, end, label], or a record with those keys or with answer_start and text"
                ) from None
        spans = joined(lists)
        return UncutSpans(Ragged(np.arange(len(spans)), (offsets_for(lists),)), spans=spans)

    def span_error(self, uncut: UncutSpans, chunk: Chunk, at: Any, problem: str) -> ValueError:
        """The error for the span with the number ``at``."""
        span, place = uncut.spans[at], chunk.where(row_of(uncut.values.offsets, at))
        return ValueError(
            f"field '{self.name}' of {place} has the span [{span.start}, {span.end}], {problem}"
        )

    def covered(self, cut: CutChunk) -> Array:
        """``[2, spans]``: the place of each span's first id, and the place after its last."""
        uncut, words = cut.uncut[self.name], cut.uncut[self.target.name]
        raw: RawTexts = words.raw
        edges = np.array([span[:2] for span in uncut.spans], np.int64).reshape(-1, 2).T
        if not uncut.spans:
            return edges
        if raw.are_words if self.unit == "chars" else words.word_axes == 0:
            fix = 'set unit="words", or give it the raw text'
            if not raw.are_words:
                fix = "give it split words, or a tokenizer that splits words first"
            raise ValueError(
                f"field '{self.name}' counts {self.unit}, which '{self.target.name}' does not "
                f"know: {fix}"
            )
        samples = np.arange(len(cut.chunk)).repeat(uncut.values.lengths())
        bounds = offsets_for(raw.strings) if self.unit == "chars" else raw.ids.offsets[0]
        if (outside := edges[1] > (sizes := np.diff(bounds)[samples])).any():
            problem = f"but its text has only {sizes[outside][0]} {self.unit}: mend the sample"
            raise self.span_error(uncut, cut.chunk, outside.argmax(), problem)
        edges = edges + bounds[samples]
        if self.unit == "chars":
            places = self._covered_by_chars(edges, bounds, samples, cut)
        else:
            places = Ragged(raw.ids.values, raw.ids.offsets[1:]).bounds()[edges]
        if (empty := places[0] >= places[1]).any():
            problem = f"which covers no token of '{self.target.name}': mend or drop it"
            raise self.span_error(uncut, cut.chunk, empty.argmax(), problem)
        return places

    def _covered_by_chars(
        self, edges: Array, bounds: Array, samples: Array, cut: CutChunk
    ) -> Array:
        """As :meth:`covered`, for ``edges`` in the texts end to end, which begin at ``bounds``."""
        uncut, raw = cut.uncut[self.name], cut.uncut[self.target.name].raw
        for at, (span, sample) in enumerate(zip(uncut.spans, samples.tolist(), strict=True)):
            if span.text not in (None, found := raw.strings[sample][span.start : span.end]):
                problem = f"which holds {found!r:.40}, not {span.text!r:.40}: mend answer_start"
                raise self.span_error(uncut, cut.chunk, at, problem)
        starts, ends = raw.offsets.T + bounds[:-1].repeat(raw.ids.sizes())
        first, after = ends.searchsorted(edges[0], "right"), starts.searchsorted(edges[1])
        filled = np.flatnonzero(first < after)
        is_wider = starts[first[filled]] < edges[0, filled]
        is_wider |= ends[after[filled] - 1] > edges[1, filled]
        if len(wider := filled[is_wider]):
            span, sample = uncut.spans[wider[0]], int(samples[wider[0]])
            case = cut.chunk.place(sample), raw.strings[sample][span.start : span.end]
            uncut.remarks["widened"] = len(wider), [case]
        return np.stack([first, after])

    def review(self, remarks: Remarks) -> None:
        if "widened" in remarks:
            count, [(place, text), *_] = remarks["widened"]
            warn(
                f"field '{self.name}' widens {count:,} spans that begin or end inside a token of "
                f"'{self.target.name}', first {text!r:.40} in {place}: if there are many, check "
                "that they count characters from 0 with an exclusive end, or use finer tokens"
            )
