"""MIDI files as the 388 performance events.

mido cannot parse them: it drops the delay of unknown meta events, and refuses unknown chunks.
"""

import bisect
import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import TypeAlias

from text2array_jax._src.core import midi_events
from text2array_jax._src.core.messages import record_too_large
from text2array_jax._src.core.midi_events import MIDI_EVENTS, STEPS_PER_SECOND, Note
from text2array_jax._src.core.rows import Numbered, Rows
from text2array_jax._src.readers.files import read_blocks
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader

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


def _open(path: str, options: ReadOptions) -> Reader:
    limit = options.max_record_bytes
    return Reader(options, lambda *_: Rows(_piece(path, limit), ("events",), lambda _: path))


def _piece(path: str, limit: int) -> Numbered:
    """The file's one row."""
    if len(data := b"".join(read_blocks(path, stop=limit + 1))) > limit:
        raise record_too_large(path, limit)
    try:
        format, division, tracks = _chunks(io.BytesIO(data))
        messages = _timed([message for track in tracks for message in _messages(track)], division)
    except ValueError as error:
        problem = f"{path} is damaged or is not a MIDI file ({error})"
        raise ValueError(f"{problem}: export it again") from None
    if format == 2 and len(tracks) > 1:
        problem = f"{path} is a MIDI file of format 2, whose tracks are separate pieces"
        raise ValueError(f"{problem}: export each in format 0 or 1")
    changes = midi_events.key_changes(_notes(messages), _step(messages[-1][0]) if messages else 0)
    if changes and changes[-1].step > _MAX_HOURS * 3600 * STEPS_PER_SECOND:
        problem = f"plays for more than {_MAX_HOURS} hours, so its timing is probably damaged"
        raise ValueError(f"{path} {problem}: export it again, or split it")
    yield 1, [MIDI_EVENTS[event] for event in midi_events.event_ids(changes)]


def _chunks(file: io.BytesIO) -> tuple[int, int, list[bytes]]:
    """The file's format, its division of time and its tracks."""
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
    return format, division, tracks


def _take(file: io.BytesIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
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


def _messages(track: bytes) -> Iterator[tuple[int, int, bytes]]:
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
            file.seek(-1, io.SEEK_CUR)
            status = running
        running = status
        data = _take(file, _DATA_BYTES.get(status, 0))
        if not status or not data.isascii():
            raise ValueError("a message is malformed")
        yield tick, status, data


def _timed(messages: list[tuple[int, int, bytes]], division: int) -> _Timed:
    timed: _Timed = []
    seconds, last_tick = Fraction(0), 0
    tick_length = _tick_length(division, _DEFAULT_TEMPO)
    for tick, status, data in sorted(messages, key=lambda message: message[0]):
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


FORMATS = (
    Format(
        "midi", _open, ("mid", "midi"), signatures=(b"MThd\0",), noun="piece", vocab=MIDI_EVENTS
    ),
)
