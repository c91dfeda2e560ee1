"""Running a function on every batch, for one result per sample."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, final

import jax
import numpy as np

from text2array_jax._src.core.checks import check_bools, suggest
from text2array_jax._src.data.row_part import with_places
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.loading.moving import on_device
from text2array_jax._src.loading.unpacking import Unpacker
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.unpadding import Result, per_row, places

#: The field that all outputs follow, or that of each output in a dict.
Like: TypeAlias = str | Mapping[Any, str | None] | None


def collect(feed: Feed, fn: Callable[[Arrays], Any], like: Like, unpack: bool) -> list[Any]:
    """See :meth:`DataLoader.collect`."""
    check_bools(unpack=unpack)
    if feed.hosts.are_several:
        raise ValueError(
            "collect needs every sample, but this loader holds one host's shard: make one "
            "without shard, on this host's devices"
        )
    fields = [*like.values(), None] if isinstance(like, Mapping) else [like]
    collectors = {field: _Collector(feed, field, unpack) for field in fields}
    on_host: collections.deque[Arrays] = collections.deque()

    def batches() -> Iterator[tuple[Arrays, int]]:
        for batch, rows in feed.batches(feed.plan.epoch(None, 0, drop_last=False)):
            on_host.append(batch.copy())
            yield batch, rows

    with contextlib.closing(on_device(batches(), feed)) as ready:
        for batch in ready:
            host, outputs = on_host.popleft(), fn(batch)
            for field, collector in collectors.items():
                collector.add(_following(field, outputs, like), host)
    results = [collector.results() for collector in collectors.values()]
    if not isinstance(like, Mapping):
        return results[0]
    by_sample = zip(*results, strict=True)
    return [None if None in parts else dict(collections.ChainMap(*parts)) for parts in by_sample]


def _following(field: str | None, outputs: Any, like: Like) -> Any:
    """Those of ``outputs`` that follow ``field``."""
    if not isinstance(like, Mapping):
        return outputs
    if not isinstance(outputs, Mapping):
        raise TypeError(f"like names outputs, so return a dict (got {type(outputs).__name__})")
    if unknown := [key for key in like if key not in outputs]:
        raise KeyError(
            f"like names {unknown[0]!r}, which is no output: {suggest(unknown[0], outputs)}"
        )
    return {key: value for key, value in outputs.items() if like.get(key) == field}


@final
class _Collector:
    """The results that follow the field ``like``, row by row."""

    def __init__(self, feed: Feed, like: str | None, unpack: bool) -> None:
        self._like, self._unpacker = like, Unpacker(feed, like) if unpack else None
        self._is_placed = like is not None and _needs_places(feed, like, self._unpacker)
        self._rows: list[Any] = [None] * feed.plan.size

    def add(self, outputs: Any, batch: Arrays) -> None:
        """Keep each row of the ``outputs`` for a ``batch`` on the host."""
        for index, result in per_row(outputs, batch, self._like):
            self._rows[index] = result
        if self._is_placed:  # as one more leaf, places are cut and joined like the results
            for index, (_, leaves) in per_row(places(batch, str(self._like)), batch, self._like):
                self._rows[index][1].extend(leaves)

    def results(self) -> list[Any]:
        """The result for each row or, if they are unpacked, for each sample."""
        found = self._unpacker.per_sample(self._rows) if self._unpacker else self._rows
        if self._is_placed:
            found = [it and _with_their_places(it, self._unpacker is not None) for it in found]
        return [None if result is None else jax.tree.unflatten(*result) for result in found]


def _needs_places(feed: Feed, name: str, unpacker: Unpacker | None) -> bool:
    """Whether a result could be a position among the entries of ``name`` that is not from 0."""
    table = feed.table
    if name not in table or table[name].values.depth != 1:
        return False
    if unpacker:
        return unpacker.joins_entries
    heads = (field for other, field in table.items() if field.points_into == other)
    return feed.pads[name].side == "left" or any(map(table[name].shares, heads))


def _with_their_places(result: Result, whole_sample: bool) -> Result:
    """``result``, whose last leaf is the places of the others."""
    structure, (*leaves, entries) = result
    if whole_sample:  # its parts each counted from 0
        entries[:, 1] = np.arange(len(entries))
    return structure, [with_places(leaf, entries) for leaf in leaves]
