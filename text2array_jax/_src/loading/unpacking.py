"""From a result for each packed row or window to one for each sample that they were made of."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from text2array_jax._src.core.nested import is_nested
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import UNSHARED
from text2array_jax._src.data.table import (
    VARIES,
    WINDOW_FIELDS,
    WINDOW_MARGIN,
    FieldTable,
)
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.padding.gather import kept_spans
from text2array_jax._src.padding.unpadding import Result


class _Part(NamedTuple):
    """The result for the entries of a sample from ``start`` on."""

    sample: int
    start: int
    result: Result


#: Makes one leaf of a sample's result, given the sample and the start and leaf of each part.
_Join: TypeAlias = Callable[[int, list[int], Sequence[Any]], Any]


@final
class Unpacker:
    """Undoes ``pack`` and then ``windows``. It refuses other data before any batch is run."""

    def __init__(self, feed: Feed, like: str | None) -> None:
        self.feed, self.table, self.like = feed, feed.table, like
        #: The axis that results follow.
        self.axis = feed.table[like].axis if like is not None and like in feed.table else UNSHARED
        #: A packed axis, if there is one; and how many samples were cut into windows, if any.
        axes = (self.axis, *(field.axis for field in feed.table.values()))
        self.packed = next((axis for axis in axes if axis.packed_from is not None), None)
        self.windowed = _windowed_samples(feed.table, is_packed=self.packed is not None)
        if like is not None and like in feed.table:
            _refuse_windows_of_subwords(like, feed.table)

    @property
    def joins_entries(self) -> bool:
        """Whether a sample's result has one entry for each of its own."""
        return bool(self.axis.window_margins) if self.windowed else self.axis.segments is not None

    def per_sample(self, rows: list[Result]) -> list[Result | None]:
        """A result for each sample, given one for each row."""
        every = np.arange(len(rows))
        kept = kept_spans(self.feed.fields, self.feed.pads, every).get(self.like)
        skipped = np.zeros_like(every) if kept is None else kept[0]
        parts = list(map(_Part, range(len(rows)), skipped.tolist(), rows))
        samples = self.windowed or (self.packed.packed_samples if self.packed else 0)
        if parts and self.packed:
            is_spread = self.axis.segments is not None and not self.axis.repeats
            segments = [segment for row in parts for segment in self._segments(row)]
            parts = _joined(segments, _join_entries if is_spread else _only_part)
        if parts and self.windowed:
            parts = _joined(self._windows(parts), _join_entries if self.joins_entries else _stacked)
        results = {part.sample: part.result for part in parts}
        return list(map(results.get, range(samples)))

    def _segments(self, row: _Part) -> Iterator[_Part]:
        """The part of a row's result that belongs to each of its segments."""
        (structure, leaves), at = row.result, np.array([row.sample])
        origins = self._origins(at).tolist()
        for leaf in leaves:
            if not self._has_segments(leaf, len(origins)):
                raise ValueError(
                    f"unpack=True needs a result for each of the {len(origins)} samples of row "
                    f"{row.sample}: name the field that results follow as like, or use "
                    "segment_pool with a size that is not the row's length"
                )
        if self.axis.segments is None:
            for number, (sample, start) in enumerate(origins):
                yield _Part(sample, start, (structure, [leaf[number] for leaf in leaves]))
            return
        numbers = self.axis.segments.take(at).values
        bounds = np.searchsorted(numbers, np.arange(len(origins) + 1), "right") - row.start
        for (sample, start), span in zip(origins, itertools.pairwise(bounds.tolist()), strict=True):
            entries = [leaf[max(span[0], 0) : max(span[1], 0)] for leaf in leaves]
            yield _Part(sample, start - min(span[0], 0), (structure, entries))

    def _origins(self, rows: Array) -> Array:
        """For each segment of ``rows``: its sample, and where in that it starts."""
        packed_from: Any = self.packed and self.packed.packed_from
        return np.reshape(packed_from.take(rows).values, (-1, 2))

    def _has_segments(self, leaf: Any, count: int) -> bool:
        if not isinstance(leaf, list | np.ndarray):
            return False
        if self.axis.segments is not None:
            return True
        packed = [field for field in self.table.values() if field.axis.segments is not None]
        row_lengths = {size for f in packed for size in (f.axis.length, f.info.joined_length)}
        return len(leaf) >= count and (self.like is not None or len(leaf) not in row_lengths)

    def _windows(self, windows: list[_Part]) -> Iterator[_Part]:
        """Each window's result, less that for the special ids around it, as a part of a sample."""
        rows = np.arange(self.table.size)
        numbers = self._origins(rows)[:, 0] if self.packed else rows
        before, after = self.axis.window_margins or (0, 0)
        names = (*WINDOW_FIELDS, WINDOW_MARGIN) if before == VARIES else WINDOW_FIELDS
        columns = [self.table[name].values.take(rows).values.tolist() for name in names]
        if before != VARIES:
            columns.append([before] * len(numbers))
        places = dict(zip(numbers.tolist(), zip(*columns, strict=True), strict=True))
        for window, first, (structure, leaves) in windows:
            sample, start, before = places[window]
            if before or after:
                inner = slice(max(before - first, 0), -after or None)
                leaves = [leaf[inner] if is_nested(leaf) else leaf for leaf in leaves]
            start += max(first - before, 0) * self.joins_entries
            yield _Part(sample, start, (structure, leaves))


def _windowed_samples(table: FieldTable[Any], is_packed: bool) -> int:
    """How many samples were cut into windows. Refuses rows that do not know their samples."""
    counts = [field.info.windowed_samples for field in table.values()]
    windowed, has_segments = max(counts, default=0), any(f.axis.segments for f in table.values())
    if table.size and (min(counts) < 0 or not (is_packed if has_segments else windowed)):
        raise ValueError(
            "unpack=True needs a Dataset from pack or windows, which forgets its samples when "
            "it is mixed, joined or made from dicts, or was saved without them: make it again; "
            "if each row is a sample already, leave unpack out"
        )
    varies = any(VARIES in field.axis.window_margins for field in table.values())
    needed = (*WINDOW_FIELDS, WINDOW_MARGIN) if varies else WINDOW_FIELDS
    if windowed and not all(name in table for name in needed):
        raise ValueError(f"unpack=True needs the fields {needed}: select them too")
    return windowed


def _refuse_windows_of_subwords(like: str, table: FieldTable[Any]) -> None:
    field = table[like]
    starts = (ids.word_starts for ids in table.values() if field.shares(ids))
    if not field.axis.window_margins and any(it and it.axis.window_margins for it in starts):
        raise ValueError(
            f"the windows of '{like}' are joined word by word: give one result for each "
            "word, as batch.pool does, and name a field aligned with it as like; a Label "
            "with missing=[None] is there even if the samples have no labels"
        )


def _joined(parts: Iterable[_Part], join: _Join) -> list[_Part]:
    """One part for each sample that has any."""
    by_sample: dict[int, list[_Part]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: part.start):
        by_sample[part.sample].append(part)
    joined = []
    for sample, found in by_sample.items():
        starts = [part.start for part in found]
        if len(set(starts)) < len(starts) and join is not _only_part:
            raise ValueError(
                f"several rows hold the same part of sample {sample}, so they cannot be "
                "joined: collect from each row once"
            )
        by_leaf = zip(*(part.result[1] for part in found), strict=True)
        leaves = [join(sample, starts, of_leaf) for of_leaf in by_leaf]
        joined.append(_Part(sample, starts[0], (found[0].result[0], leaves)))
    return joined


def _only_part(sample: int, starts: list[int], parts: Sequence[Any]) -> Any:
    if len(parts) > 1:
        raise ValueError(
            f"sample {sample} was split over {len(parts)} rows, or several rows hold the same "
            'part of it, so it has as many results: pack with overflow="truncate", or name the '
            "field that results follow as like"
        )
    return parts[0]


def _stacked(sample: int, starts: list[int], parts: Sequence[Any]) -> Any:
    """The result of each window: in one array, if they are arrays of one shape."""
    are_arrays = isinstance(parts[0], np.ndarray | np.generic)
    return np.stack(parts) if are_arrays and len(set(map(np.shape, parts))) == 1 else list(parts)


def _join_entries(sample: int, starts: list[int], parts: Sequence[Any]) -> Any:
    if not np.iterable(parts[0]):  # one value for each window, beside results for each entry
        return _stacked(sample, starts, parts)
    return parts[0] if len(parts) == 1 else _most_central(sample, starts, parts)


def _most_central(sample: int, starts: list[int], parts: Sequence[Any]) -> Any:
    """``parts`` as one sequence. Of those that overlap, each entry is from the most central."""
    sizes = list(map(len, parts))
    margin = np.full(max(map(int.__add__, starts, sizes)) - starts[0], -1)
    chosen, before = np.zeros_like(margin), 0
    for start, size in zip(starts, sizes, strict=True):
        inside = np.arange(size)
        depth, at = np.minimum(inside, inside[::-1]), start - starts[0] + inside
        better = depth > margin[at]
        margin[at[better]], chosen[at[better]] = depth[better], before + inside[better]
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
