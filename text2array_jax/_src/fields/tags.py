"""A field of spans as one tag for each id."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import one_of
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Counting, Field
from text2array_jax._src.fields.classes import check_classes, class_name
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.locating import for_each_id
from text2array_jax._src.fields.options import field_name_option, source_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.span_codec import SpanCodec, UncutSpans
from text2array_jax._src.fields.stages import CutChunk
from text2array_jax._src.tokens.counting import Counts, total
from text2array_jax._src.tokens.store import StringStore

#: The prefix of a span's first id, of its inner ones, of its last, and of an only one.
_PREFIXES = {"bio": "BIIB", "bioes": "BIES"}


@stored("tags", "source of unit scheme classes")
@final
@attrs.frozen(kw_only=True)
class Tags(Field):
    """A field of spans as int32 tags, one for each id of ``batch[of]``.

    A span's first id gets ``B-`` and its label, the rest get ``I-``, and ids in no span get ``O``.
    Spans with no label give ``B`` and ``I``. Special tokens hold 0, and are False in
    :meth:`Arrays.mask`. Tags are given before the text is cut, so a window may begin with ``I-``.
    Spans must not share a token. ``decode`` and :func:`find_spans` lead back to them.

    Args:
        source: As for :class:`Spans`.
        of: As for :class:`Spans`.
        unit: As for :class:`Spans`.
        scheme: ``"bio"``; or ``"bioes"``, with ``E-`` for a last id and ``S-`` for an only one.
        classes: The tags in the order of their ids, as for :class:`Label`. By default ``O``, and
            then all tags of each label seen in ``fit``.

    Example:
        >>> samples = [{"text": "To New York", "tags": [[3, 11, "LOC"]]}]
        >>> schema = t2a.Schema(text=t2a.Text(), tags=t2a.Tags(of="text")).fit(samples)
        >>> schema.decode("tags", schema(samples)["tags"])
        [['O', 'B-LOC', 'I-LOC']]
    """

    _id_options = ("scheme", "classes")

    source: Source | None = source_option()
    of: str = field_name_option(kw_only=True)
    unit: str = attrs.field(default="chars", validator=one_of("chars", "words"))
    scheme: str = attrs.field(default="bio", validator=one_of(*_PREFIXES))
    classes: tuple[Any, ...] | None = attrs.field(default=None, converter=check_classes)

    def __attrs_post_init__(self) -> None:
        if self.classes is not None and "O" not in self.classes:
            raise ValueError(
                f"classes must list tags, as in ['O', 'B-PER', 'I-PER'] (got {self.classes!r:.60})"
            )

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _TagsCodec(self, name, schema)


@final
class _TagsCodec(SpanCodec[Tags]):
    needs_fit, alignable = True, False

    def link(self) -> None:
        self.set_target(self.field.of, self.field.unit)
        self.counting = Counting.NEEDED if self.field.classes is None else Counting.NO

    def _labels(self, uncut: UncutSpans, chunk: Chunk) -> list[Any]:
        labels = [class_name(span.label) for span in uncut.spans]
        if None in labels:
            problem = "which needs a string or a number as its label: give records a key 'label'"
            raise self.span_error(uncut, chunk, labels.index(None), problem)
        return labels

    def _tags(self, label: str) -> list[str]:
        return [f"{p}-{label}" if label else p for p in _PREFIXES[self.field.scheme]]

    def count(self, chunk: Chunk, counts: Counts) -> None:
        counts.add(Counter(self._labels(self.encode(chunk, serving=False), chunk)), 1)

    def fit(self, counts: Mapping[str, Counts]) -> None:
        labels = sorted(total([counts[self.name]])) if self.field.classes is None else []
        found = ["O", *(tag for label in labels for tag in self._tags(label))]
        self.schema.vocab[self.name] = StringStore(map(str, self.field.classes or found))

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        uncut, store = cut.uncut[self.name], self.schema.vocab[self.name]
        first, after = self._apart(cut)
        labels, sizes = self._labels(uncut, cut.chunk), after - first
        ids = {label: [store.map.get(t, -1) for t in self._tags(label)] for label in set(labels)}
        spans, inside = np.arange(len(sizes)).repeat(sizes), ranges(0, sizes)
        is_first, is_last = inside == 0, inside == sizes[spans] - 1
        roles = np.select([is_first & is_last, is_first, is_last], [3, 0, 2], 1)
        found = np.array([ids[label] for label in labels], np.int32).reshape(-1, 4)[spans, roles]
        if (found < 0).any():
            span, role = spans[found.argmin()], roles[found.argmin()]
            problem = (
                f"whose tag '{self._tags(labels[span])[role]}' is no class: fit on samples that "
                "have this label, or list the tag in classes="
            )
            raise self.span_error(uncut, cut.chunk, span, problem)
        tags = np.full(len(cut.uncut[self.field.of].raw.ids.values), store.index("O"), np.int32)
        tags[ranges(first, sizes)] = found
        return for_each_id(tags, self.target, cut)

    def _apart(self, cut: CutChunk) -> Array:
        """What :meth:`covered` gives, if no id is in two spans."""
        places, uncut = self.covered(cut), cut.uncut[self.name]
        order = places[0].argsort(kind="stable")
        if (shared := places[0, order[1:]] < places[1, order[:-1]]).any():
            other = uncut.spans[order[1:][shared][0]]
            problem = (
                f"which overlaps [{other.start}, {other.end}] in a token of '{self.field.of}', and "
                "a token has one tag: drop one of them, or use Spans"
            )
            raise self.span_error(uncut, cut.chunk, order[:-1][shared][0], problem)
        return places

    def decode(self, ids: Any, how: Decoding) -> Any:
        store = self.schema.vocab[self.name]
        return self.walk_ids(ids, store.__getitem__, lambda some: list(store[some]))
