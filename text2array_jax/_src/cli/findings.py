"""The figures that ``inspect`` reports. Attribute names are the keys of its JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.cli.flags import Files
from text2array_jax._src.cli.pipeline import Pipeline, snippet
from text2array_jax._src.schema.schema import Schema

MIN_COUNTS = (1, 2, 5)
_SHAPE_LIMITS, _HELD_OUT_EVERY, _LONGEST = (1, 2, 4, 8, 16), 10, 3


@final
@attrs.frozen
class Coverage:
    """A vocabulary's size, and the share of held-out tokens that one like it knows."""

    min_count: int
    size: int
    held_out: float | None


@final
@attrs.frozen(kw_only=True)
class FieldFindings:
    """One field. ``lengths``, ``tokens``, ``distinct`` and ``truncated`` are FieldStats' own."""

    kind: str
    source: str
    aligned_with: str | None
    tokens: int
    distinct: int | None
    most_common: list[tuple[Any, int]]
    truncated: int
    lengths: dict[str, float] | None
    coverage: list[Coverage]


@final
@attrs.frozen
class Outlier:
    """A sample that is far longer than most, or the first that is empty."""

    field: str
    length: int
    sample: int
    place: str


@final
@attrs.frozen(kw_only=True)
class Padding:
    """One epoch of one DataLoader. ``real`` is each field's share of cells that hold data."""

    bucketed: bool
    max_shapes: int | None
    shapes: int
    batches: int
    real: dict[str, float]


@final
@attrs.frozen(kw_only=True)
class Findings:
    """All that is known of a corpus."""

    files: tuple[str, ...]
    formats: tuple[str, ...]
    samples: int
    complete: bool
    fields: dict[str, FieldFindings]
    left_out: dict[str, str]
    outliers: list[Outlier]
    batch_size: int
    padding: list[Padding]
    snippet: str

    @classmethod
    def of(cls, pipeline: Pipeline, source: Files) -> "Findings":
        """Work out the figures, on the host."""
        corpus = pipeline.corpus
        return cls(
            files=corpus.paths,
            formats=corpus.formats,
            samples=len(corpus.samples),
            complete=corpus.complete,
            fields={name: _field(pipeline, name) for name in pipeline.guess.fields},
            left_out=pipeline.guess.left_out,
            outliers=[each for name in pipeline.sequences for each in _outliers(pipeline, name)],
            batch_size=pipeline.batch_size,
            padding=list(_padding(pipeline)),
            snippet=snippet(pipeline, source),
        )


def _field(pipeline: Pipeline, name: str) -> FieldFindings:
    field, stats = pipeline.guess.fields[name], pipeline.stats[name]
    counts_tokens = name in pipeline.texts and bool(pipeline.schema.vocab[name].counts)
    return FieldFindings(
        kind=type(field).__name__,
        source=name if field.source is None else field.source,
        aligned_with=field.aligned_with,
        tokens=stats.tokens,
        distinct=stats.distinct,
        most_common=stats.most_common if name in pipeline.schema.vocab else [],
        truncated=stats.truncated,
        lengths=stats.lengths,
        coverage=list(_coverage(pipeline, name)) if counts_tokens else [],
    )


def _coverage(pipeline: Pipeline, name: str) -> Iterator[Coverage]:
    """Every tenth sample is held out, and its tokens are looked up in the counts of the rest."""
    store, samples = pipeline.schema.vocab[name], pipeline.corpus.samples
    held: Counter[str] = Counter()
    if held_out := samples[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]:
        alone = attrs.evolve(pipeline.guess.fields[name], aligned_with=None)
        held = Schema({name: alone}).fit(held_out).vocab[name].counts
    specials = set(store.specials.values())
    for least in MIN_COUNTS:
        size = len(specials | {token for token, count in store.counts.items() if count >= least})
        known = sum(count for token, count in held.items() if store.counts[token] - count >= least)
        yield Coverage(least, size, known / held.total() if held else None)


def _outliers(pipeline: Pipeline, name: str) -> Iterator[Outlier]:
    lengths = pipeline.data.lengths(name)
    low, high = np.percentile(lengths, [25, 75])
    longest = np.argsort(-lengths, kind="stable")[:_LONGEST]
    far = longest[lengths[longest] > high + 3 * max(high - low, 1)]
    for at in [*far.tolist(), *np.flatnonzero(lengths == 0)[:1].tolist()]:
        yield Outlier(name, int(lengths[at]), at, str(pipeline.corpus.places[at]))


def _padding(pipeline: Pipeline) -> Iterator[Padding]:
    limits = [*sorted({*_SHAPE_LIMITS, pipeline.max_shapes}), None]
    trials = [*((True, limit) for limit in limits), (False, None)]
    for bucketed, limit in trials if pipeline.padded else ():
        bucket_by = pipeline.padded if bucketed else None
        report = pipeline.loader(bucket_by=bucket_by, max_shapes=limit, device=False).report()
        yield Padding(
            bucketed=bucketed,
            max_shapes=limit,
            shapes=len(report.shapes),
            batches=report.batches,
            real=report.real,
        )
