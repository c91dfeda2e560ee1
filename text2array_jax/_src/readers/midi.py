"""MIDI files as the 388 performance events, and back."""

import bisect
import io
import numbers
import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias, final

from text2array_jax._src.core.checks import require
from text2array_jax._src.core.files import PathLike, atomic_write
from text2array_jax._src.core.samples import to_python
from text2array_jax._src.readers.files import open_bytes
from text2array_jax._src.readers.options import BLOCK_BYTES, too_large
from text2array_jax._src.readers.records import Format, Located, Reader, select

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
_IDS = {token: event for event, token in enumerate(MIDI_EVENTS)}

_Timed: TypeAlias = list[tuple[Fraction, int, bytes]]
"""Messages in playing order: the exact time in seconds, the status byte and the data."""

_DEFAULT_TEMPO = 500_000  # microseconds per beat
_RELEASE, _STRIKE, _CONTROL = 0x80, 0x90, 0xB0  # status bytes, less the channel
_DATA_BYTES = dict.fromkeys([*range(0x80, 0xC0), *range(0xE0, 0xF0), 0xF2], 2)  # by status byte
_DATA_BYTES |= dict.fromkeys([*range(0xC0, 0xE0), 0xF1, 0xF3], 1)
_META, _SET_TEMPO = 0xFF, b"\x51"
_ALL_NOTES_OFF = 123  # this controller and all above it release every key of their channel
_SUSTAIN, _PEDAL_DOWN = 64, 64  # the controller, and its lowest value that counts as down
_MAX_HOURS = 24  # a few damaged bytes can spell years of silence, at one event per second
_DEFAULT_VELOCITY = 64
_TICKS_PER_BEAT, _TICKS_PER_STEP = 500, 1000 // STEPS_PER_SECOND  # a written tick is a millisecond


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
    "midi", _MidiReader, ("mid", "midi"), (), signature=b"MThd\x00", noun="piece", vocab=MIDI_EVENTS
)


def read_events(data: bytes, name: str) -> list[str]:
    """The event tokens of the MIDI file whose bytes are ``data``; ``name`` is for errors."""
    messages = _timed_messages(*_parse(data, name))
    last_step = _step(messages[-1][0]) if messages else 0
    changes = key_changes(_notes(messages), last_step)
    if changes and changes[-1].step > _MAX_HOURS * 3600 * STEPS_PER_SECOND:
        raise ValueError(
            f"{name} plays for more than {_MAX_HOURS} hours, so its timing is probably damaged: "
            "export it again, or split it"
        )
    return [MIDI_EVENTS[event] for event in _event_ids(changes)]


def _parse(data: bytes, name: str) -> tuple[int, list[tuple[int, int, bytes]]]:
    """The division of time, and the messages of all tracks in playing order, after their ticks.

    mido cannot do this: it drops the delay of a meta event that it does not know, and refuses
    escapes and unknown chunks.
    """
    file = io.BytesIO(data)
    try:
        kind, size = struct.unpack(">4sL", _take(file, 8))
        if kind != b"MThd" or size < 6:
            raise ValueError("it has no MIDI header")
        format, count, division = struct.unpack_from(">HHh", _take(file, size))
        if division <= 0 and not division & 0xFF:
            raise ValueError("its header gives a tick no length")
        tracks: list[bytes] = []
        while len(tracks) < count:
            kind, size = struct.unpack(">4sL", _take(file, 8))
            chunk = _take(file, size)
            if kind == b"MTrk":
                tracks.append(chunk)
        messages = [message for track in tracks for message in _track_messages(track)]
    except ValueError as error:
        raise ValueError(
            f"{name} is damaged or is not a MIDI file ({error}): export it again"
        ) from None
    if format == 2 and count > 1:
        raise ValueError(
            f"{name} is a MIDI file of format 2, whose tracks are separate pieces: export each "
            "in format 0 or 1"
        )
    return division, sorted(messages, key=lambda message: message[0])


def _take(file: io.BytesIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise ValueError("it ends too early")
    return data


def _number(file: io.BytesIO) -> int:
    """A number written seven bits to a byte, of which all but the last have the top bit set."""
    number = 0
    for _ in range(5):
        [byte] = _take(file, 1)
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            return number
    raise ValueError("a number is too long")


def _track_messages(track: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each message's tick, status byte and data. A meta event's data starts with its type."""
    file, tick, running = io.BytesIO(track), 0, 0
    while file.tell() < len(track):
        tick += _number(file)
        [status] = _take(file, 1)
        if status in (_META, 0xF0, 0xF7):  # a meta event or a system-exclusive message
            kind = _take(file, 1) if status == _META else b""
            yield tick, status, kind + _take(file, _number(file))
            continue
        if status < 0x80:  # a data byte, so the last status holds
            file.seek(-1, os.SEEK_CUR)
            status = running
        running = status
        data = _take(file, _DATA_BYTES.get(status, 0))
        if not status or not data.isascii():
            raise ValueError("a message is malformed")
        yield tick, status, data


def _timed_messages(division: int, messages: list[tuple[int, int, bytes]]) -> _Timed:
    timed: _Timed = []
    seconds, last_tick = Fraction(0), 0
    tick_length = _tick_length(division, _DEFAULT_TEMPO)
    for tick, status, data in messages:
        if tick > last_tick:
            seconds, last_tick = seconds + (tick - last_tick) * tick_length, tick
        if status == _META and data.startswith(_SET_TEMPO):
            tick_length = _tick_length(division, int.from_bytes(data[1:4]))
        timed.append((seconds, status, data))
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
    for seconds, status, data in messages:
        if status & 0xF0 == _CONTROL and data[0] == _SUSTAIN:
            times = changes[status & 0x0F]
            if (data[1] >= _PEDAL_DOWN) != len(times) % 2:
                times.append(seconds)
    return changes


def _notes(messages: _Timed) -> list[Note]:
    """The notes in order of start, lengthened by the pedal.

    A release ends the newest note on its key, so a missing release affects one note alone.
    """
    pedals = _pedal_changes(messages)
    notes: list[Note] = []
    held: dict[tuple[int, int], list[tuple[int, Fraction]]] = defaultdict(list)

    def release(key: tuple[int, int], seconds: Fraction) -> None:
        index, sustained_until = held[key].pop()
        notes[index] = notes[index]._replace(end=_step(max(seconds, sustained_until)))

    for seconds, status, data in messages:
        kind, channel = status & 0xF0, status & 0x0F
        if kind == _STRIKE and data[1]:
            pitch, velocity = data
            pedal = pedals[channel]
            passed = bisect.bisect_right(pedal, seconds)
            sustained_until = pedal[passed] if passed % 2 and passed < len(pedal) else seconds
            held[channel, pitch].append((len(notes), sustained_until))
            notes.append(Note(_step(seconds), None, pitch, velocity))
        elif kind in (_STRIKE, _RELEASE) and held[channel, data[0]]:
            release((channel, data[0]), seconds)
        elif kind == _CONTROL and data[0] >= _ALL_NOTES_OFF:
            for key in held:
                while key[0] == channel and held[key]:
                    release(key, seconds)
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
        ValueError: A token or id is not one of the 388. Nothing is written.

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
    notes, last_step = _spelled_notes(_event_id(*entry) for entry in enumerate(to_python(events)))
    track = mido.MidiTrack([mido.MetaMessage("set_tempo", tempo=_DEFAULT_TEMPO)])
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


def _spelled_notes(events: Iterable[int]) -> tuple[list[Note], int]:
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
