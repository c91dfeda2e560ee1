"""Where a DataLoader stands, when several loops over it may be open at once."""

from typing import NamedTuple, final

import attrs


class Place(NamedTuple):
    """The next batch of a run."""

    epoch: int
    step: int


@final
@attrs.define(eq=False)
class Loop:
    """One iterator over the loader."""

    epoch: int
    place: Place
    #: Whether it was asked for another epoch than the loader's.
    jumped: bool
    batches: int = 0


@final
@attrs.define
class Position:
    """The place that the loader's state records.

    The newest open loop sets it, and an older one only moves it forward. So a look at the loader
    from inside a loop, as with ``next(iter(loader))``, cannot hold that loop back.
    """

    place: Place = Place(0, 0)
    #: The place of a state that was loaded, until a loop has gone on from it.
    _restored: Place | None = None
    #: The loops that may still move the place, oldest first.
    _open: list[Loop] = attrs.Factory(list)

    def restore(self, place: Place) -> None:
        """Go to ``place``, where the next loop will begin."""
        self.place = self._restored = place
        self._open = []

    def first_step(self, epoch: int) -> int:
        """The step at which a new loop over ``epoch`` begins."""
        return self._restored.step if self._restored and self._restored.epoch == epoch else 0

    def start(self, epoch: int) -> Loop:
        """Open a loop over ``epoch``."""
        loop = Loop(epoch, Place(epoch, self.first_step(epoch)), epoch != self.place.epoch)
        self.place, self._restored = loop.place, None if loop.jumped else self._restored
        self._open.append(loop)
        return loop

    def advance(self, loop: Loop, length: int) -> None:
        """Count a batch of ``loop``, whose epoch has ``length`` batches."""
        step = loop.place.step + 1
        loop.place = Place(loop.epoch, step) if step < length else Place(loop.epoch + 1, 0)
        loop.batches += 1
        if loop in self._open and (loop is self._open[-1] or loop.place > self.place):
            self.place = loop.place
            if loop.batches > 1:  # one batch may be just a look
                self._restored = None
                if step == length:
                    self._end_epoch(loop)

    def finish(self, loop: Loop) -> None:
        """Close a loop that has run out."""
        if loop in self._open:
            self._end_epoch(loop)
            self._open.remove(loop)

    def _end_epoch(self, loop: Loop) -> None:
        self._open = [own for own in self._open if own is loop or own.epoch > loop.epoch]
        self.place, self._restored = max(self.place, Place(loop.epoch + 1, 0)), None

    def abandon(self, loop: Loop) -> None:
        """Close a loop that was left early. If it was a look, the loop around it leads again."""
        newest = self._open[-1:] == [loop]
        self._open = [own for own in self._open if own is not loop]
        outer = self._open[-1] if newest and self._open else None
        if outer and outer.batches and (loop.batches or not loop.jumped):
            self.place = outer.place if loop.batches <= 1 else max(self.place, outer.place)
