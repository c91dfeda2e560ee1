"""Notes as the 388 performance events, and back."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

NOTE_ON, NOTE_OFF, TIME_SHIFT, VELOCITY = 0, 128, 256, 356
"""The first id of each kind of event."""

STEPS_PER_SECOND = 100
LONGEST_SHIFT = VELOCITY - TIME_SHIFT
VELOCITIES_PER_BIN = 4

MIDI_EVENTS: tuple[str, ...] = (
    *(f"note_on_{pitch}" for pitch in range(128)),
    *(f"note_off_{pitch}" for pitch in range(128)),
    *(f"time_shift_{shift}" for shift in range(LONGEST_SHIFT)),
    *(f"velocity_{level}" for level in range(128 // VELOCITIES_PER_BIN)),
)
"""The tokens in id order. ``time_shift_n`` lasts ``n + 1`` steps of 10 ms."""
_DEFAULT_VELOCITY = 64


class Note(NamedTuple):
    """A note, timed in steps. With no ``end``, it was never released."""

    start: int
    end: int | None
    pitch: int
    velocity: int


class KeyChange(NamedTuple):
    """A key goes down with ``velocity``, or comes up if that is 0."""

    step: int
    pitch: int
    velocity: int


def key_changes(notes: Iterable[Note], last_step: int) -> list[KeyChange]:
    """Play ``notes``, which are in order of start, on one keyboard.

    Every note is struck, and each key goes down and up in turn. A note lasts at least one step,
    and until ``last_step`` if it has no end, but stops when its key is struck again. The new note
    then lasts at least as long as the old one was known to.
    """
    changes: list[KeyChange] = []
    latest: dict[int, tuple[int, int]] = {}  # pitch -> where its release is, and its known end
    for start, end, pitch, velocity in notes:
        held_until = 0
        if pitch in latest:
            index, held_until = latest[pitch]
            changes[index] = KeyChange(min(changes[index].step, start), pitch, 0)
        stop = max(last_step if end is None else end, held_until, start + 1)
        changes += [KeyChange(start, pitch, velocity), KeyChange(stop, pitch, 0)]
        latest[pitch] = len(changes) - 1, held_until if end is None else stop
    return sorted(changes, key=lambda change: change.step)


def event_ids(changes: Iterable[KeyChange]) -> Iterator[int]:
    """The events that play ``changes``."""
    now, current_bin = 0, None
    for step, pitch, velocity in changes:
        while now < step:
            shift = min(step - now, LONGEST_SHIFT)
            yield TIME_SHIFT + shift - 1
            now += shift
        if velocity and velocity // VELOCITIES_PER_BIN != current_bin:
            current_bin = velocity // VELOCITIES_PER_BIN
            yield VELOCITY + current_bin
        yield (NOTE_ON if velocity else NOTE_OFF) + pitch


def spelled_notes(events: Iterable[int]) -> tuple[list[Note], int]:
    """The notes in order of start, and the step at which the events end."""
    notes: list[Note] = []
    sounding: dict[int, int] = {}  # pitch -> index in notes
    now, velocity = 0, _DEFAULT_VELOCITY
    for event in events:
        if event >= VELOCITY:
            velocity = max((event - VELOCITY) * VELOCITIES_PER_BIN, 1)  # 0 would be a release
        elif event >= TIME_SHIFT:
            now += event - TIME_SHIFT + 1
        elif event < NOTE_OFF:
            sounding[event - NOTE_ON] = len(notes)
            notes.append(Note(now, None, event - NOTE_ON, velocity))
        elif (index := sounding.pop(event - NOTE_OFF, None)) is not None:
            notes[index] = notes[index]._replace(end=now)
    return notes, now
