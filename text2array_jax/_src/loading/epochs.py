"""A loader's run through data that is planned whole, an epoch at a time."""

import contextlib
import json
import weakref
from collections.abc import Generator, Iterator
from typing import Any, final

from text2array_jax._src.loading.moving import compiles_transfer, on_device
from text2array_jax._src.loading.run import Run
from text2array_jax._src.loading.schedule import Schedule
from text2array_jax._src.loading.state import Loop, Position
from text2array_jax._src.loading.steps import checked_schedule, take_steps
from text2array_jax._src.loading.supply import Supply
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.shapes import Shapes


@final
class EpochRun(Run):
    """The epochs of a supply, and the position that loops and ``steps`` share."""

    def __init__(self, supply: Supply) -> None:
        self.data, self._supply, self._position = supply.data, supply, Position()

    def describe(self) -> str:
        return f"{self._supply.describe()}, epoch {self.epoch()}"

    def epoch(self) -> int:
        return self._position.place.epoch

    def schedule(self, purpose: str = "") -> Schedule:
        return self._supply.schedule(self.epoch())

    def loop(self, epoch: int | None) -> Iterator[Arrays]:
        epoch = self.epoch() if epoch is None else epoch
        schedule = self._supply.schedule(epoch)
        loop = self._position.start(epoch)
        steps = schedule.steps(epoch).at(slice(loop.place.step, None))
        ready = on_device(schedule.feed.batches(steps), schedule.feed)
        iterator = self._hand_out(ready, loop, schedule.length)
        weakref.finalize(iterator, self._position.abandon, loop)
        return iterator

    def _hand_out(
        self, batches: Generator[Arrays, None, None], loop: Loop, length: int
    ) -> Iterator[Arrays]:
        with contextlib.closing(batches):
            for batch in batches:
                self._position.advance(loop, length)
                if loop.place.epoch > loop.epoch:
                    batches.close()
                yield batch
        self._position.finish(loop)

    def steps(self, count: int | None, stack: int | None) -> Iterator[Arrays]:
        if count != 0:
            checked_schedule(self._supply, self.epoch(), stack)  # to fail here, not in the loop
        return take_steps(self._supply, self._position, count, stack)

    def peek(self) -> Arrays:
        schedule = self.schedule()
        if not schedule.length:
            raise ValueError("the loader has no batches: give it more samples, or no drop_last")
        step = self._position.first_step(self.epoch())
        steps = schedule.steps(self.epoch()).at(slice(step, step + 1))
        return schedule.feed.placement.put(*next(schedule.feed.batches(steps)))

    def shapes(self) -> Shapes:
        feed, sizes = self.schedule().feed, self.schedule().sizes(self.epoch(), short=False)
        planned = [feed.shape(rows, box) for rows, box in sizes]
        distinct = {tuple(shape.values()): shape for shape in planned}.values()
        shapes = Shapes(distinct, feed.leaders)
        shapes.with_repeats = planned  # boxes may differ in their word starts alone
        return shapes

    def blanks(self) -> list[Arrays]:
        feed, planned = self.schedule().feed, self.schedule().sizes(self.epoch(), short=True)
        if compiles_transfer(feed):
            for _ in on_device(((feed.blank(rows, box), rows) for rows, box in planned), feed):
                pass
        sizes = {tuple(feed.shape(*size).values()): size for size in planned}
        return [feed.blank(rows, box) for rows, box in sizes.values()]

    def state(self) -> dict[str, Any]:
        epoch, step = self._position.place
        identity = json.loads(json.dumps(self._supply.identity(epoch)))
        return {"epoch": epoch, "step": step, **identity}

    def restore(self, state: Any) -> None:
        self._position.restore(self._supply.resume(state))
