"""Lines, paragraphs, whole texts, parallel files, encodings and compression."""

import bz2
import gzip
import lzma
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.readers.checks import refusal, samples, whole_and_in_parts

line = st.text(st.sampled_from('ab \t",é\x85\u2028\x0c😀'), max_size=8)
ends = st.sampled_from(["\n", "\r\n", "\r"])
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


def texts(path, *args, **options):
    return [sample["text"] for sample in samples(path, *args, **options)]


def test_only_line_ends_end_lines(write):
    assert texts(write("a.txt", "a\u2028b\nc\x85d\n")) == ["a\u2028b", "c\x85d"]
    assert texts(write("a.txt", "a\rb\n\nc\r\n")) == ["a\rb", "", "c"]


@given(st.lists(line), ends, encodings, st.integers(0, 2), st.sampled_from([64, 2**28]))
def test_lines_are_read_back(write, lines, end, encoding, skip, limit):
    path = write("a.txt", "".join(text + end for text in lines).encode(encoding))
    assert texts(path, "lines", skip_rows=skip, max_record_bytes=limit) == lines[skip:]


@given(
    st.lists(st.lists(line.map("x{}".format), min_size=1, max_size=3).map("\n".join)),
    st.sampled_from(["\n\n", "\n \t\n", "\n\n\n\n"]),
    ends,
    st.sampled_from([101, 2**28]),
)
def test_paragraphs_are_read_back(write, paragraphs, gap, end, limit):
    content = gap.join(paragraphs)
    path = write("a.txt", content.replace("\n", end))
    assert texts(path, "paragraphs", max_record_bytes=limit) == paragraphs
    assert texts(path, "text") == [content]
    lines = content.split("\n")
    for sample, place in t2a.read(path, "paragraphs", max_record_bytes=limit).located():
        assert lines[int(str(place).split()[-1]) - 1] == sample["text"].split("\n")[0]


def test_stray_zeros_are_not_taken_for_utf_16(write):
    assert texts(write("a.txt", "a\nb\nx\0y\0")) == ["a", "b", "x\0y\0"]


def test_a_late_windows_byte_is_read_with_one_warning(write):
    path = write("a.txt", (b"x" * 999 + b"\n") * 600 + "café…\n“hi”\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="line 601.*encoding=") as caught:
        found = list(t2a.read(path))
    assert len(caught) == 1
    assert found[-2:] == [{"text": "café…"}, {"text": "“hi”"}]
    with pytest.warns(UserWarning, match="line 601"):
        assert whole_and_in_parts(t2a.read(path), [10**5]) == found
    assert list(t2a.read(path, encoding="cp1252")) == found
    assert "line 601" in refusal(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Привет, мир", "cp1251"), ("今天天气很好", "gbk"), ("表、です", "cp932")],
)
def test_other_scripts_need_their_encoding(write, text, encoding):
    path = write("a.txt", f"ok\n{text}\n".encode(encoding))
    assert "line 2" in refusal(path)
    assert "encoding=" in refusal(path)
    assert texts(path, encoding=encoding) == ["ok", text]


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("ok\nété é".encode()[:-1], {}, "line 2"),
        ("ok\nno".encode("utf-16")[:-1], {}, "line 2"),
        ("ok".encode("utf-16"), {"encoding": "latin-1"}, "byte-order mark"),
        (b"PK\x03\x04rest", {}, "save the sheet as CSV"),
        (bytes(range(256)) * 4, {}, "does not look like text"),
    ],
)
def test_what_is_not_text_is_refused(write, content, options, said):
    assert said in refusal(write("a.txt", content), **options)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_archives(write, suffix):
    data = COMPRESSORS[suffix](b"text,label\n" + b"a,1\n" * 50)
    for name in (f"a.csv.{suffix}", "a.csv"):
        assert samples(write(name, data)) == [{"text": "a", "label": "1"}] * 50
    for damaged in (data[:-6], data[:20] + bytes(9) + data[29:]):
        assert "cut off or damaged" in refusal(write(f"a.csv.{suffix}", damaged))


@pytest.mark.parametrize(
    ("name", "format", "start", "filler"),
    [
        ("a.txt", None, b"ok\n", b"x" * 100),
        ("a.txt", "paragraphs", b"\n", b"x" * 99 + b"\n"),
        ("a.txt", "text", b"", b"x" * 99 + b"\n"),
        ("a.csv", None, b'text,label\n"', b"x" * 99 + b"\n"),
        ("a.jsonl", None, b'{}\n{"a": "', b"x" * 100),
        ("a.json", None, b'[{},\n{"a": "', b"x" * 99 + b","),
    ],
)
def test_a_huge_record_is_refused_before_it_is_held(write, name, format, start, filler):
    path = write(name, gzip.compress(start + filler * 200_000, 1))
    tracemalloc.start()
    try:
        message = refusal(path, format, max_record_bytes=300_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert f"line {1 + bool(start)}: a record is larger than 300,000 bytes" in message
    assert "max_record_bytes=" in message
    assert peak < 5_000_000


@given(st.lists(st.tuples(line, line, line)), ends, encodings)
def test_parallel_files_are_read_back(write, rows, end, encoding):
    paths = {
        field: write(field, "".join(row[i] + end for row in rows).encode(encoding))
        for i, field in enumerate("abc")
    }
    found = whole_and_in_parts(t2a.read_parallel(**paths))
    assert found == [dict(zip("abc", row, strict=True)) for row in rows]


def test_parallel_files_must_be_equally_long(write):
    short, long = write("short", "a\nb"), write("long", "a\nb\nc\n")
    for pair in (t2a.read_parallel(x=short, y=long), t2a.read_parallel(x=long, y=short)):
        with pytest.raises(ValueError, match=r"long, line 3: .*short has no such line"):
            list(pair)
        with pytest.raises(ValueError, match="long, line 3"):
            [list(part) for part in pair.parts(1)]
    padded = t2a.read_parallel(x=write("padded", "a\nb\n\n \n"), y=short)
    assert whole_and_in_parts(padded) == [{"x": "a", "y": "a"}, {"x": "b", "y": "b"}]
    assert len(padded.parts(1)) > 1
