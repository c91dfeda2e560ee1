"""The data of each epoch: one Dataset throughout, or what a function gives for that epoch."""

import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, final

import attrs

from text2array_jax._src.core.ragged import Column
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.loading.options import Options
from text2array_jax._src.loading.schedule import Schedule
from text2array_jax._src.loading.state import Bookmark, damaged, saved_epoch, saved_step
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.shapes import words_key

#: For each shape, each field's widths. The rows are left out, as they depend on the hosts.
Widths: TypeAlias = list[dict[str, list[int]]]


class Supply(abc.ABC):
    """A loader's ``data``."""

    #: The Dataset or the function, to make the loader again from.
    data: Any

    @abc.abstractmethod
    def schedule(self, epoch: int) -> Schedule:
        """The planned data of ``epoch``."""

    @abc.abstractmethod
    def identity(self, epoch: int) -> dict[str, Any]:
        """All that a state in ``epoch`` holds besides its place."""

    @abc.abstractmethod
    def resume(self, state: Any) -> Bookmark:
        """The place of ``state``. If that is of another run, raises and changes nothing."""

    @abc.abstractmethod
    def describe(self) -> str:
        """Words for a ``repr``, which calls no function of the user's."""


def supply_of(data: Any, options: Options, placement: Placement) -> Supply:
    """The supply for a loader's ``data``. Samples that happen to be callable are samples."""
    if callable(data) and not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        return NewEachEpoch(data, options, placement)
    return SameEachEpoch(table_of(data), options, placement)


@final
class SameEachEpoch(Supply):
    """One Dataset."""

    def __init__(self, table: FieldTable[Column], options: Options, placement: Placement) -> None:
        self.data, self._schedule = Dataset(table), Schedule(table, options, placement)

    def schedule(self, epoch: int) -> Schedule:
        return self._schedule

    def identity(self, epoch: int) -> dict[str, Any]:
        return self._schedule.identity

    def resume(self, state: Any) -> Bookmark:
        epoch = saved_epoch(state)
        if "first_shapes" in state:
            raise ValueError(
                "the state is of a loader whose data is a function: give this loader that function"
            )
        try:
            return Bookmark(epoch, _step_in(self._schedule, state))
        except ValueError as error:
            return Bookmark(epoch, self._step_with_inner_axes_apart(state, error))

    def _step_with_inner_axes_apart(self, state: Any, error: ValueError) -> int:
        """The step of a state from before aligned fields shared their inner axes."""
        feed = self._schedule.feed
        nested = [field for field in feed.table.values() if len(field.axes) > 1]
        if not nested:
            raise error
        apart = {name: field.replace(axes=field.axes[:1]) for name, field in feed.table.items()}
        as_then = Schedule(feed.table.with_only(apart), feed.options, feed.placement)
        try:
            step = _step_in(as_then, state)
        except ValueError:
            is_same_data = state.get("data") == self._schedule.identity["data"]
            if is_same_data or all(field.cut is None for field in nested):
                raise error from None
            raise ValueError(
                f"{error}. If an older version saved it, truncation has since been corrected to "
                "cut aligned fields alike on their inner axes, which changed the encoded data"
            ) from None
        if feed.options.bucket_by:  # then the order of the samples depends on their padding
            self._schedule = as_then
        return step

    def describe(self) -> str:
        return f"{self.data!r}, {self._schedule.length:,} batches"


@final
class NewEachEpoch(Supply):
    """A function of the epoch, called when that epoch is first needed. Only the latest is held.

    Later epochs reuse the shapes of epoch 0. A state carries those, so that resuming builds no
    epoch but its own.
    """

    def __init__(self, data: Callable[[int], Any], options: Options, placement: Placement) -> None:
        self.data, self._options, self._placement = data, options, placement
        self._latest: tuple[int, Schedule] | None = None
        #: The shapes of epoch 0: None until they are known, and empty if none are to be reused.
        chooses_shapes = options.shapes is None and options.max_shapes is not None
        self._first_shapes: Widths | None = None if chooses_shapes else []

    def schedule(self, epoch: int) -> Schedule:
        if self._latest is None or self._latest[0] != epoch:
            if epoch and self._first_shapes is None:
                self.schedule(0)
            self._latest = None  # frees one epoch's data before the next is made
            self._latest = epoch, self._build(epoch, self._first_shapes)
            if self._first_shapes is None:
                self._first_shapes = _widths(self._latest[1])
        return self._latest[1]

    def _build(self, epoch: int, first_shapes: Widths | None) -> Schedule:
        data, options = self.data(epoch), self._options
        if data is None:
            raise TypeError(f"data({epoch}) gave None: return that epoch's Dataset")
        table = table_of(data)
        if epoch and first_shapes and table.size:
            words = set(map(words_key, first_shapes[0]))
            first_fields = [name for name in first_shapes[0] if name not in words]
            if table.keys() != set(first_fields):
                raise ValueError(
                    f"data({epoch}) has the fields {list(table)}, but data(0) had "
                    f"{first_fields}: give every epoch the same fields"
                )
            shapes = [{name: (0, *shape[name]) for name in shape} for shape in first_shapes]
            options = attrs.evolve(options, shapes=shapes)
        return Schedule(table, options, self._placement)

    def identity(self, epoch: int) -> dict[str, Any]:
        return self.schedule(epoch).identity | {"first_shapes": self._first_shapes}

    def resume(self, state: Any) -> Bookmark:
        epoch, saved_shapes = saved_epoch(state), _saved_shapes(state)
        first_shapes = self._first_shapes
        if first_shapes is None and epoch:
            first_shapes = saved_shapes
        if self._latest and self._latest[0] == epoch:
            schedule = self._latest[1]
        else:
            schedule = self._build(epoch, first_shapes)
        first_shapes = _widths(schedule) if first_shapes is None else first_shapes
        expected = schedule.identity | {"first_shapes": first_shapes}
        step = saved_step(state, expected, self._options.shapes, schedule.length)
        self._latest, self._first_shapes = (epoch, schedule), first_shapes
        return Bookmark(epoch, step)

    def describe(self) -> str:
        return repr(self.data)


def _step_in(schedule: Schedule, state: Any) -> int:
    return saved_step(state, schedule.identity, schedule.feed.options.shapes, schedule.length)


def _widths(schedule: Schedule) -> Widths:
    feed = schedule.feed
    boxes = () if feed.plan.boxes is None else feed.plan.boxes
    return [{name: list(dims[1:]) for name, dims in feed.shape(0, box).items()} for box in boxes]


def _saved_shapes(state: Mapping[str, Any]) -> Widths:
    if "first_shapes" not in state:
        raise ValueError(
            "the state is of a loader over one Dataset, but this loader's data is a function: "
            "give it that Dataset, or start anew without the state"
        )
    try:
        return [
            {name: list(map(int, shape[name])) for name in shape} for shape in state["first_shapes"]
        ]
    except (TypeError, ValueError):
        raise damaged(f"{state['first_shapes']!r:.60} are no shapes") from None
