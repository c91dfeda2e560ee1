"""The column of a file that holds spans, and the fields that read it with its text."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, final

import attrs

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.fields.span_codec import parse_spans
from text2array_jax._src.fields.spans import Spans
from text2array_jax._src.fields.tags import Tags
from text2array_jax._src.fields.text import Text
from text2array_jax._src.schema.encoding import encode_chunk
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.schema.work import fit

_NAMED = re.compile(r"(.*[_ ])?(spans|entities|answers|mentions)")
_TEXTS = ("context", "text", "tokens", "words")


@final
@attrs.frozen(repr=False)
class OrNoSpans:
    """The source of a key that a sample leaves out if it has no spans, as Prodigy's may."""

    key: str

    def __call__(self, sample: Any) -> Any:
        return sample.get(self.key, [])

    def __repr__(self) -> str:
        return f"lambda sample: sample.get({self.key!r}, [])"


def span_columns(samples: Sequence[Any]) -> Iterator[tuple[str, bool]]:
    """Each key that holds spans, and whether all of them have a label.

    Pairs of numbers could be anything, so they count only under a name such as ``spans``.
    """
    for key in dict.fromkeys(key for sample in samples for key in sample):
        with contextlib.suppress(ValueError):
            spans = [span for sample in samples for span in parse_spans(sample.get(key, []))]
            labelled = all(span.label and isinstance(span.label, str) for span in spans)
            if spans and (labelled or _NAMED.fullmatch(key.lower())):
                yield key, labelled


class SpanProposal(NamedTuple):
    """A field that reads spans, and whether it has an entry for each token, as tags do."""

    field: Spans | Tags
    is_per_token: bool


def propose_spans(chunk: Chunk, key: str, labelled: bool, texts: dict[str, Text]) -> SpanProposal:
    """The first field that reads the spans under ``key`` in one of ``texts``, tags if possible.

    If there is none, it raises the error of the last one tried.
    """
    samples, error = chunk.records(), ValueError("spans, but of no column of text")
    source = key if all(key in sample for sample in samples) else OrNoSpans(key)
    # Beside a column that is named for a text, spans fit another only by chance.
    for name in [name for name in _TEXTS if name in texts][:1] or texts:
        unit = "chars" if isinstance(samples[0].get(texts[name].source or name), str) else "words"
        for kind in (Tags, Spans) if labelled else (Spans,):
            field = kind(source=source, of=name, unit=unit)
            try:
                state = fit(SchemaState({name: texts[name], key: field}), samples, None, None)
                encode_chunk(state, chunk)
                return SpanProposal(field, kind is Tags)
            except ValueError as refusal:
                error = refusal
    raise error
