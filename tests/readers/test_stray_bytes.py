"""UTF-8 with a few stray bytes is damaged UTF-8, and not text in an older encoding."""

import pytest

import text2array_jax as t2a
from tests.readers.checks import refusal


@pytest.mark.parametrize("line", ["été déjà", "it’s fine", "Привет, мир", "今天天气很好", "ok 🙂"])
@pytest.mark.parametrize("stray", [b"caf\xe9", b"\x93hi\x94", b"\x81", "wait…".encode()[:-1]])
@pytest.mark.parametrize(("above", "below"), [(50, 0), (0, 50), (2, 2)])
def test_the_error_names_the_line_of_the_stray_bytes(write, line, stray, above, below):
    lines = [*[line.encode()] * above, stray, *[line.encode()] * below]
    assert f"line {above + 1}: the bytes" in refusal(write("a.txt", b"\n".join(lines) + b"\n"))


@pytest.mark.parametrize(
    ("line", "encoding"),
    [("NESCAFÉ® café", "cp1252"), ("„groß“", "cp1252"), ("一些学校没有图书馆", "gb18030")],
)
def test_bytes_that_are_utf_8_by_chance_do_not_make_a_file_utf_8(write, line, encoding):
    content = f"{line}\n".encode(encoding) * 20
    assert not content.decode("utf-8", "ignore").isascii()
    with pytest.warns(UserWarning, match=f"encoding='{encoding}'"):
        assert list(t2a.read(write("a.txt", content))) == [{"text": line}] * 20
