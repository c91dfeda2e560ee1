import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.readers.checks import described, refusal, samples

strings = st.text(st.sampled_from('a ,"\\]}\né\u2028😀'), max_size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | st.floats(-9, 9, width=16) | strings,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(strings, inner, max_size=2),
    max_leaves=3,
)
records = st.lists(st.dictionaries(strings, values, max_size=2), max_size=12)


@given(records, st.booleans(), st.sampled_from([None, 1]), st.sampled_from(["a.json", "a.jsonl"]))
def test_records_are_read_back(write, records, escape, indent, name):
    lines = [json.dumps(record, ensure_ascii=escape, indent=indent) for record in records]
    # A low limit makes the blocks small, so that records straddle them.
    limit = 8 + max((len(line.encode()) for line in lines), default=0) * 2
    array = write(name, "[" + ",\n".join(lines) + "]")
    assert samples(array, max_record_bytes=limit) == records
    assert samples(write(name, "\r\n\n".join(lines)), "json" if indent else None) == records


def test_an_array_is_streamed(write):
    path = write("a.json", json.dumps([{"text": "word, " * 400}] * 5000))
    tracemalloc.start()
    try:
        assert sum(1 for _ in t2a.read(path)) == 5000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_places_and_columns(write):
    path = write("a.json", '[\n {"Text": "a",\n  "n": 1},\n "b"\n]')
    assert described(t2a.read(path, columns=["text"])) == [
        ({"text": "a"}, f"{path}, line 2"),
        ({"text": "b"}, f"{path}, line 4"),
    ]
    assert "line 4: no column is named 'n'" in refusal(path, columns=["n"])


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", '{"a": 1}\n\n{"a": oops}\n', "line 3: not valid JSON"),
        ("a.jsonl", '{"a": 1}\n{"b": {"a": 1, "a": 2}}\n', "line 2: not valid JSON (the key 'a'"),
        ("a.jsonl", '{"a": 1}\n[1]\n', "line 2: a record must be"),
        ("a.jsonl", '{"a": 1}\n' + "[" * 10**5, "line 2: not valid JSON (nested too deeply"),
        ("a.json", '[{"a": 1},\n{"a": 1, "a": 2}]', "line 2: not valid JSON (the key 'a'"),
        ("a.json", '[{"a": 1},\n{"a":\n oops}]', "line 3: not valid JSON"),
        ("a.json", '[{"a": 1},\n{"a": "cut, o', "line 2: not valid JSON (Unterminated"),
        ("a.json", '[{"a": 1},\n{"a": 2}', "line 2: not valid JSON (found the end of the file"),
        ("a.json", '[{"a": 1},', "line 1: not valid JSON"),
        ("a.json", '[{"a": 1}\n{"a": 2}]', "line 2: not valid JSON (found '{'"),
    ],
    ids=range(10),
)
def test_bad_json_names_its_line(write, name, content, said):
    assert said in refusal(write(name, content))
