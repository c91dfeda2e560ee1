"""From a result for each packed row or window to one for each sample that they were made of."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from text2array_jax._src.core.nested import is_nested
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import kept_span
from text2array_jax._src.data.table import WINDOW_FIELDS, FieldData, FieldTable
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.padding.resolve import FREE
from text2array_jax._src.padding.unpadding import Result


class _Part(NamedTuple):
    """The result for the entries of a sample from ``start`` on."""

    sample: int
    start: int
    result: Result


@final
class Unpacker:
    """Undoes ``pack``, ``windows`` or both. It refuses other data before any batch is run."""

    def __init__(self, feed: Feed, like: str | None) -> None:
        self.table: FieldTable[Any] = feed.table
        fields = self.table.values()
        #: A packed field, if there is one; and how many samples were cut into windows, if any.
        self.packed = next((own for own in fields if own.packed_from is not None), None)
        self.windowed = max((own.info.windowed_samples for own in fields), default=0)
        is_packed = any(own.segments is not None for own in fields)
        if self.table.size and (self.packed is None if is_packed else not self.windowed):
            raise ValueError(
                "unpack=True needs a Dataset from pack or windows, which forgets its samples when "
                "it is mixed, joined or made from dicts, or was saved by release 0.1: make it again"
            )
        if self.windowed and not all(name in self.table for name in WINDOW_FIELDS):
            raise ValueError(f"unpack=True needs the fields {WINDOW_FIELDS}: select them too")
        #: The field whose entries results follow, and its first axis. With None, there is one
        #: result for each part.
        self.along: FieldData[Any] | None = None
        self.axis = FREE
        if like is not None and like in self.table:
            field = self.table[like]
            info, words = field.info, field.info.word_starts
            if words and words.window_margins and not info.window_margins:
                raise ValueError(
                    f"the windows of '{like}' are joined word by word: give one result for each "
                    "word, as batch.pool does, and name a field aligned with it as like; a Label "
                    "with missing=[None] is there even if the samples have no labels"
                )
            is_cut = field.is_sequence and (info.length or info.window_margins)
            if field.segments if is_packed else is_cut:
                self.along, self.axis = field, feed.pads[like].axes[0]
        #: The widths of the packed arrays, which a result for each segment must not have.
        self.ambiguous: set[int | None] = set()
        for field in fields if like is None else ():
            if field.segments is not None:
                self.ambiguous |= {field.info.length, field.info.joined_length}

    def per_sample(self, rows: list[Result]) -> list[Result | None]:
        """A result for each sample, given one for each row."""
        samples = self.windowed or (self.packed.info.packed_samples if self.packed else 0)
        if not rows:
            return [None] * samples
        every = np.arange(len(rows))
        if self.packed is None:
            parts = list(map(_Part, range(len(rows)), self._first_kept(every).tolist(), rows))
        else:
            parts = self._segments(rows, every, self.packed.packed_from)
        if self.windowed:  # each part is a window, or a part of one
            sources, starts = (self.table[n].values.take(every).values for n in WINDOW_FIELDS)
            places = zip(
                map(self._without_margins, parts), sources.tolist(), starts.tolist(), strict=True
            )
            parts = [_Part(source, start + own.start, own.result) for own, source, start in places]
        return self._joined(parts, samples)

    def _without_margins(self, window: _Part) -> _Part:
        """The result for a window, less that for the special ids around it."""
        if self.along is None or not any(margins := self.along.info.window_margins):
            return window
        (structure, leaves), (before, after) = window.result, margins
        inner = [own[before : len(own) - after] if is_nested(own) else own for own in leaves]
        return window._replace(result=(structure, inner))

    def _first_kept(self, rows: Array) -> Array:
        """How many entries the loader's ``Pad`` cuts from the start of each row."""
        if self.along is None or not self.axis.cap:
            return np.zeros_like(rows)
        return kept_span(self.along.values.lengths(rows), self.axis.cap, str(self.axis.overflow))[0]

    def _segments(self, rows: list[Result], every: Array, packed_from: Any) -> list[_Part]:
        """The part of each result that belongs to each segment of its row."""
        origins, skipped = packed_from.take(every).tolist(), self._first_kept(every)
        parts = []
        for row, ((structure, leaves), origin) in enumerate(zip(rows, origins, strict=True)):
            count = len(origin) // 2
            for leaf in leaves:
                has_entries = isinstance(leaf, list | np.ndarray)
                if not has_entries or (
                    self.along is None and (len(leaf) < count or len(leaf) in self.ambiguous)
                ):
                    raise ValueError(
                        f"unpack=True needs a result for each of the {count} samples of row {row}: "
                        "name the field that results follow as like, or use segment_pool with a "
                        "size that is not the row's length"
                    )
            if self.along is not None and self.along.segments:
                numbers = self.along.segments.take(every[row : row + 1]).values
                bounds = np.searchsorted(numbers, np.arange(count + 1), "right") - skipped[row]
            for at, (sample, start) in enumerate(np.reshape(origin, (-1, 2)).tolist()):
                if self.along is None:
                    own = [leaf[at] for leaf in leaves]
                else:
                    begin, end = bounds[at : at + 2].tolist()
                    own = [leaf[max(begin, 0) : max(end, 0)] for leaf in leaves]
                    start -= min(begin, 0)
                parts.append(_Part(sample, start, (structure, own)))
        return parts

    def _joined(self, parts: Iterable[_Part], samples: int) -> list[Result | None]:
        by_sample: dict[int, list[_Part]] = defaultdict(list)
        for part in sorted(parts, key=lambda part: part.start):
            by_sample[part.sample].append(part)
        results: list[Result | None] = [None] * samples
        for sample, own in by_sample.items():
            if len({part.start for part in own}) < len(own):
                raise ValueError(
                    f"several rows hold the same part of sample {sample}, so they cannot be "
                    "joined: collect from each row once"
                )
            starts = [part.start for part in own]
            by_leaf = zip(*(part.result[1] for part in own), strict=True)
            results[sample] = own[0].result[0], [self._join(sample, starts, x) for x in by_leaf]
        return results

    def _join(self, sample: int, starts: list[int], parts: Sequence[Any]) -> Any:
        """One leaf of a sample's result."""
        if self.along is not None and np.iterable(parts[0]):
            return parts[0] if len(parts) == 1 else _most_central(sample, starts, parts)
        if self.windowed:
            return np.stack(parts) if isinstance(parts[0], np.ndarray | np.generic) else list(parts)
        if len(parts) > 1:
            raise ValueError(
                f"sample {sample} was split over {len(parts)} rows, so it has as many results: "
                'pack with overflow="truncate", or name the field that results follow as like'
            )
        return parts[0]


def _most_central(sample: int, starts: list[int], parts: Sequence[Any]) -> Any:
    """``parts`` as one sequence. Of those that overlap, each entry is from the most central."""
    sizes = list(map(len, parts))
    margin = np.full(max(map(int.__add__, starts, sizes)) - starts[0], -1)
    chosen, before = np.zeros_like(margin), 0
    for start, size in zip(starts, sizes, strict=True):
        inside = np.arange(size)
        own, at = np.minimum(inside, inside[::-1]), start - starts[0] + inside
        better = own > margin[at]
        margin[at[better]], chosen[at[better]] = own[better], before + inside[better]
        before += size
    if (margin < 0).any():
        raise ValueError(
            f"no row holds entry {starts[0] + margin.argmin()} of sample {sample}, so its parts "
            "cannot be joined: collect from all rows, with no Pad that cuts them"
        )
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)[chosen]
    entries = list(itertools.chain(*parts))
    return [entries[at] for at in chosen.tolist()]
