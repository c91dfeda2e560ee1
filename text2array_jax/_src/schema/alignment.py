"""Fields that have one entry for each word of another: checking that, and cutting them alike."""

from collections.abc import Mapping

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged, run_sum, where_value
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import TRUNCATING, truncate
from text2array_jax._src.fields.base import MISSING, UncutField
from text2array_jax._src.schema.state import SchemaState


def aligned_axes(
    state: SchemaState, uncut: Mapping[str, UncutField], chunk: Chunk
) -> dict[tuple[int, str], list[str]]:
    """The fields that are equally long, by axis and leading field. Refuses any that are not.

    A field follows its ``aligned_with`` on every axis, down to the words, that both have.
    """
    roots = [state.leaders[name][-1] for name in uncut]
    word_axes = {name: codec.recall("depths", 1) for name, codec in state.codecs.items()}
    for (name, field), root in zip(uncut.items(), roots, strict=True):
        if roots.count(root) > 1:
            field.values = field.values.deepened(1)
            if not field.values.depth or (field.word_axes == 0 and len(chunk)):
                raise ValueError(
                    f"field '{name}' is aligned with another, so it needs one entry per word "
                    f"({chunk.where(0)}): give it a list, or a "
                    "tokenizer that splits words first, as in ('whitespace', Subwords(...))"
                )
        depth = field.values.depth - field.has_subwords
        word_axes[name] = depth if field.word_axes is None else min(max(field.word_axes, 1), depth)
    for (name, field), root in zip(uncut.items(), roots, strict=True):
        if field.absent is not None:
            mates = [own for own in uncut if own != name and state.leaders[own][-1] == root]
            mates.sort(key=lambda own: -word_axes[own])
            _fill_absent(field, [(uncut[own], word_axes[own]) for own in mates])
    aligned: dict[tuple[int, str], list[str]] = {}
    for axis in range(max(word_axes.values(), default=0)):
        for name in (name for name in uncut if axis < word_axes[name]):
            chain = state.leaders[name]
            ends = (at for at, own in enumerate(chain) if word_axes[own] <= axis)
            names = aligned.setdefault((axis, chain[next(ends, 0) - 1]), [])
            names.append(name)
            offsets = uncut[name].values.offsets
            found, wanted = offsets[axis], uncut[names[0]].values.offsets[axis]
            if found is not wanted and (differs := found != wanted).any():
                at = int(differs.argmax()) - 1
                raise ValueError(
                    f"field '{name}' of {where_value(offsets[:axis], chunk.where)(at)} has "
                    f"{np.diff(found)[at]} entries on axis {axis + 1}, but '{names[0]}' has "
                    f"{np.diff(wanted)[at]}: aligned fields need one entry per word, so mend the "
                    "sample or the tokenizer"
                )
    return aligned


def _fill_absent(field: UncutField, mates: list[tuple[UncutField, int]]) -> None:
    """Give the samples that lack ``field`` a missing target for each word of one of its ``mates``.

    Those are the fields aligned with it, each with its number of axes down to the words.
    """
    for mate, axes in mates:
        if field.absent is None or not field.absent.any():
            return
        known = field.absent if mate.absent is None else field.absent & ~mate.absent
        own, size = field.values, len(field.values)
        offsets = mate.values.offsets[: min(axes, own.depth)]
        entries = int(offsets[-1][-1])
        if len(offsets) < own.depth:  # each word has a list, of a length that is not known
            offsets, entries = (*offsets, np.zeros(entries + 1, np.int64)), 0
        blank = Ragged(np.full(entries, MISSING, own.dtype), offsets).deepened(own.depth)
        field.values = Ragged.concat([own, blank]).take(np.arange(size) + size * known)
        field.absent = field.absent & ~known


def cut_words(fields: Mapping[str, UncutField], axis: int) -> bool:
    """Cut aligned ``fields`` at the same word of an axis. Returns whether any has a cap there."""
    capped = {
        name: (field, cap)
        for name, field in fields.items()
        if field.overflow in TRUNCATING and field.caps and (cap := field.caps[axis]) is not None
    }
    if not capped:
        return False
    if len(overflows := {field.overflow for field, _ in capped.values()}) > 1:
        raise ValueError(
            f"the aligned fields {list(capped)} are cut from opposite ends: give them one overflow"
        )
    words = np.min([_words_that_fit(field, axis, cap) for field, cap in capped.values()], axis=0)
    for field in fields.values():
        field.values = truncate(field.values, axis, words, min(overflows))
    return True


def _words_that_fit(field: UncutField, axis: int, cap: int) -> Array:
    """How many words of each list have room in ``cap`` ids. A word too long is cut later."""
    words, *below = field.values.offsets[axis:]
    counts = np.diff(words)
    if not field.has_subwords or len(below) > 1:
        return np.minimum(counts, cap)
    [ids] = below
    if field.overflow == "truncate_left":
        reach = ids[words[1:]].repeat(counts) - ids[:-1]
    else:
        reach = ids[1:] - ids[words[:-1]].repeat(counts)
    return np.maximum(run_sum(reach <= cap, words), np.minimum(counts, 1))
