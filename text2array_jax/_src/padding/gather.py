"""Reading the rows that a batch shows, within the caps of their Pads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from text2array_jax._src.core.pad import Limits
from text2array_jax._src.core.ragged import Column, Ragged, Span
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.core.truncation import TRUNCATING, kept_span
from text2array_jax._src.data.cutting import Cut, overlap, words_inside
from text2array_jax._src.data.table import AllFields, FieldData, Hidden
from text2array_jax._src.padding.resolve import Pads

Gathered = dict[Any, FieldData[Ragged]]


def gather(fields: AllFields[Column], pads: Pads, rows: Array, where: Where) -> Gathered:
    """What a batch shows of ``rows``. No more of a row is read than its first axis keeps."""
    capped = {name: pad for name, pad in pads.items() if pad.overflows}
    gathered = Cut(rows, kept_spans(fields, pads, rows) if capped else {}).apply(fields)
    for name, pad in capped.items():
        starts = fields.get(Hidden(name))
        if starts and starts.is_nested_word_starts and pad.limits[-1].overflow in TRUNCATING:
            gathered |= _cut_nested_words(gathered, pads, Hidden(name))
    for name, pad in capped.items():
        gathered[name] = gathered[name].map(pad.truncate)
        if "error" in pad.overflows:
            pad.check_caps(name, gathered[name].values, where)
    return gathered


def kept_spans(fields: AllFields[Column], pads: Pads, rows: Array) -> dict[Any, Span]:
    """What a batch keeps of ``rows``, for each field whose first axis it may cut."""
    limits = {name: pad.limits[0] for name, pad in pads.items() if pad.limits}
    return _within(fields, limits, rows, lambda name: pads[name].leader)


def _within(
    fields: AllFields[Column], limits: dict[Any, Limits], rows: Array, leader: Callable[[Any], Any]
) -> dict[Any, Span]:
    """What ``limits`` keep of the first axis of ``rows``. A word goes when its first id does."""
    spans = {
        name: kept_span(fields[name].values.lengths(rows), cap, overflow)
        for name, (cap, _, _, overflow) in limits.items()
        if cap and overflow in TRUNCATING
    }
    for name, ids in list(spans.items()):
        if followers := word_followers(fields, name, leader):
            words = words_inside(fields[Hidden(name)].values, rows, ids, str(limits[name].overflow))
            for other in followers:
                spans[other] = overlap(spans[other], words) if other in spans else words
    return spans


def word_followers(fields: AllFields[Column], name: Any, leader: Callable[[Any], Any]) -> list[Any]:
    """The fields that lose a word when ``name`` loses its first id, its word starts among them."""
    starts = fields.get(Hidden(name))
    if starts is None or starts.is_nested_word_starts:
        return []
    return [other for other in fields if other != name and leader(other) == leader(Hidden(name))]


def _cut_nested_words(fields: Gathered, pads: Pads, starts: Hidden) -> Gathered:
    """The ids of each sentence within their cap, with their ``starts`` and the fields on those."""
    depth = fields[starts].values.depth
    *outer, words = fields[starts].values.offsets
    names = [
        name
        for name, pad in pads.items()
        if pad.field.shares(pads[starts].field, depth)
        and np.array_equal(fields[name].values.offsets[depth - 1], words)
    ]

    def as_samples(column: Ragged) -> Ragged:
        return Ragged(column.values, column.offsets[depth - 1 :])

    def as_nested(column: Ragged) -> Ragged:
        return Ragged(column.values, (*outer, *column.offsets))

    lists = {n: fields[n].map(as_samples).replace(axes=()) for n in (starts.of, *names)}
    rows, limits = np.arange(len(words) - 1), {starts.of: pads[starts.of].limits[-1]}
    cut = Cut(rows, _within(lists, limits, rows, names.__contains__)).apply(lists)
    return {n: f.map(as_nested).replace(axes=fields[n].axes) for n, f in cut.items()}
