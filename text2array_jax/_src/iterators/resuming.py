"""Resuming a nest of iterators: set their epochs back, and pass over what was handed out."""

import abc
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from text2array_jax._src.iterators.items import Items

T = TypeVar("T")
_VERSION = 1


class Resumable(abc.ABC):
    """An iterator whose next pass follows from its settings and from some epoch numbers."""

    _source: Items
    #: The newest pass, until it ends: the ``epochs`` before it, and the items ``handed`` out.
    _pass: dict[str, Any] | None = None
    #: Whether that pass is one that was loaded, and has yet to go on.
    _restored = False

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]:
        """What decides the order, as JSON. A ``seed`` of None says that it cannot be repeated."""

    @property
    def _nested(self) -> "Resumable":
        """The iterator itself. A vocabulary's view of one has this attribute too."""
        return self

    @property
    def _inner(self) -> "Resumable | None":
        """The iterator that this one draws from, if its passes differ."""
        return self._source.items._nested if self._source.reshuffles else None

    def _nest(self) -> list["Resumable"]:
        return [self, *(self._inner._nest() if self._inner is not None else ())]

    def _epochs(self) -> list[int]:
        """The epochs, outermost first, that decide the next pass."""
        return [] if self._inner is None else self._inner._epochs()

    def _set_epochs(self, epochs: Sequence[int]) -> None:
        if self._inner is not None:
            self._inner._set_epochs(epochs)

    def _begin_pass(self) -> dict[str, Any]:
        """Call this before a pass draws anything, and give the result to :meth:`_counted`."""
        epochs = self._epochs()
        if not (self._restored and self._pass and self._pass["epochs"] == epochs):
            self._pass = {"epochs": epochs, "handed": 0}
        self._restored = False
        return self._pass

    def _counted(self, current: dict[str, Any], items: Iterable[T]) -> Iterator[T]:
        for item in items:
            current["handed"] += 1
            yield item
        if self._pass is current:
            self._pass = None

    def _identity(self) -> dict[str, Any]:
        nest = self._nest()
        for each in nest:
            if each._settings().get("seed", 0) is None:
                raise ValueError(
                    f"this {type(each).__name__} draws from an rng, so its order cannot be "
                    "repeated: give it seed="
                )
        items = nest[-1]._source.items
        size = len(items) if isinstance(items, Sequence) else None
        return {"version": _VERSION, "nest": [each._settings() for each in nest], "items": size}

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-able record of the items handed out so far.

        Take it from the outermost iterator. Each one that shuffles needs a ``seed``.
        """
        place = self._pass or {"epochs": self._epochs(), "handed": 0}
        return {**self._identity(), "epochs": list(place["epochs"]), "handed": place["handed"]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop give what the loop that ``state`` was taken in had left.

        That is nothing if it was taken at the last item, and a whole pass if outside any loop.
        """
        expected = self._identity()
        if not isinstance(state, Mapping) or not {*expected, "epochs", "handed"} <= state.keys():
            raise ValueError(
                f"this is no iterator's state: pass what state_dict() gave (got {state!r:.80})"
            )
        for key, value in expected.items():
            if None not in (state[key], value) and state[key] != value:
                raise ValueError(
                    f"the state is of other data or settings ({key} was {state[key]!r} and is "
                    f"{value!r}): make the iterators as they were made then"
                )
        numbers = [*state["epochs"], state["handed"]]
        all_ints = all(type(n) is int for n in numbers)
        if len(numbers) != len(self._epochs()) + 1 or not all_ints or numbers[-1] < 0:
            raise ValueError("the state is damaged: load it as state_dict() gave it")
        self._set_epochs(state["epochs"])
        self._pass, self._restored = {"epochs": numbers[:-1], "handed": numbers[-1]}, True


def rest(current: dict[str, Any], handles: Iterable[T]) -> Iterable[T]:
    """``handles``, without those that the ``current`` pass has handed out."""
    return itertools.islice(handles, current["handed"], None) if current["handed"] else handles
