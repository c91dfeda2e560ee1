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
        ("a.jsonl", '{"a": 1}\n1\n', "line 2: a record must be"),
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


@pytest.mark.parametrize("lines", [[["a", "b"], ["c"]], [[{"role": "user"}] * 2, [{"role": "x"}]]])
def test_a_line_that_is_a_list_is_one_sample(write, lines):
    path = write("a.jsonl", "\n".join(map(json.dumps, lines)))
    assert samples(path) == [{"items": line} for line in lines]


def wrapping(key, inner):
    """Objects with a list under `key`, among other keys in any order."""
    others = st.dictionaries(st.sampled_from("abc"), values, max_size=2)
    parts = st.tuples(others, st.lists(inner, max_size=3), others)
    return parts.map(lambda part: {**part[0], key: part[1], **part[2]})


@given(
    st.lists(
        wrapping("data", wrapping("qas", st.dictionaries(st.sampled_from("abc"), values))),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from(["lines", "indented", "array"]),
)
def test_wrapped_records_are_read_back(write, documents, layout):
    expected = []
    for document in documents:
        for topic in document["data"]:
            for question in topic["qas"]:
                merged = document | topic | question
                expected.append({k: v for k, v in merged.items() if k not in ("data", "qas")})
    texts = [json.dumps(each, indent=1 if layout == "indented" else None) for each in documents]
    content = f"[{','.join(texts)}]" if layout == "array" else "\n".join(texts)
    assert samples(write("a.json", content), records="data.qas") == expected


def test_a_wrapper_may_exceed_the_limit_but_no_record_in_it(write):
    document = {"data": [{"text": "a, b"}] * 50, "version": "1"}
    path = write("a.json", json.dumps(document, indent=1))
    found = described(t2a.read(path, records="data", columns="version", max_record_bytes=60))
    assert found == [({"version": "1"}, f"{path}, line {3 + 3 * i}") for i in range(50)]
    assert "set records=" in refusal(path, max_record_bytes=60)
    document["data"][1] = {"text": "a, " * 30}
    path = write("a.json", json.dumps(document, indent=1))
    assert "line 6: a record is larger" in refusal(path, records="data", max_record_bytes=60)


def test_records_lead_through_objects(write):
    path = write("a.json", '{"result": {"rows": ["a", "b"], "n": 2}}')
    assert samples(path, records="result.rows") == [{"n": 2, "text": "a"}, {"n": 2, "text": "b"}]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"v": 1, "rows": []}', "'data' does not exist; the keys there are ['v', 'rows']"),
        (
            '{"data": [{"qas": []},\n{"q": 1}]}',
            "line 2: 'data.qas' does not exist; the keys there are ['q']",
        ),
        ('{"data": [{"qas": 3}]}', "'data.qas' holds 3, not records"),
        ('{"data": [], "data": []}', "the key 'data' occurs twice"),
        ('{"data": [], 1: 2}', "found '1' where a key is due"),
        ('{"data": []', "found the end of the file"),
        ('{"data": [' + "[" * 10**5, "nested too deeply"),
    ],
    ids=range(7),
)
def test_bad_records_name_the_cause(write, content, said):
    assert said in refusal(write("a.json", content), records="data.qas")
