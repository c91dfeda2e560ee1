"""Where the windows of a long sample lie, for ``overflow="window"``."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import TRUNCATING
from text2array_jax._src.fields.stages import UncutField


class Windows(NamedTuple):
    """For each window: its sample, its first word, and how many words it has."""

    samples: Array
    starts: Array
    sizes: Array


def find_windows(aligned: Mapping[str, UncutField], samples: Array) -> Windows:
    """Windows of whole words that fit each of the ``aligned`` fields which asks for them.

    Each of ``samples`` has at least one, and no word is left out.
    """
    for name, field in aligned.items():
        if field.overflow in TRUNCATING and field.caps and field.caps[0] is not None:
            raise ValueError(
                f"field '{name}' would truncate the windows of a field that it is aligned with: "
                'give it overflow="window" too, or no max_len for its words'
            )
    asking = [field for field in aligned.values() if field.overflow == "window"]
    words = asking[0].values.offsets[0].astype(np.int64)
    stride = min(field.stride or int(words[-1]) + 1 for field in asking)
    overlap, starts = max(field.overlap for field in asking), words[samples]
    rounds: list[list[Array]] = []  # the first windows of all samples, then the second, and so on
    while not rounds or len(samples):
        last = words[samples + 1]
        ends = np.min([last, *(_window_ends(field, samples, starts) for field in asking)], axis=0)
        rounds.append([samples, starts - words[samples], ends - starts])
        starts = np.clip(ends - overlap, starts + 1, starts + stride)
        samples, starts = samples[ends < last], starts[ends < last]
    found: Array = np.concatenate(rounds, axis=1)
    return Windows(*found[:, np.argsort(found[0], kind="stable")])


def _window_ends(field: UncutField, samples: Array, starts: Array) -> Array:
    """The first word after each of ``starts`` that has no room. A word too long is cut later."""
    cap, (_, *below) = field.caps[0] or 0, field.values.offsets
    if not field.has_subwords or len(below) > 1:
        return starts + cap if field.margins is None else starts + cap - field.margins[samples]
    [ids] = below
    ends: Array = np.searchsorted(ids, ids[starts] + np.int64(cap), "right") - 1
    return ends.clip(starts + 1)
