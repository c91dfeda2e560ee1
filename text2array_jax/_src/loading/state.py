"""A loader's state: where it stands, and which run that is a place in."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple, final

import attrs

from text2array_jax._src.core.files import digest
from text2array_jax._src.core.pad import NO_PAD, limits_of
from text2array_jax._src.data.table import Hidden
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.padding.shapes import Shapes
from text2array_jax._src.plans.epochs import VERSION


class Bookmark(NamedTuple):
    """The next batch of a run."""

    epoch: int
    step: int


@final
@attrs.define(eq=False)
class Loop:
    """One iterator over the loader."""

    epoch: int
    place: Bookmark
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

    place: Bookmark = Bookmark(0, 0)
    #: The place of a state that was loaded, until a loop has gone on from it.
    _restored: Bookmark | None = None
    #: The loops that may still move the place, oldest first.
    _open: list[Loop] = attrs.Factory(list)

    def restore(self, place: Bookmark) -> None:
        """Go to ``place``, where the next loop will begin."""
        self.place = self._restored = place
        self._open = []

    def lead(self, place: Bookmark) -> Loop:
        """Go to ``place`` for ``steps``. Until its loop is abandoned, a look changes nothing."""
        self.restore(place)
        self._open = [loop := Loop(place.epoch, place, jumped=False, batches=1)]
        return loop

    def first_step(self, epoch: int) -> int:
        """The step at which a new loop over ``epoch`` begins."""
        return self._restored.step if self._restored and self._restored.epoch == epoch else 0

    def start(self, epoch: int) -> Loop:
        """Open a loop over ``epoch``."""
        loop = Loop(epoch, Bookmark(epoch, self.first_step(epoch)), epoch != self.place.epoch)
        self.place, self._restored = loop.place, None if loop.jumped else self._restored
        self._open.append(loop)
        return loop

    def advance(self, loop: Loop, length: int) -> None:
        """Count a batch of ``loop``, whose epoch has ``length`` batches."""
        step = loop.place.step + 1
        loop.place = Bookmark(loop.epoch, step) if step < length else Bookmark(loop.epoch + 1, 0)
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
            self.place = loop.place if loop is self._open[-1] else self.place
            self._end_epoch(loop)
            self._open.remove(loop)

    def _end_epoch(self, loop: Loop) -> None:
        self._open = [other for other in self._open if other is loop or other.epoch > loop.epoch]
        self.place, self._restored = max(self.place, Bookmark(loop.epoch + 1, 0)), None

    def abandon(self, loop: Loop) -> None:
        """Close a loop that was left early. If it was a look, the loop around it leads again."""
        newest = self._open[-1:] == [loop]
        self._open = [other for other in self._open if other is not loop]
        outer = self._open[-1] if newest and self._open else None
        if outer and outer.batches and (loop.batches or not loop.jumped):
            self.place = outer.place if loop.batches <= 1 else max(self.place, outer.place)


def identity(feed: Feed) -> dict[str, Any]:
    """All that must be the same for a state to resume. Hosts, devices and prefetch may differ.

    The data stands for itself by every sample's size, and by the first values of evenly spaced
    samples, so that a corpus on disk is not read. Saved states hold exactly these keys and sums.
    """
    options, checksum = feed.options, hashlib.sha256()
    for sizes in feed.axes.needs:
        checksum.update(sizes.astype("<i4", copy=False).data)
    padding = {}
    for name, pad in feed.pads.items():
        if pad.field.is_nested_word_starts:
            continue
        asked = limits_of(options.pad.get(name, NO_PAD), len(pad.limits), name)
        key = f"{name.of}#starts" if isinstance(name, Hidden) else name
        fill = None if pad.fill is None else str(pad.fill)
        padding[key] = [pad.limits[:1] + asked[1:], pad.side, fill]
    return {
        "version": VERSION,
        "samples": feed.table.size,
        "data": feed.table.checksum(checksum),
        "batch_size": options.batch_size,
        "max_tokens": options.max_tokens,
        "shuffle": options.shuffle,
        "seed": options.seed,
        "max_shapes": options.max_shapes,
        "drop_last": options.drop_last,
        "bucket_by": list(options.bucket_by),
        "pad": digest(dict(sorted(padding.items())))[:16],
        "shapes": _shapes_checksum(options.shapes),
    }


def _shapes_checksum(shapes: Any) -> str | None:
    widths = [{n: list(map(int, shape[n][1:])) for n in sorted(shape)} for shape in shapes or ()]
    return digest(widths)[:16] if widths else None


def saved_epoch(state: Any) -> int:
    """The epoch of ``state``, if it is a state that this release can read."""
    if isinstance(state, Mapping) and "stream" in state:
        raise ValueError("the state is of a loader over a Stream: give this loader that Stream")
    if not isinstance(state, Mapping) or not {"version", "epoch", "step"} <= state.keys():
        raise ValueError(
            f"this is no loader state: pass what state_dict() gave (got {state!r:.80})"
        )
    if state["version"] != VERSION:
        raise ValueError(
            f"the state has plan version {state['version']}, but this release knows only version "
            f"{VERSION}: upgrade text2array_jax"
        )
    if not hasattr(state["epoch"], "__index__") or state["epoch"] < 0:
        raise damaged(f"{state['epoch']!r} is no epoch")
    return int(state["epoch"])


def saved_step(
    state: Mapping[str, Any], expected: Mapping[str, Any], shapes: Any, length: int
) -> int:
    """The step of ``state``, if it is of the run ``expected``."""
    planned = shapes.with_repeats if isinstance(shapes, Shapes) else ()
    if planned and state.get("shapes") == _shapes_checksum(planned):
        state = {**state, "shapes": expected["shapes"]}
    differences = [
        f"{name} was {state.get(name)!r} and is {value!r}"
        for name, value in expected.items()
        if state.get(name) != value
    ]
    if differences:
        raise ValueError(
            f"the state is of other data or settings ({'; '.join(differences)}): make the loader "
            "as it was made then, or start anew without the state"
        )
    step = state["step"]
    if not hasattr(step, "__index__") or not 0 <= step < max(length, 1):
        raise damaged(f"step {step!r} is no place in epochs of {length} batches")
    return int(step)


def damaged(problem: str) -> ValueError:
    return ValueError(f"the state is damaged: {problem}; load it as state_dict() gave it")
