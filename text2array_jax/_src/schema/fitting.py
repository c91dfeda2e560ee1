"""Counting tokens and classes, in parts that can be added up."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import final

import attrs

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import flatten
from text2array_jax._src.core.ragged import row_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.schema.fields import Text
from text2array_jax._src.schema.labels import class_names, label_type
from text2array_jax._src.schema.numbers import proven_marks
from text2array_jax._src.schema.sources import fetch
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.text import tokenize
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocab import Vocab


@final
@attrs.define
class Tally:
    """What some samples hold. Parts added in order give the ties of one pass over all."""

    samples: int = 0
    #: Counts by field and source. They are kept apart so that no order depends on the parts.
    counts: dict[tuple[str, str], Counter[str]] = attrs.Factory(dict)
    depths: dict[str, int] = attrs.Factory(dict)
    label_types: dict[str, set[str]] = attrs.Factory(dict)
    marks: dict[str, set[str]] = attrs.Factory(dict)

    def note(self, name: str, source: str, tokens: Iterable[str], depth: int) -> None:
        """Count ``tokens``, which may be a Counter."""
        self.counts.setdefault((name, source), Counter()).update(tokens)
        self.depths[name] = max(depth, self.depths.get(name, 0))

    def add(self, other: "Tally") -> None:
        """Add the tally of the samples that come next."""
        self.samples += other.samples
        for (name, source), counts in other.counts.items():
            self.note(name, source, counts, other.depths[name])
        for own, theirs in ((self.label_types, other.label_types), (self.marks, other.marks)):
            for name, seen in theirs.items():
                own.setdefault(name, set()).update(seen)


def count(spec: Spec, chunks: Iterable[Chunk], tick: Callable[[int], object]) -> Tally:
    """Tally the fields of ``spec`` that lack a vocabulary or a decimal mark."""
    tally = Tally()
    for chunk in chunks:
        for name in spec.unfitted():
            field = spec.fields[name]
            for source in (*getattr(field, "prompt", ()), spec.source(name)):
                values = fetch(chunk, source, name)
                if isinstance(field, Text):
                    tokens, offsets, _ = tokenize(field, values, name, chunk.where)
                else:
                    leaves, offsets = flatten(values, name, chunk.where)
                    tokens = class_names(leaves, offsets, name, chunk.where)
                    if "" in tokens:
                        raise _blank(name, chunk, offsets, tokens.index(""))
                    if tokens:
                        tally.label_types.setdefault(name, set()).add(label_type(leaves))
                tally.note(name, source, tokens, len(offsets))
        for name in spec.unmarked():
            leaves, _ = flatten(fetch(chunk, spec.source(name), name), name, chunk.where)
            tally.marks.setdefault(name, set()).update(proven_marks(leaves))
        tally.samples += len(chunk)
        tick(len(chunk))
    return tally


def _blank(name: str, chunk: Chunk, offsets: tuple[Array, ...], position: int) -> ValueError:
    return ValueError(
        f"field '{name}' of {chunk.where(row_of(offsets, position))} has an empty label: fill it "
        "in, drop that sample, or list '' in Label(classes=...)"
    )


def fitted(spec: Spec, tally: Tally) -> Spec:
    """``spec`` with the vocabularies of ``tally``."""
    stores, types = dict(spec.vocab), dict(spec.label_types)
    for owner in spec.unfitted():
        sharers = spec.sharers(owner)
        counts: Counter[str] = Counter()
        for (name, _), own in tally.counts.items():
            if name in sharers:
                counts.update(own)
        if not isinstance(spec.fields[owner], Text):
            integers = all(re.fullmatch(r"[+-]?\d{1,99}", label) for label in counts)
            stores[owner] = StringStore(sorted(sorted(counts), key=int if integers else str))
            stores[owner].counts = counts
            kinds = tally.label_types.get(owner, set())
            types[owner] = min(kinds) if len(kinds) == 1 or kinds == {"float", "int"} else "str"
        elif sharers:
            stores |= dict.fromkeys(sharers, spec.store_options(owner).store(counts))
    vocab = Vocab({name: stores[name] for name in spec.fields if name in stores})
    marks = {name: "".join(sorted(seen)) for name, seen in tally.marks.items()}
    return Spec(spec.fields, vocab, tally.depths, types, marks)
