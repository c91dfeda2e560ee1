"""A loader's batches on their way to the device, several in each transfer."""

import contextlib
import itertools
from collections.abc import Generator, Iterator

import jax

from text2array_jax._src.kernels.modes import enable_x64
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.loading.grouping import in_groups
from text2array_jax._src.loading.prefetch import prefetched
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.device import Parcel, Placement

#: A transfer takes batches until it has this many, or this many bytes.
_BATCHES, _BYTES = 64, 1 << 24
#: An epoch needs this many batches for each of its shapes to be worth compiling their transfer.
_REPEATS = 16


def compiles_transfer(feed: Feed) -> bool:
    """Whether the batches of ``feed`` go to one device, in shapes that are few and recur."""
    plan = feed.plan
    if plan.boxes is None or not feed.placement.is_one_device:
        return False
    return plan.length(feed.options.drop_last) >= _REPEATS * len(plan.boxes)


def on_device(
    batches: Iterator[tuple[Arrays, int]], feed: Feed, stacked: bool = False
) -> Generator[Arrays, None, None]:
    """``batches`` of ``feed``, each given with its rows, where its options want them."""
    placement = Placement(feed.placement.device, stacked)
    return moved(batches, placement, feed.options.prefetch, compiles_transfer(feed))


def moved(
    batches: Iterator[tuple[Arrays, int]], placement: Placement, ahead: int, few_shapes: bool
) -> Generator[Arrays, None, None]:
    """``batches`` at ``placement``, up to ``ahead`` transfers early. Few shapes are compiled."""
    if placement.device is False:
        return (batch for batch, _ in batches)
    parcels, size = itertools.starmap(placement.parcel, batches), _BATCHES if ahead else 1
    groups = in_groups(parcels, _bytes, _BYTES, first=size, most=size)
    few_shapes = few_shapes and placement.is_one_device and not placement.stacked
    default, x64 = jax.config.jax_default_device, jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def transfer() -> list[Arrays] | None:
        with jax.default_device(default), enable_x64(x64):  # the caller's, in any thread
            group = next(groups, None)
            return None if group is None else placement.send(group, few_shapes)

    return _one_by_one(prefetched(iter(transfer, None), ahead))


def _bytes(parcel: Parcel) -> int:
    return sum([leaf.nbytes for leaf in (*parcel.batch.values(), *parcel.batch._extras)])


def _one_by_one(groups: Generator[list[Arrays], None, None]) -> Generator[Arrays, None, None]:
    with contextlib.closing(groups):
        for group in groups:
            group.reverse()
            while group:  # holds on to no batch that was handed out
                yield group.pop()
