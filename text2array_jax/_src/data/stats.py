"""Figures that describe a Dataset."""

from collections import Counter
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.display import Grid, Summary, percent
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import scan
from text2array_jax._src.data.table import FieldData, FieldTable

_PERCENTILES = (50, 90, 95, 99)


@stored(
    "field stats",
    "lengths tokens distinct most_common vocab_size coverage unknown_rate "
    "truncated truncated_tokens unanswered",
    later="missing",
)
@final
@attrs.frozen(kw_only=True)
class FieldStats:
    """One field of :class:`Stats`. A figure that does not apply to the field is None.

    Attributes:
        lengths: ``min``, ``mean``, ``p50``, ``p90``, ``p95``, ``p99`` and ``max`` of axis 1.
        tokens: How many values there are, not counting special tokens.
        distinct: How many of them differ.
        most_common: The ten most common, with their counts.
        vocab_size: How many ids the vocabulary has.
        coverage: The share of tokens that the vocabulary knows.
        unknown_rate: The share that it does not.
        truncated: How many samples were cut.
        truncated_tokens: How many tokens they lost.
        unanswered: For an :class:`AnswerMask`, how many samples have no answer left.
        missing: How many values are missing, NaN included.

    Example:
        >>> ws = t2a.Dataset.from_arrays(ws=[["a", "b"], ["a"]]).stats()["ws"]
        >>> ws.tokens, ws.most_common, ws.lengths["max"]
        (3, [('a', 2), ('b', 1)], 2)
    """

    lengths: dict[str, float] | None
    tokens: int
    distinct: int | None
    most_common: list[tuple[Any, int]]
    vocab_size: int | None
    coverage: float | None
    unknown_rate: float | None
    truncated: int
    truncated_tokens: int
    unanswered: int | None
    missing: int = 0


@stored("stats", "samples skipped fields", later="split")
@final
@attrs.frozen(kw_only=True, repr=False)
class Stats(Summary):
    """What :meth:`Dataset.stats` returns. ``stats[name]`` is a field's :class:`FieldStats`.

    Attributes:
        samples: How many samples there are.
        skipped: How many were left out on request when the Dataset, or its source, was made.
        fields: The figures of each field.
        split: How many samples :func:`pack` split over rows. None if the rows no longer know
            their samples, as after :func:`mix`.

    Example:
        >>> stats = t2a.Dataset.from_arrays(ws=[[4, 5], [4]]).stats()
        >>> stats.samples, stats["ws"].distinct
        (2, 2)
    """

    samples: int
    skipped: int
    fields: dict[str, FieldStats]
    split: int | None = 0

    def __getitem__(self, name: str) -> FieldStats:
        return self.fields[name]

    def _sections(self) -> tuple[str, list[Grid]]:
        lengths: list[Any] = [["length", "min", "mean", *(f"p{p}" for p in _PERCENTILES), "max"]]
        tokens: list[list[object]] = [
            ["field", "tokens", "distinct", "coverage", "unknown", "truncated", "most common"]
        ]
        headline = f"{self.samples:,} samples, {self.skipped:,} skipped"
        if self.split:
            headline += f", {self.split:,} split by packing"
        for name, field in self.fields.items():
            if field.lengths:
                lengths.append([name, *(round(value, 1) for value in field.lengths.values())])
            common = " ".join(f"{token!r:.20}" for token, _ in field.most_common[:5])
            shares = percent(field.coverage), percent(field.unknown_rate)
            tokens.append([name, field.tokens, field.distinct, *shares, field.truncated, common])
            if field.unanswered:
                headline += f", {field.unanswered:,} with no answer left"
            if field.missing:
                headline += f", {field.missing:,} missing in '{name}'"
        return headline, [lengths, tokens]


def length_summary(lengths: Array) -> dict[str, float]:
    """The least, mean, percentiles and most of some ``lengths``."""
    points = np.percentile(lengths, _PERCENTILES, method="inverted_cdf")
    return {
        "min": int(lengths.min()),
        "mean": float(lengths.mean()),
        **{f"p{p}": int(point) for p, point in zip(_PERCENTILES, points, strict=True)},
        "max": int(lengths.max()),
    }


def _count_and_sum(counts: Column | None) -> tuple[int, int]:
    """How many of the ``counts`` are not 0, and their sum."""
    parts = [] if counts is None else [part.values for part in scan(counts)]
    return sum(int(np.count_nonzero(p)) for p in parts), sum(int(p.sum()) for p in parts)


def describe(table: FieldTable[Column]) -> Stats:
    """The figures of every field, read in parts of bounded size."""
    fields = {name: _field_stats(field) for name, field in table.items()}
    skipped = sum(table.skipped.values())
    return Stats(samples=table.size, skipped=skipped, fields=fields, split=_split_samples(table))


def _split_samples(table: FieldTable[Column]) -> int | None:
    """How many samples have several parts among the rows."""
    axes = {field.axis for field in table.values() if field.axis.segments is not None}
    split = 0
    for axis in axes:
        if axis.packed_from is None:
            return None
        parts = axis.packed_from.take(np.arange(table.size)).values.reshape(-1, 2)
        split = max(split, int(np.count_nonzero(np.bincount(np.unique(parts, axis=0)[:, 0]) > 1)))
    return split


def _field_stats(field: FieldData[Column]) -> FieldStats:
    column, info = field.values, field.info
    countable = column.dtype.kind in "biuO"
    counts: Counter[Any] = Counter()
    tokens = not_numbers = 0
    for part in scan(column):
        if info.flags:  # count the id of each flag that is set
            part = Ragged(ranges(0, np.diff(part.offsets[-1]))[part.values.astype(bool)])
        tokens += len(part.values)
        not_numbers += 0 if countable else int(np.isnan(part.values).sum())
        if part.values.dtype == object:
            counts.update(part.values.tolist())
        elif countable:
            values, times = np.unique(part.values, return_counts=True)
            counts.update(dict(zip(values.tolist(), times.tolist(), strict=True)))
    _, missing = _count_and_sum(field.missing)
    counts -= Counter({0: missing})
    tokens -= missing + sum(counts.pop(special, 0) for special in info.specials)
    names = info.tokens or ()
    unknown_rate = counts[info.unk] / max(tokens, 1) if names else None
    truncated, truncated_tokens = _count_and_sum(field.cut)
    return FieldStats(
        lengths=length_summary(column.lengths()) if field.is_sequence and len(column) else None,
        tokens=tokens,
        distinct=len(counts) if countable else None,
        most_common=[
            (names[value] if names and value in range(len(names)) else value, times)
            for value, times in counts.most_common(10)
        ],
        vocab_size=len(names) or None,
        coverage=None if unknown_rate is None else 1 - unknown_rate,
        unknown_rate=unknown_rate,
        missing=missing + not_numbers,
        truncated=truncated,
        truncated_tokens=truncated_tokens,
        unanswered=None if field.unanswered is None else _count_and_sum(field.unanswered)[0],
    )
