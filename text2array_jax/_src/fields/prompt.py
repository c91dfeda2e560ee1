"""Joining a prompt and its answer in one sequence."""

import numpy as np

from text2array_jax._src.core.ragged import Ragged, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.answer_mask import keep_answer_mask
from text2array_jax._src.fields.base import UncutField


def take_end_spaces(
    strings: list[str], are_words: bool, sep: str, samples: int
) -> tuple[list[str], list[str]]:
    """The strings of a prompt; and the white space that ends each sample, with ``sep`` after it.

    Byte-level BPE keeps a space in the next word's token, so that must go to the next part.
    """
    if are_words or sep.strip():
        return strings, [sep.removeprefix(sep.rstrip())] * samples
    kept = list(map(str.rstrip, strings))
    return kept, [text[len(own) :] + sep for text, own in zip(strings, kept, strict=True)]


def after_spaces(spaces: list[str], strings: list[str], offsets: tuple[Array, ...]) -> list[str]:
    """``strings``, with one of ``spaces`` before the first of each sample."""
    strings, bounds = strings.copy(), Ragged(np.empty(len(strings)), offsets).bounds().tolist()
    for space, first, end in zip(spaces, bounds, bounds[1:], strict=False):
        if first < end:
            strings[first] = space + strings[first]
    return strings


def mark_answers(uncut: UncutField, field: FieldData[Ragged], before: int, after: int) -> None:
    """Keep the mask of the answers that end ``field``, and remark on those that were cut off."""
    ids, memo, body = field.values, uncut.memo, field.values.lengths() - before - after
    cut_off = 0 if field.cut is None or uncut.overflow == "truncate_left" else field.cut.values
    left = np.clip(memo["answers"] - cut_off, 0, body)
    first, count = before + body - left, left + after * (cut_off == 0)
    mask = Ragged(np.zeros(len(ids.values), bool), ids.offsets)
    mask.values[ranges(ids.offsets[0][:-1] + first, count)] = True
    gone = (left == 0) & ((memo["answers"] > 0) | (cut_off > 0))
    keep_answer_mask(uncut, field.info, mask, gone)
