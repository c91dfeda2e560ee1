"""Performance events written as a MIDI file."""

import numbers
import os
from collections.abc import Iterable
from typing import Any

from text2array_jax._src.core.checks import require
from text2array_jax._src.core.files import PathLike, atomic_write
from text2array_jax._src.core.midi_events import (
    MIDI_EVENTS,
    STEPS_PER_SECOND,
    key_changes,
    spelled_notes,
)
from text2array_jax._src.core.samples import to_python

_IDS = {token: event for event, token in enumerate(MIDI_EVENTS)}
_TEMPO = 500_000  # microseconds per beat
_TICKS_PER_BEAT, _TICKS_PER_STEP = 500, 1000 // STEPS_PER_SECOND  # a written tick is a millisecond


def write_midi(events: Iterable[Any], path: PathLike) -> None:
    """Write one sequence of performance events as a piano MIDI file.

    Every ``note_on`` becomes a note, whatever a model made of the rest. The note ends at its
    ``note_off``, at the next ``note_on`` of its pitch, or with the sequence, and lasts at least
    10 ms unless it is struck again at once. A ``note_off`` with no note is ignored. Bin ``b`` is
    velocity ``max(4 * b, 1)``, and the velocity is 64 until an event sets it.

    Args:
        events: Tokens of :data:`MIDI_EVENTS` or their ids, as a list or an array of shape ``[T]``.
        path: The file to write, atomically.

    Raises:
        ValueError: A token or id is not one of the 388. It gives its index, and writes nothing.

    Examples:
        >>> t2a.write_midi(["velocity_20", "note_on_60", "time_shift_99", "note_off_60"], "c.mid")
        >>> t2a.write_midi(np.array([376, 60, 355, 188]), "c.mid")  # the same second of middle C
    """
    if isinstance(events, str | bytes | os.PathLike):
        raise TypeError(
            f"events must be a list or array of tokens or ids (got one {type(events).__name__}): "
            "call write_midi(events, path)"
        )
    mido = require("mido", "midi")
    notes, last_step = spelled_notes(_event_id(*entry) for entry in enumerate(to_python(events)))
    track = mido.MidiTrack([mido.MetaMessage("set_tempo", tempo=_TEMPO)])
    now = 0
    for step, pitch, velocity in key_changes(notes, last_step):
        kind, wait = "note_on" if velocity else "note_off", (step - now) * _TICKS_PER_STEP
        track.append(mido.Message(kind, note=pitch, velocity=velocity, time=wait))
        now = step
    track.append(mido.MetaMessage("end_of_track", time=max(last_step - now, 0) * _TICKS_PER_STEP))
    with atomic_write(path) as file:
        mido.MidiFile(type=0, ticks_per_beat=_TICKS_PER_BEAT, tracks=[track]).save(file=file)


def _event_id(index: int, event: Any) -> int:
    event = to_python(event)
    if isinstance(event, bool) or not isinstance(event, str | numbers.Integral):
        raise TypeError(
            f"event {index} must be a token or an integer id (got {type(event).__name__}): pass "
            "one sequence at a time, not a batch"
        )
    found = _IDS.get(event, -1) if isinstance(event, str) else int(event)
    if not 0 <= found < len(MIDI_EVENTS):
        raise ValueError(
            f"event {index} must be in MIDI_EVENTS, or an id from 0 to {len(MIDI_EVENTS) - 1} "
            f"(got {event!r}): remove padding and special tokens, and decode the ids of any other "
            "vocabulary first"
        )
    return found
