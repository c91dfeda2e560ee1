"""Running a function on every batch, for one result per sample."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from text2array_jax._src.data.row_part import with_places
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.loading.moving import on_device
from text2array_jax._src.loading.unpacking import Unpacker
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.unpadding import Result, per_row, places


def collect(feed: Feed, fn: Callable[[Arrays], Any], like: str | None, unpack: bool) -> list[Any]:
    """See :meth:`DataLoader.collect`."""
    if feed.partial:
        raise ValueError(
            "collect needs every sample, but this loader holds one host's shard: make one "
            "without shard, on this host's devices"
        )
    unpacker = Unpacker(feed, like) if unpack else None
    placed = like is not None and _needs_places(feed, like, unpacker)
    results: list[Any] = [None] * feed.plan.size
    on_host: collections.deque[Arrays] = collections.deque()

    def batches() -> Iterator[tuple[Arrays, int]]:
        for batch, rows in feed.batches(feed.plan.epoch(None, 0, drop_last=False)):
            on_host.append(batch.copy())
            yield batch, rows

    with contextlib.closing(on_device(batches(), feed)) as ready:
        for batch in ready:
            host = on_host.popleft()
            rows = dict(per_row(fn(batch), host, like))
            if placed:  # as one more leaf, places are cut and joined like the results
                for index, (_, of_row) in per_row(places(host, str(like)), host, like):
                    rows[index][1].extend(of_row)
            for index, result in rows.items():
                results[index] = result
    if unpacker:
        results = unpacker.per_sample(results)
    if placed:
        results = [result and _with_their_places(result, unpack) for result in results]
    return [None if result is None else jax.tree.unflatten(*result) for result in results]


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
