import contextlib
import io
import tempfile
from collections import defaultdict
from pathlib import Path

import jax.numpy as jnp
import mido
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a


def events_of(data, name="x.mid"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data)
        [sample] = t2a.read(Path(folder, name))
    return sample["events"]


def on(pitch, velocity=80, channel=0):
    return mido.Message("note_on", note=pitch, velocity=velocity, channel=channel)


def off(pitch, channel=0):
    return mido.Message("note_off", note=pitch, channel=channel)


def pedal(value, channel=0):
    return mido.Message("control_change", control=64, value=value, channel=channel)


def note(pitch, start, end, velocity=80, channel=0):
    return [(start, on(pitch, velocity, channel)), (end, off(pitch, channel))]


def press(start, end, channel=0):
    return [(start, pedal(64, channel)), (end, pedal(63, channel))]


def midi(*tracks, division=500, format=1):
    """A file from tracks of (tick, message). By default a tick is a millisecond."""
    file = mido.MidiFile(type=format, ticks_per_beat=division)
    for timed in tracks:
        track, now = file.add_track(), 0
        for tick, message in sorted(timed, key=lambda entry: entry[0]):
            track.append(message.copy(time=tick - now))
            now = tick
    buffer = io.BytesIO()
    file.save(file=buffer)
    return buffer.getvalue()


def heard(*tracks, **options):
    """The encoded notes as (pitch, start, end) in ms. Keys must go down and up in turn."""
    notes, sounding, now = [], {}, 0
    for event in events_of(midi(*tracks, **options)):
        kind, number = event.rpartition("_")[0], int(event.rpartition("_")[2])
        if kind == "time_shift":
            now += (number + 1) * 10
        elif kind == "note_on":
            assert number not in sounding
            sounding[number] = now
        elif kind == "note_off":
            notes.append((number, sounding.pop(number), now))
    assert not sounding
    return sorted(notes)


def strikes(path):
    """For each pitch, the (seconds, velocity) of its notes, by mido's own clock."""
    found, now = defaultdict(list), 0
    for message in mido.MidiFile(path):
        now += message.time
        if message.type == "note_on" and message.velocity:
            found[message.note].append((now, message.velocity))
    return found


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("midi") / "out.mid"


def rewritten(events, path):
    t2a.write_midi(events, path)
    return events_of(path.read_bytes(), path.name)


def test_the_vocabulary_is_388_distinct_tokens():
    assert len(t2a.MIDI_EVENTS) == len(set(t2a.MIDI_EVENTS)) == 388


def test_a_gap_of_1030_ms_is_time_shifts_99_and_2():
    events = events_of(midi(note(60, 0, 1030, velocity=83)))
    assert events == ["velocity_20", "note_on_60", "time_shift_99", "time_shift_2", "note_off_60"]
    assert [t2a.MIDI_EVENTS.index(event) for event in events] == [376, 60, 355, 258, 188]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("Chopin_op10_no3_p01.mid", 451),
        ("Mozart_K331_1st-mov_p01.mid", 479),
        ("Schubert_D783_no15_p01.mid", 316),
        ("mond_1.mid", 1144),
        ("mond_2.mid", 898),
    ],
)
def test_a_performance_survives_with_every_note(corpora, path, name, count):
    source = corpora / "midi" / name
    events = events_of(source.read_bytes(), name)
    assert rewritten(events, path) == events
    before, after = strikes(source), strikes(path)
    assert sum(map(len, after.values())) == count
    for pitch, originals in before.items():
        for (start, velocity), copy in zip(originals, after[pitch], strict=True):
            assert copy[0] == pytest.approx(start, abs=0.00501)
            assert copy[1] // 4 == velocity // 4


def test_a_tempo_change_applies_to_every_track_from_its_tick_on():
    slower = [(1000, mido.MetaMessage("set_tempo", tempo=1_000_000))]
    assert heard(note(60, 500, 1500), slower) == [(60, 500, 2000)]


def test_smpte_time_ignores_tempo():
    slower = [(0, mido.MetaMessage("set_tempo", tempo=1_000_000))]
    assert heard(slower + note(60, 500, 1500), division=(-25 << 8) + 40) == [(60, 500, 1500)]


def test_short_gaps_do_not_drift():
    notes = [message for i in range(200) for message in note(i % 100, 14 * i, 14 * i + 14)]
    starts = sorted(start for _, start, _ in heard(notes))
    assert abs(np.array(starts) - 14 * np.arange(200)).max() <= 5


def test_the_pedal_holds_the_notes_struck_on_its_channel_while_it_is_down():
    before, short, long = note(60, 0, 150), note(61, 100, 250), note(62, 200, 900)
    elsewhere = note(63, 200, 250, channel=1)
    assert heard(before + short + long + elsewhere, press(100, 500)) == [
        (60, 0, 150),
        (61, 100, 500),
        (62, 200, 900),
        (63, 200, 250),
    ]


def test_a_pedalled_note_stops_when_it_is_struck_again():
    notes = note(60, 100, 150) + note(60, 300, 350)
    assert heard(notes + press(0, 500)) == [(60, 100, 300), (60, 300, 500)]


def test_a_press_that_is_never_released_holds_nothing():
    assert heard([(0, pedal(127)), *note(60, 100, 150), *note(61, 200, 900)])[0] == (60, 100, 150)


def test_notes_after_the_last_release_are_kept():
    notes = note(60, 100, 150) + note(61, 500, 700)
    assert heard(notes + press(0, 500)) == [(60, 100, 500), (61, 500, 700)]


def test_a_press_with_no_later_note_holds_its_notes_once():
    assert heard(note(60, 100, 150) + press(0, 500) + press(600, 700)) == [(60, 100, 500)]


def test_a_second_up_or_down_message_moves_nothing():
    repeats = [(200, pedal(127)), (800, pedal(0))]
    assert heard(note(60, 100, 150) + press(0, 500) + repeats) == [(60, 100, 500)]


def test_a_velocity_event_comes_exactly_when_the_bin_changes():
    notes = [m for i, v in enumerate([20, 80, 81, 83, 20]) for m in note(i, i, 10, velocity=v)]
    velocities = [event for event in events_of(midi(notes)) if "velocity" in event]
    assert velocities == ["velocity_5", "velocity_20", "velocity_5"]


@pytest.mark.parametrize("velocity", [1, 2, 3])
def test_the_softest_notes_still_sound(path, velocity):
    t2a.write_midi(events_of(midi(note(60, 0, 100, velocity))), path)
    assert strikes(path) == {60: [(0, 1)]}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (note(60, 0, 0), [(0, 10)]),
        (note(60, 0, 100) * 2, [(0, 0), (0, 100)]),
        (note(60, 0, 110) + note(60, 100, 200), [(0, 100), (100, 200)]),
        (note(60, 100, 200) + note(60, 0, 100), [(0, 100), (100, 200)]),
        (note(60, 0, 900) + note(60, 100, 200, channel=1), [(0, 100), (100, 900)]),
        ([(0, on(60)), (50, on(60, velocity=0)), (90, off(60))], [(0, 50)]),
        ([(0, on(60)), (300, pedal(0))], [(0, 300)]),
        ([(0, on(60)), *note(60, 50, 70), *note(60, 90, 200)], [(0, 50), (50, 70), (90, 200)]),
    ],
    ids=["instant", "unison", "overlap", "tie", "nested", "two releases", "no release", "stuck"],
)
def test_awkward_notes_are_all_kept(messages, expected):
    assert heard(messages) == [(60, *span) for span in expected]


def raw(track, before=b""):
    """A file of one track, written in hex, at 480 ticks a beat."""
    data = bytes.fromhex(track)
    header = b"MThd" + bytes.fromhex("00000006 0000 0001 01E0")
    return header + before + b"MTrk" + len(data).to_bytes(4) + data


@pytest.mark.parametrize(
    "data",
    [
        raw("00 903C40  8360 FF080161  00 803C00"),
        raw("00 903C40  8360 803C00", before=b"XFIH\0\0\0\2hi"),
        raw("00 903C40  8360 F701FA  00 803C00"),
        raw("00 903C40  00 FF010161  8360 3C00"),
        raw("00 C005  00 903C40  60 B17B00  8300 B07B00  8360 FF2F00"),
    ],
    ids=["unknown meta event", "unknown chunk", "escape", "running status", "all notes off"],
)
def test_what_the_standard_allows_keeps_half_a_second(data):
    assert events_of(data) == ["velocity_16", "note_on_60", "time_shift_49", "note_off_60"]


def test_the_pedal_outlasts_all_notes_off():
    silence = mido.Message("control_change", control=123)
    notes = [(0, on(60)), (200, on(61)), (300, silence), *press(100, 500)]
    assert heard(notes) == [(60, 0, 300), (61, 200, 500)]


def test_a_file_without_notes_has_no_events(path):
    assert events_of(midi()) == rewritten([], path) == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "ends too early"),
        (b"text,label\nhello,1\n", "not a MIDI file"),
        (midi(note(60, 0, 100))[:-3], "ends too early"),
        (midi(note(60, 0, 100), division=0), "gives a tick no length"),
        (midi(note(60, 0, 100), note(61, 0, 100), format=2), "format 2"),
        (midi(note(60, 0, 2**27), division=1), "more than 24 hours"),
    ],
    ids=["empty", "text", "cut off", "no division", "format 2", "years long"],
)
def test_a_bad_file_is_named(data, message):
    with pytest.raises(ValueError, match=f"song.mid .*{message}"):
        events_of(data, "song.mid")


def test_any_one_damaged_byte_gives_events_or_a_value_error():
    tempo, key = mido.MetaMessage("set_tempo"), mido.MetaMessage("key_signature", key="C")
    data = midi([(0, tempo), (0, key), *note(60, 0, 200), *press(0, 300)])
    for index in range(len(data)):
        for byte in 0x00, 0x01, 0x54, 0x58, 0x7F, 0x80, 0xF0, 0xF4, 0xFF:
            with contextlib.suppress(ValueError):
                events = events_of(data[:index] + bytes([byte]) + data[index + 1 :])
                assert set(events) <= set(t2a.MIDI_EVENTS)


@given(st.lists(st.sampled_from([60, 61, 188, 189, 256, 355, 356, 387]) | st.integers(0, 387)))
def test_every_note_on_of_any_sequence_is_written_at_its_time(path, ids):
    expected, now = defaultdict(list), 0
    for event in ids:
        if event < 128:
            expected[event].append(now)
        elif 256 <= event < 356:
            now += event - 255
    events = rewritten(ids, path)
    found = {pitch: [round(t * 100) for t, _ in notes] for pitch, notes in strikes(path).items()}
    assert found == expected
    assert sum("note_off" in event for event in events) == sum(map(len, expected.values()))
    assert rewritten(events, path) == events


def test_a_note_with_no_velocity_and_no_release_lasts_to_the_end(path):
    events = rewritten(["note_off_60", "note_on_60", "time_shift_9"], path)
    assert events == ["velocity_16", "note_on_60", "time_shift_9", "note_off_60"]


@pytest.mark.parametrize("wrap", [list, iter, np.uint16, jnp.array, lambda x: list(jnp.array(x))])
def test_ids_and_tokens_write_the_same(path, wrap):
    ids = [376, 60, 355, 188]
    tokens = [t2a.MIDI_EVENTS[event] for event in ids]
    assert rewritten(wrap(ids), path) == rewritten(np.array(tokens), path) == tokens


@pytest.mark.parametrize(
    ("events", "error", "message"),
    [
        ([60, 388], ValueError, r"event 1 .* 0 to 387 \(got 388\)"),
        ([-1], ValueError, "got -1"),
        (["note_on_60", "<eos>"], ValueError, "event 1 .*<eos>.* special tokens"),
        (np.zeros((2, 3), int), TypeError, "not a batch"),
        ([60.0], TypeError, "integer id"),
        ("note_on_60", TypeError, "list or array"),
    ],
)
def test_a_bad_event_is_named_and_nothing_is_written(tmp_path, events, error, message):
    with pytest.raises(error, match=message):
        t2a.write_midi(events, tmp_path / "out.mid")
    assert not list(tmp_path.iterdir())
