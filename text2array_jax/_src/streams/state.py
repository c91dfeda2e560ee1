"""A place as JSON, with a record for each source by name."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from text2array_jax._src.loading.state import damaged
from text2array_jax._src.streams.buffers import Address, Reader, in_background
from text2array_jax._src.streams.cursors import Cursor, Place
from text2array_jax._src.streams.mixer import Mixer

VERSION = 1
Records: TypeAlias = Mapping[str, Mapping[str, Any]]

_MIXER_KEYS = "share", "behind", "owed"
_COUNT_KEYS = *Address._fields, "used"


def to_state(place: Place, options: Mapping[str, Any], absent: Records) -> dict[str, Any]:
    """``absent`` are the records of sources that the run once had, and may have again."""
    records = dict(absent)
    mixer = zip(place.mixer.shares, place.mixer.behind, place.mixer.owed, strict=True)
    for (buffer, used, has_left), numbers in zip(place.cursors, mixer, strict=True):
        records[buffer.reader.name] = {
            "data": buffer.reader.fingerprint(),
            **buffer.address._asdict(),
            "checksum": buffer.checksum,
            "used": used,
            "has_left": has_left,
            **dict(zip(_MIXER_KEYS, numbers, strict=True)),
        }
    state = {"stream": VERSION, "step": place.step, "options": options, "sources": records}
    return copy.deepcopy(state)


def checked(state: Any, options: Mapping[str, Any]) -> tuple[int, Records]:
    """The step and the records of ``state``, if it is of a Stream with these ``options``."""
    if not isinstance(state, Mapping) or not {"stream", "step", "options", "sources"} <= set(state):
        raise ValueError(
            "this is no state of a loader over a Stream: pass what its state_dict() gave, or "
            f"start anew without the state (got {state!r:.80})"
        )
    if state["stream"] != VERSION:
        raise ValueError(
            f"the state has stream version {state['stream']}, but this release knows only version "
            f"{VERSION}: upgrade text2array_jax"
        )
    step, saved, records = state["step"], state["options"], state["sources"]
    if not (_is_count(step) and isinstance(saved, Mapping) and isinstance(records, Mapping)):
        raise damaged("its step, options or sources are of the wrong kind")
    if unusable := [name for name, record in records.items() if not _is_record(record)]:
        raise damaged(f"{records[unusable[0]]!r:.200} is no cursor of source {unusable[0]!r}")
    if changed := [name for name, value in options.items() if saved.get(name) != value]:
        differences = "; ".join(f"{n} was {saved.get(n)!r} and is {options[n]!r}" for n in changed)
        raise ValueError(
            f"the state is of a Stream with other rows ({differences}): make the Stream with the "
            "options that it had then, or start anew without the state"
        )
    return step, copy.deepcopy(records)


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and value >= 0


def _is_record(record: Any) -> bool:
    return (
        isinstance(record, Mapping)
        and {"data", "checksum", "has_left", *_COUNT_KEYS, *_MIXER_KEYS} <= record.keys()
        and all(_is_count(record[key]) for key in _COUNT_KEYS)
        and all(
            isinstance(record[k], int | float) and math.isfinite(record[k]) for k in _MIXER_KEYS
        )
    )


def open_place(readers: Sequence[Reader], step: int, records: Records) -> Place:
    """Read the buffer that each source stands in. One with no record is at its start."""
    saved = [records.get(reader.name, {}) for reader in readers]
    reading = [in_background(_saved_cursor, *pair) for pair in zip(readers, saved, strict=True)]
    cursors = [wait() for wait in reading]
    mixer = Mixer(*([record.get(key, 0.0) for record in saved] for key in _MIXER_KEYS))
    return Place(step, cursors, mixer)


def _saved_cursor(reader: Reader, record: Mapping[str, Any]) -> Cursor:
    if not record:
        first = reader.first_from(Address())
        assert first is not None  # a source with no rows is an error
        return Cursor(first)
    address = Address(*(record[key] for key in Address._fields))
    buffer = reader.at(address) if record["data"] == reader.fingerprint() else None
    if buffer is None or buffer.checksum != record["checksum"]:
        raise ValueError(
            f"the source '{reader.name}' gives other rows than when the state was saved, as its "
            "data, the names of its files, its functions or the Schema changed: restore those, or "
            "give the source a new name, under which it starts from its beginning"
        )
    if record["used"] > len(buffer.order):
        raise damaged(f"source '{reader.name}' has no row {record['used']} in its buffer")
    return Cursor(buffer, record["used"], bool(record["has_left"]) and not reader.repeat)
