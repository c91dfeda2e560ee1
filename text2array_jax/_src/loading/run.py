"""What a DataLoader asks of its data, whether that has epochs or is a Stream."""

import abc
from collections.abc import Iterator
from typing import Any

from text2array_jax._src.loading.options import Options
from text2array_jax._src.loading.schedule import Schedule
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.shapes import Shapes


class Run(abc.ABC):
    """One loader's way through its data. :class:`DataLoader` describes each method."""

    #: What to make the loader again from.
    data: Any

    @abc.abstractmethod
    def describe(self) -> str:
        """Words for a ``repr``, which calls no function of the user's."""

    @abc.abstractmethod
    def epoch(self) -> int: ...

    @abc.abstractmethod
    def schedule(self, purpose: str) -> Schedule:
        """The plan of the current epoch. Data that has none refuses ``purpose``."""

    @abc.abstractmethod
    def loop(self, epoch: int | None) -> Iterator[Arrays]:
        """The batches of ``epoch``; with None, those of a plain ``for`` loop."""

    @abc.abstractmethod
    def steps(self, count: int | None, stack: int | None) -> Iterator[Arrays]: ...

    @abc.abstractmethod
    def peek(self) -> Arrays: ...

    @abc.abstractmethod
    def shapes(self) -> Shapes: ...

    @abc.abstractmethod
    def blanks(self) -> list[Arrays]:
        """A batch of filler rows for each shape, on the host. Compiles the transfer, if any."""

    @abc.abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abc.abstractmethod
    def restore(self, state: Any) -> None:
        """Go to ``state``. If that is of another run, raises and stays in place."""


class Runnable(abc.ABC):
    """Data that makes its own :class:`Run`."""

    @abc.abstractmethod
    def _run(self, options: Options, placement: Placement) -> Run: ...
