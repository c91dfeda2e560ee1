"""A loader's run through a Stream."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, NoReturn, final

import attrs

from text2array_jax._src.loading.moving import moved
from text2array_jax._src.loading.options import Options
from text2array_jax._src.loading.run import Run
from text2array_jax._src.loading.stacking import Stacker
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.shapes import Shapes
from text2array_jax._src.streams.batches import Batcher
from text2array_jax._src.streams.buffers import Reader
from text2array_jax._src.streams.cursors import Place, draws
from text2array_jax._src.streams.state import Records, checked, open_place, to_state


@final
@attrs.define(eq=False, slots=False)
class StreamRun(Run):
    """Reads nothing until it must, so that a state can be loaded first."""

    data: Any
    _readers: Sequence[Reader]
    _weights: Callable[[int], list[float]]
    #: The options of the Stream that a state must agree with.
    _identity: Mapping[str, Any]
    _source_field: str | None
    _options: Options
    _placement: Placement
    _opened: Place | None = attrs.field(default=None, init=False)
    #: The records of a loaded state whose sources this Stream does not have.
    _absent: Records = attrs.field(factory=dict, init=False)

    @property
    def _place(self) -> Place:
        self._opened = self._opened or open_place(self._readers, 0, {})
        return self._opened

    def _move_to(self, place: Place) -> None:
        for old, new in zip((self._opened or place).cursors, place.cursors, strict=True):
            if old.buffer is not new.buffer:
                old.buffer.leave()
        self._opened = place

    @functools.cached_property
    def _batcher(self) -> Batcher:
        first = [cursor.buffer for cursor in self._place.cursors]
        return Batcher(first, self._source_field, self._options, self._placement)

    def describe(self) -> str:
        return f"{self.data!r}, step {self._opened.step if self._opened else 0:,}"

    def epoch(self) -> NoReturn:
        raise TypeError(
            "a Stream has no epochs, as each source has passes of its own: use steps(), and find "
            "the step and the passes in state_dict()"
        )

    def schedule(self, purpose: str) -> NoReturn:
        raise TypeError(
            f"{purpose} needs all rows, but a Stream reads them a buffer at a time: use steps(), "
            "or a loader over a Dataset"
        )

    def loop(self, epoch: int | None) -> Iterator[Arrays]:
        return self.steps(None, None) if epoch is None else self.epoch()

    def steps(self, count: int | None, stack: int | None) -> Iterator[Arrays]:
        if stack is not None:
            self._check_full_batches("stack")
            if len(self._batcher.widths.known("stack")) > 1:
                raise ValueError("stack needs a loader of one shape: give it only one of shapes")
        return self._steps(count, stack)

    def _check_full_batches(self, purpose: str) -> None:
        if not self._readers[0].repeat and not self._batcher.hosts.fill_batches:
            raise ValueError(
                f"{purpose} needs the shapes beforehand, but with repeat=False the last batch may "
                "be short: set pad_last=True or drop_last=True"
            )

    def _steps(self, count: int | None, stack: int | None) -> Iterator[Arrays]:
        """``count`` items, each from where the run stands when it is asked for."""
        while count != 0:
            with contextlib.closing(self._items(count, stack, self._options.prefetch)) as items:
                for item, place in items:
                    count = count and count - 1
                    self._move_to(place)
                    yield item
                    if self._opened is not place:  # a state was loaded, or another loop went on
                        break
                else:
                    return

    def _items(
        self, count: int | None, stack: int | None, ahead: int
    ) -> Generator[tuple[Arrays, Place], None, None]:
        """Each item on the device, with the place after it."""
        options, batcher, size = self._options, self._batcher, self._options.batch_size or 0
        drawn = draws(self._place, self._weights, size, read_ahead=ahead > 0)
        drawn = (draw for draw in drawn if len(draw.rows) == size or not options.drop_last)
        places: collections.deque[Place] = collections.deque()

        def on_host() -> Iterator[tuple[Arrays, int]]:
            wanted = itertools.islice(drawn, count and count * (stack or 1))
            for number, (batch, rows, place) in enumerate(batcher.batches(wanted), 1):
                if number % (stack or 1) == 0:
                    places.append(place)
                yield batch, rows

        batches = Stacker(stack, options.max_bytes).stacks(on_host(), 0) if stack else on_host()
        placement = Placement(options.device, stacked=stack is not None)
        few_shapes = options.shapes is not None or not batcher.widths.varying
        with contextlib.closing(moved(batches, placement, ahead, few_shapes)) as items:
            for item in items:
                yield item, places.popleft()

    def peek(self) -> Arrays:
        for item, _ in self._items(1, None, 0):
            return item
        raise ValueError("the Stream has ended, so there is no next batch: load an earlier state")

    def shapes(self) -> Shapes:
        return self._batcher.shapes()

    def blanks(self) -> list[Arrays]:
        self._check_full_batches("abstract_batches")
        batcher, rows = self._batcher, self._batcher.full_rows
        blanks = [batcher.blank(box, rows) for box in batcher.widths.known("abstract_batches")]
        if self._placement.is_one_device:
            list(moved(((blank, rows) for blank in blanks), self._placement, 1, few_shapes=True))
        return blanks

    def state(self) -> dict[str, Any]:
        return to_state(self._place, self._identity, self._absent)

    def restore(self, state: Any) -> None:
        step, records = checked(state, self._identity)
        self._move_to(open_place(self._readers, step, records))
        present = {reader.name for reader in self._readers}
        self._absent = {name: record for name, record in records.items() if name not in present}
