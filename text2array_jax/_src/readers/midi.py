"""MIDI files as performance events."""

import bisect
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias, final

from text2array_jax._src.core.checks import require
from text2array_jax._src.core.midi_events import (
    LONGEST_SHIFT,
    MIDI_EVENTS,
    NOTE_OFF,
    NOTE_ON,
    STEPS_PER_SECOND,
    TIME_SHIFT,
    VELOCITIES_PER_BIN,
    VELOCITY,
    KeyChange,
    Note,
    key_changes,
)
from text2array_jax._src.readers.files import open_bytes
from text2array_jax._src.readers.options import BLOCK_BYTES, too_large
from text2array_jax._src.readers.records import Format, Located, Reader, select

_Timed: TypeAlias = list[tuple[Fraction, Any]]
"""Messages in playing order, each with its exact time in seconds."""

_DEFAULT_TEMPO = 500_000  # microseconds per beat
_SUSTAIN, _PEDAL_DOWN = 64, 64  # the controller, and its lowest value that counts as down
_MAX_HOURS = 24  # a few damaged bytes can spell years of silence, at one event per second


@final
class _MidiReader(Reader):
    def located(self, start: int, stop: int | None) -> Located:
        data, limit = bytearray(), self.options.max_record_bytes
        with open_bytes(self.path) as file:
            while block := file.read(BLOCK_BYTES):
                data += block
                if len(data) > limit:
                    raise too_large(self.path, limit)
        sample = {"events": read_events(bytes(data), self.path)}
        yield select(sample, self.options.columns or ("events",), self.path), self.path


MIDI = Format(
    "midi",
    _MidiReader,
    ("mid", "midi"),
    options=(),
    signature=b"MThd\x00",
    noun="piece",
    vocab=MIDI_EVENTS,
)


def read_events(data: bytes, name: str) -> list[str]:
    """The event tokens of the MIDI file whose bytes are ``data``; ``name`` is for errors."""
    messages = _timed_messages(_parse(data, name))
    last_step = _step(messages[-1][0]) if messages else 0
    changes = key_changes(_notes(messages), last_step)
    if changes and changes[-1].step > _MAX_HOURS * 3600 * STEPS_PER_SECOND:
        raise ValueError(
            f"{name} plays for more than {_MAX_HOURS} hours, so its timing is probably damaged: "
            "export it again, or split it"
        )
    return [MIDI_EVENTS[event] for event in _event_ids(changes)]


def _parse(data: bytes, name: str) -> Any:
    mido = require("mido", "midi")
    try:
        file = mido.MidiFile(file=io.BytesIO(data))
    except (EOFError, LookupError, OSError, ValueError, mido.KeySignatureError) as error:
        reason = "it ends too early" if isinstance(error, EOFError) else str(error)
    else:
        if file.type == 2 and len(file.tracks) > 1:
            raise ValueError(
                f"{name} is a MIDI file of format 2, whose tracks are separate pieces: export each "
                "in format 0 or 1"
            )
        division = file.ticks_per_beat
        if division > 0 or division & 0xFF:
            return file
        reason = "its header gives a tick no length"
    raise ValueError(f"{name} is damaged or is not a MIDI file ({reason}): export it again")


def _timed_messages(file: Any) -> _Timed:
    merged = []
    for track in file.tracks:
        tick = 0
        for message in track:
            tick += message.time
            merged.append((tick, message))
    merged.sort(key=lambda entry: entry[0])

    timed: _Timed = []
    seconds, last_tick = Fraction(0), 0
    tick_length = _tick_length(file.ticks_per_beat, _DEFAULT_TEMPO)
    for tick, message in merged:
        if tick > last_tick:
            seconds, last_tick = seconds + (tick - last_tick) * tick_length, tick
        if message.type == "set_tempo":
            tick_length = _tick_length(file.ticks_per_beat, message.tempo)
        timed.append((seconds, message))
    return timed


def _tick_length(division: int, tempo: int) -> Fraction:
    """Seconds per tick. A negative division holds SMPTE frames per second and ticks per frame."""
    if division > 0:
        return Fraction(tempo, 1_000_000 * division)
    frames, ticks = -(division >> 8), division & 0xFF
    return Fraction(1001, 30_000 * ticks) if frames == 29 else Fraction(1, frames * ticks)


def _step(seconds: Fraction) -> int:
    return round(seconds * STEPS_PER_SECOND)


def _pedal_changes(messages: _Timed) -> dict[int, list[Fraction]]:
    """For each channel, the times at which its pedal goes down, up, down and so on."""
    changes: dict[int, list[Fraction]] = defaultdict(list)
    for seconds, message in messages:
        if message.type == "control_change" and message.control == _SUSTAIN:
            times = changes[message.channel]
            if (message.value >= _PEDAL_DOWN) != len(times) % 2:
                times.append(seconds)
    return changes


def _notes(messages: _Timed) -> list[Note]:
    """The notes in order of start, lengthened by the pedal.

    A release ends the newest note on its key, so a missing release affects one note alone.
    """
    pedals = _pedal_changes(messages)
    notes: list[Note] = []
    held: dict[tuple[int, int], list[tuple[int, Fraction]]] = defaultdict(list)
    for seconds, message in messages:
        if message.type not in ("note_on", "note_off"):
            continue
        on_this_key = held[message.channel, message.note]
        if message.type == "note_on" and message.velocity > 0:
            pedal = pedals[message.channel]
            passed = bisect.bisect_right(pedal, seconds)
            sustained_until = pedal[passed] if passed % 2 and passed < len(pedal) else seconds
            on_this_key.append((len(notes), sustained_until))
            notes.append(Note(_step(seconds), None, message.note, message.velocity))
        elif on_this_key:
            index, sustained_until = on_this_key.pop()
            notes[index] = notes[index]._replace(end=_step(max(seconds, sustained_until)))
    return notes


def _event_ids(changes: Iterable[KeyChange]) -> Iterator[int]:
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
