"""Lines, paragraphs, whole texts, parallel files, encodings and compression."""

import bz2
import gzip
import io
import lzma
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

import text2array_jax as t2a
from tests.readers.checks import refusal, samples, whole_and_in_parts

line = st.text(st.sampled_from('ab \t",é\x85\u2028\x0c😀'), max_size=8)
ends = st.sampled_from(["\n", "\r\n", "\r"])
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])


def zstd(data):
    out = io.BytesIO()
    with xopen(out, "wb", threads=0, format="zst") as file:
        file.write(data)
    return out.getvalue()


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}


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
    for width in (12, 13, 14, 15, 40, 41):
        lines = [f"line {i}".ljust(width, "\0") for i in range(200)]
        assert texts(write("a.txt", "\n".join(lines))) == lines


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize(
    "lines", [["a"], ["[]"], ["__ __"], ["a,1", "b"], ["Привет, мир"], ["今天天气很好 ok"]]
)
def test_a_short_wide_file_needs_no_mark(write, lines, encoding):
    assert texts(write("a.txt", ("\n".join(lines) + "\n").encode(encoding))) == lines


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
    ("lines", "encoding"),
    [
        (["it costs £5 each, or £9 for two"] * 20 + ["ok Ì© a Ìä b Ì© c Ì©"], "cp1252"),
        (["it costs £5"], "cp1252"),
        (["Il est à Paris."], "cp1252"),
        ([f"item {i} £{i * 37}" for i in range(300)], "cp1252"),
        (["caf\0é"], "cp1252"),
        (["In plain English first."] * 2000 + ["Сегодня хорошая погода"] * 3, "cp1251"),
        (["BMW wächst", "Müller fährt größere Wagen"], "cp1252"),
        (["ok", "Привет, мир", "Сегодня хорошая погода"], "cp1251"),
        (["ok", "今天天气很好", "我们一起去公园散步"], "gb18030"),
        (["ok", "今日はいい天気です。", "表を見てください。"], "cp932"),
    ],
)
def test_a_detected_encoding_is_named_in_one_warning(write, lines, encoding):
    path = write("a.txt", "\n".join(lines).encode(encoding))
    with pytest.warns(UserWarning, match=f"read as .+; pass encoding='{encoding}'") as caught:
        assert [sample["text"] for sample in t2a.read(path)] == lines
    assert len(caught) == 1
    assert texts(path, encoding=encoding) == lines


def test_every_part_is_read_in_the_encoding_of_the_whole_file(write):
    lines = ["Le café était très bon, et déjà payé.", "€5"]
    with pytest.warns(UserWarning, match="line 1: not UTF-8, so read as Windows-1252"):
        assert texts(write("a.txt", "\n".join(lines).encode("cp1252"))) == lines


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("Le café était payé", "cp1252"),
        ("我们一起去公园散步", "gb18030"),
        ("表を見てください。", "cp932"),
    ],
)
def test_a_detected_encoding_holds_from_one_read_to_the_next(write, line, encoding, end):
    lines = [f"{i} {line}" for i in range(30_000)]
    path = write("a.txt", end.join(lines).encode(encoding))
    with pytest.warns(UserWarning, match=f"encoding='{encoding}'") as caught:
        assert [sample["text"] for sample in t2a.read(path)] == lines
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "sep=;\ntext;label\ncafé;1\n", {}),
        ("a.tsv", 'text\tlabel\n"café"\t1\n', {"quoting": True}),
        ("a.json", '{"data": [{"text": "café"}], "by": "Zoë"}', {"records": "data"}),
    ],
)
def test_a_file_that_is_looked_at_twice_warns_once(write, name, content, options):
    with pytest.warns(UserWarning, match="Windows-1252") as caught:
        [sample] = t2a.read(write(name, content.encode("cp1252")), **options)
    assert (sample["text"], len(caught)) == ("café", 1)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_line_is_measured_in_the_bytes_of_its_file(write, encoding):
    path, size = write("a.txt", "a\nété é\n".encode(encoding)), len("été é".encode(encoding))
    assert texts(path, encoding=encoding, max_record_bytes=size) == ["a", "été é"]
    assert "line 2: a record" in refusal(path, encoding=encoding, max_record_bytes=size - 1)


def test_windows_bytes_that_pass_for_utf_8_do_not_decide(write):
    lines = ["NESCAFÉ® Gold", *["a plain line"] * 30_000, "café crème"]
    with pytest.warns(UserWarning, match="line 1: not UTF-8, so read as Windows-1252"):
        read = list(t2a.read(write("a.txt", "\n".join(lines).encode("cp1252"))))
    assert [sample["text"] for sample in read[1:]] == lines[1:]


@pytest.mark.parametrize("ascii_bytes", [30_000, 2**18 - 2, 2**18 - 1])
@pytest.mark.parametrize(
    ("words", "encoding"),
    [("Сегодня хорошая погода", "cp1251"), ("我们一起去公园散步", "gb18030")],
)
def test_a_script_is_found_late_in_a_long_line(write, ascii_bytes, words, encoding):
    line = ("in plain English " * 20_000)[:ascii_bytes] + " ".join([words] * 3)
    with pytest.warns(UserWarning, match=f"encoding='{encoding}'"):
        assert list(t2a.read(write("a.txt", line.encode(encoding)))) == [{"text": line}]


def test_the_parts_of_a_table_do_not_repeat_its_warning(write):
    path = write("a.csv", ("text,label\n" + "café noir,1\n" * 100).encode("cp1252"))
    with pytest.warns(UserWarning, match="Windows-1252") as caught:
        parts = [list(part) for part in t2a.read(path).parts(100)]
    assert len(parts) > 5
    assert [sample["text"] for part in parts for sample in part] == ["café noir"] * 100
    assert len(caught) == 1


def test_a_mark_that_shares_bytes_with_the_text_stays(write):
    path = write("a.txt", "\ufeffété".encode("utf-7"))
    assert texts(path, encoding="utf-7") == ["\ufeffété"]


@pytest.mark.parametrize("size", [1000, 2**14, 10**5])
def test_parallel_parts_stay_in_step_over_many_reads(write, size):
    pairs = [{"a": str(i), "b": "b" * (i % 31)} for i in range(20_000)]
    paths = {key: write(key, "".join(pair[key] + "\n" for pair in pairs)) for key in "ab"}
    parts = t2a.read_parallel(**paths).parts(size)
    assert len(parts) > 3
    assert [sample for part in parts for sample in part] == pairs


@pytest.mark.parametrize("above", [500, 30_000])
def test_a_late_stray_byte_does_not_change_a_utf_8_file_s_encoding(write, above):
    content = "été déjà\n".encode() * above + b"caf\xe9 noir\n" + "été\n".encode()
    assert f"line {above + 1}: the bytes" in refusal(write("a.txt", content))


def test_a_stray_byte_in_utf_8_is_an_error_with_its_line(write):
    message = refusal(write("a.txt", "été déjà\n".encode() * 50 + b"caf\xe9\n"))
    assert "line 51" in message
    assert "mixes encodings" in message


@pytest.mark.parametrize("start", ["BM", "ID3", "\x1b[1m", '<meta charset="cp1251">'])
def test_utf_8_is_text_whatever_it_starts_with(write, start):
    assert texts(write("a.txt", f"{start} é\n")) == [f"{start} é"]


@pytest.mark.parametrize("dtype", [np.uint16, np.int32])
@pytest.mark.parametrize("size", [200, 50_000])
def test_token_ids_are_sent_to_from_tokens(tmp_path, dtype, size):
    ids = np.random.default_rng(0).integers(0, size, 5000).astype(dtype)
    np.save(tmp_path / "a.npy", ids)
    ids.tofile(tmp_path / "a.bin")
    assert "from_tokens" in refusal(tmp_path / "a.npy")
    assert "from_tokens" in refusal(tmp_path / "a.bin")


def test_a_misleading_extension_does_no_harm(write):
    assert texts(write("a.txt.gz", "a\nb\n")) == texts(write("a.bin", "a\nb\n")) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("ok\nété é".encode()[:-1], {}, "line 2"),
        ("ok\nno".encode("utf-16")[:-1], {}, "line 2"),
        ("ok".encode("utf-16"), {"encoding": "latin-1"}, "byte-order mark"),
        (b"PK\x03\x04rest", {}, "save the sheet as CSV"),
        (bytes(range(256)) * 4, {}, "does not look like text"),
        (np.arange(100, dtype="<u2").tobytes(), {}, "does not look like text"),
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
        ("a.csv", None, b'text,label\n"', b'say ""hi""\n' * 9),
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
