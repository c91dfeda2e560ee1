"""Going on from a loader's position, across epochs."""

import contextlib
from collections.abc import Generator, Iterator

from text2array_jax._src.loading.moving import on_device
from text2array_jax._src.loading.schedule import Schedule
from text2array_jax._src.loading.stacking import Stacker, check_one_shape
from text2array_jax._src.loading.state import Bookmark, Position
from text2array_jax._src.loading.supply import Supply
from text2array_jax._src.padding.arrays import Arrays


def take_steps(
    supply: Supply, position: Position, count: int | None, stack: int | None
) -> Iterator[Arrays]:
    """``count`` items, each from where ``position`` stands when it is asked for."""
    while count != 0:
        with contextlib.closing(_items_from(position.place, supply, count, stack)) as items:
            for item, place in items:
                count = None if count is None else count - 1
                loop = position.lead(place)
                try:
                    yield item
                finally:
                    position.abandon(loop)
                if position.place != place:  # a state was loaded, or another loop went on
                    break


def checked_schedule(supply: Supply, epoch: int, stack: int | None) -> Schedule:
    """The schedule of ``epoch``, if steps can be taken in it."""
    schedule = supply.schedule(epoch)
    if not schedule.length:
        raise ValueError(f"epoch {epoch} has no batches: give it more samples, or no drop_last")
    if stack is not None:
        check_one_shape(schedule, epoch)
    return schedule


def _items_from(
    start: Bookmark, supply: Supply, count: int | None, stack: int | None
) -> Generator[tuple[Arrays, Bookmark], None, None]:
    """Each item on the device, with the place after it.

    Prefetching stops at the end of each epoch, so that a user's function for the next one runs in
    the user's own thread, and only once that epoch is needed.
    """
    (epoch, step), per_item = start, stack or 1
    max_bytes = supply.schedule(epoch).feed.options.max_bytes
    stacker = None if stack is None else Stacker(stack, max_bytes)
    wanted = None if count is None else count * per_item
    taken = 0  # the batches of earlier epochs
    while taken != wanted:
        schedule = checked_schedule(supply, epoch, stack)
        feed, length = schedule.feed, schedule.length
        end = length if wanted is None else min(length, step + wanted - taken)
        batches = feed.batches(schedule.steps(epoch, keep=True).at(slice(step, end)))
        batches = stacker.stacks(batches, epoch) if stacker else batches
        after = step - taken % per_item  # the first stack may have begun in an earlier epoch
        with contextlib.closing(on_device(batches, feed, stacked=stack is not None)) as ready:
            for item in ready:
                after += per_item
                yield item, Bookmark(epoch, after) if after < length else Bookmark(epoch + 1, 0)
        taken += end - step
        epoch, step = epoch + 1, 0
