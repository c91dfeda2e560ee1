"""From a result for each packed row or window to one for each sample that they were made of."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import kept_span
from text2array_jax._src.data.table import FieldData, FieldTable
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.padding.resolve import FREE

#: The structure of a result, and its leaves: arrays, or nested lists of them.
Result: TypeAlias = tuple[Any, list[Any]]
_WINDOW_FIELDS = ("window_source", "window_start")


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
        self.packed = next((own for own in self.table.values() if own.packed_from), None)
        self.windowed = all(name in self.table for name in _WINDOW_FIELDS)
        if self.packed is None and any(own.segments for own in self.table.values()):
            raise ValueError(
                "these packed rows do not know which samples they hold, as they were made from "
                "dicts or saved by release 0.1: pack the Dataset again"
            )
        if self.packed is None and not self.windowed and self.table.size:
            raise ValueError("unpack=True needs a Dataset from pack or windows: leave it out")
        #: The field whose entries results follow; None if there is one result for each part.
        self.along: FieldData[Any] | None = None
        if like is not None and like in self.table:
            field, axes = self.table[like], feed.pads[like].axes
            was_cut = field.segments if self.packed else field.is_sequence and field.info.length
            self.along, self.axis = (field, axes[0]) if was_cut else (None, FREE)

    def per_sample(self, rows: list[Result]) -> list[Result | None]:
        """A result for each sample, given one for each row."""
        if not rows:
            return []
        every = np.arange(len(rows))
        windows = [self.table[n].values.take(every).values for n in _WINDOW_FIELDS if self.windowed]
        if self.packed is None:
            starts = windows[1] + self._first_kept(every)
            return self._joined(map(_Part, windows[0].tolist(), starts.tolist(), rows), 0)
        parts = self._segments(rows, every, self.packed.packed_from)
        if not windows:
            return self._joined(parts, self.packed.info.packed_samples)
        places = zip(parts, *(own.tolist() for own in windows), strict=True)
        return self._joined((_Part(n, at + own.start, own.result) for own, n, at in places), 0)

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
                if not has_entries or (self.along is None and len(leaf) < count):
                    raise ValueError(
                        f"unpack=True needs a result for each of the {count} samples of row {row}: "
                        "name the field that results follow as like, or pool with segment_pool"
                    )
            if self.along is not None and self.along.segments:
                numbers = self.along.segments.take(every[row : row + 1]).values
                bounds = np.searchsorted(numbers, np.arange(count + 1), "right") - skipped[row]
            for at, (sample, start) in enumerate(zip(origin[::2], origin[1::2], strict=True)):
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
        results: list[Result | None] = [None] * max(samples, max(by_sample, default=-1) + 1)
        for sample, own in by_sample.items():
            if len({part.start for part in own}) < len(own):
                raise ValueError(
                    f"several rows hold the same part of sample {sample}, as after mix: collect "
                    "from each Dataset before mixing"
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
