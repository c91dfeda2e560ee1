"""Applying each field's ``max_len``. Fields on one axis are cut at the same word."""

import functools
from collections.abc import Mapping

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import (
    TRUNCATING,
    kept_span,
    over_caps,
    refuse_overflow,
    truncate,
)
from text2array_jax._src.data.cutting import Cut
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.stages import UncutField
from text2array_jax._src.schema.alignment import SharedAxis, Uncut

_Fields = Mapping[str, FieldData[Ragged]]


def kept_samples(uncut: Uncut, chunk: Chunk) -> Array:
    """The samples that no field skips. Raises for one of those that a field refuses."""
    if {"skip", "error"}.isdisjoint([field.overflow for field in uncut.values()]):
        return np.arange(len(chunk))
    keep = np.ones(len(chunk), bool)
    for field in uncut.values():
        if field.overflow == "skip":
            keep &= ~over_caps(field.extents(), field.caps).any(axis=1)
    for name, field in uncut.items():
        if field.overflow == "error":
            fix = 'raise max_len, or set overflow="truncate" or "skip"'
            extents = field.extents() * keep[:, None]
            refuse_overflow(name, extents, field.caps, chunk.where, fix)
    return np.flatnonzero(keep)


def truncated(whole: _Fields, uncut: Uncut, shared: list[SharedAxis]) -> _Fields:
    """Each field within its caps, with its subwords end to end and the count of what it lost."""
    fields = dict(whole)
    caps = {n: f.caps for n, f in uncut.items() if f.overflow in TRUNCATING and {*f.caps} - {None}}
    may_lose, word_levels = set(caps), [axis for axis in shared if axis.is_of_words]
    for level, names, _ in word_levels:
        if capped := [n for n in names if n in caps and caps[n][level] is not None]:
            may_lose.update(names)
            fields |= _cut_words(fields, uncut, level, names, capped)
    for name, field in fields.items():
        if uncut[name].has_subwords:
            level = field.values.depth - 2
            is_known = any(axis.level == level and name in axis.names for axis in word_levels)
            starts = field.alongside(_word_starts(field.values)) if is_known else None
            field = field.replace(values=field.values.joined(), word_starts=starts)
        if name in may_lose:
            field = field.map(functools.partial(_within_caps, uncut[name]))
            lost = whole[name].values.sizes() - field.values.sizes()
            field = field.replace(cut=Ragged(lost.astype(np.int32)))
        fields[name] = field
    return fields


def _cut_words(
    fields: _Fields, uncut: Uncut, level: int, names: list[str], capped: list[str]
) -> _Fields:
    """The fields that change when ``names`` keep the words that fit each of those ``capped``."""
    overflow, *others = {uncut[name].overflow for name in capped}
    if others:
        raise ValueError(
            f"the aligned fields {capped} are cut from opposite ends: give them one overflow"
        )
    words = np.min([_words_that_fit(fields[n].values, uncut[n], level) for n in capped], axis=0)
    if level:  # nothing points into an inner axis
        cut = functools.partial(truncate, axis=level, cap=words, overflow=overflow)
        return {name: fields[name].map(cut) for name in names}
    lengths = fields[names[0]].values.lengths()
    if np.array_equal(words, lengths):
        return {}
    moved = {name: f for name, f in fields.items() if name in names or f.points_into in names}
    kept = dict.fromkeys(names, kept_span(lengths, words, overflow))
    return Cut(np.arange(len(lengths)), kept).apply(moved)


def _words_that_fit(values: Ragged, field: UncutField, level: int) -> Array:
    """How many words of each list have room in the cap. A word too long is cut later."""
    (words, *below), cap = values.offsets[level:], field.caps[level] or 0
    counts = np.diff(words)
    if not field.has_subwords or len(below) > 1:
        return np.minimum(counts, cap)
    [ids] = below
    if field.overflow == "truncate_left":
        reach = ids[words[1:]].repeat(counts) - ids[:-1]
    else:
        reach = ids[1:] - ids[words[:-1]].repeat(counts)
    return np.maximum(run_sum(reach <= cap, words), np.minimum(counts, 1))


def _word_starts(subwords: Ragged) -> Ragged:
    """Where each word's first id is in its sequence."""
    *outer, words, ids = subwords.offsets
    starts = ids[:-1] - ids[words[:-1]].repeat(np.diff(words))
    return Ragged(starts.astype(np.int32), (*outer, words))


def _within_caps(field: UncutField, column: Ragged) -> Ragged:
    for level, cap in enumerate(field.caps):
        column = truncate(column, level, cap, field.overflow)
    return column
