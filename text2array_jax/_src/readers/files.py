"""Opening a file: as bytes, whether compressed or not, and as text that can be cut into ranges."""

import codecs
import contextlib
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.readers.options import (
    BLOCK_BYTES,
    Option,
    Place,
    ReadOptions,
    error_at,
    message,
    too_large,
)

#: Moves a file from the start of a record to the start of one at least so many bytes further on.
Advance: TypeAlias = Callable[[IO[bytes], int], None]

_UNICODE = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_NAMES = {
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "gb18030": "GB18030",
    "cp932": "Shift JIS",
}
_ENCODINGS = ("utf-8", *_UNICODE, *_NAMES)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_TOKEN_IDS = "an array, not text: open token ids with Dataset.from_tokens"
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file: save it as CSV or plain text",
    rb"\x93NUMPY": _TOKEN_IDS,
    rb"%PDF-\d": "a PDF: extract its text first",
    rb"(?s).{257}ustar(\x00|  \x00)": "a tar archive: unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer: fetch the data with git lfs pull",
}
_CONTROLS = re.compile(rb"[\x01-\x07\x0e-\x19]")
_BREAK = re.compile(r"(\n(?:[^\S\n]*\n)+)")
_GUESSED = "{}: not UTF-8, so read as {}; pass {} to confirm that, or the file's own encoding"


@contextlib.contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """Open the uncompressed content of a file."""
    from xopen import xopen

    # A file opened by its descriptor has no name, so xopen goes by the content.
    with open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb") as raw:
        try:
            with xopen(raw, "rb", threads=0) as file:
                yield file
        except Exception as error:  # each decompressor has error classes of its own
            if isinstance(error, ValueError | MemoryError) or getattr(error, "errno", None):
                raise
            problem = f"{path}: the archive is cut off or damaged ({error})"
            raise ValueError(f"{problem}: download or compress it again") from None


def is_compressed(path: str) -> bool:
    """Whether the content differs from the bytes on disk."""
    with open(path, "rb") as raw, open_bytes(path) as file:
        return raw.read(16) != file.read(16)


@final
@attrs.frozen
class TextFile:
    """A text file, or a byte range of one, with LF line ends. Its lines are numbered from 1."""

    path: str
    encoding: str | None  # None: UTF-8, or the detected encoding for each block that is not
    cr_ends: bool  # whether a lone CR ends a line
    limit: int  # the largest record, in bytes
    skip: int = 0  # lines at the start of the range to leave out
    start: int = 0
    stop: int | None = None
    quiet: bool = False  # whether to use a detected encoding without a warning

    @classmethod
    def open(cls, path: str, options: ReadOptions) -> tuple["TextFile", str]:
        """The file, and its first lines, decoded leniently to detect the format from."""
        with open_bytes(path) as file:
            data = file.read(BLOCK_BYTES)
        encoding = _encoding_of_head(path, data, options.encoding)
        head = _with_lf(data.decode(encoding or "utf-8", "replace")).removeprefix("\ufeff")
        cr_ends = head.count("\r") > head.count("\n")
        if cr_ends:
            head = head.replace("\r", "\n")
        if len(data) == BLOCK_BYTES:
            head = head[: head.rfind("\n") + 1] or head
        skip, limit = options.skip_rows or 0, options.max_record_bytes
        return cls(path, encoding, cr_ends, limit, skip), _drop_lines(head, skip)

    @property
    def splittable(self) -> bool:
        """Whether a line can be found from a byte offset."""
        if self.start or self.stop is not None or self.cr_ends:
            return False
        return _keeps_ascii(self.encoding) and not is_compressed(self.path)

    def cuts(self, size: int, advance: Advance) -> list[int]:
        """Offsets of records about ``size`` bytes apart, past the lines that are skipped."""
        total = os.path.getsize(self.path)
        if total <= size or not self.splittable:
            return []
        cuts: list[int] = []
        with open(self.path, "rb") as file:
            file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
            for _ in range(min(self.skip, total)):
                _pass_line(file)
            while file.tell() + size < total:
                advance(file, size)
                cuts.append(file.tell())
        return [cut for cut in cuts if cut < total]

    def between(self, start: int, stop: int | None) -> "TextFile":
        """The text between two line starts, which must be 0 or lie past the skipped lines."""
        return attrs.evolve(self, start=start, stop=stop, skip=0 if start else self.skip)

    def place(self, line: int) -> Place:
        return Place(self.path, line, self.start)

    def error(self, line: int, problem: str, advice: str, *values: object) -> ValueError:
        return error_at(self.place(line), problem, advice, *values)

    def blocks(self, end: bytes = b"\n") -> Iterator[tuple[int, str]]:
        """Runs of text that close with ``end``, bar the last, each with its first line's number."""
        codec = self.encoding if self.encoding and _keeps_ascii(self.encoding) else "utf-8"
        detected = None
        for line, data in self._byte_blocks(end):
            try:
                block = data.decode(codec)
            except UnicodeDecodeError:
                detected = detected or self.encoding or self._detect_encoding(end)
                block = self._decode(line, data, detected)
            if line <= self.skip:
                block, line = _drop_lines(block, self.skip + 1 - line), self.skip + 1
            if block:
                yield line, _with_lf(block)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number and text."""
        return itertools.chain.from_iterable(
            enumerate(block.removesuffix("\n").split("\n"), line) for line, block in self.blocks()
        )

    def paragraphs(self) -> Iterator[tuple[int, str]]:
        """Each run of lines between blank ones, with the number of its first line."""
        held: list[str] = []
        first = size = 0
        for line, block in itertools.chain(self.blocks(), [(0, "\n")]):
            # The added line end makes a blank first line a break like any other.
            runs = _BREAK.split("\n" + block.removesuffix("\n") + "\n")
            line -= 1
            for lines, gap in itertools.zip_longest(runs[::2], runs[1::2]):
                if content := lines.strip("\n"):
                    if not held:
                        first, size = line + lines.startswith("\n"), -1
                    held.append(content)
                    size += utf8_size(content) + 1
                    if size > self.limit:
                        raise too_large(self.place(first), self.limit, ", or check {format}")
                if gap:
                    if held:
                        yield first, "\n".join(held)
                        held = []
                    line += lines.count("\n") + gap.count("\n")

    def _detect_encoding(self, end: bytes) -> str:
        """That of the first block that is not UTF-8. It is the whole file's, so all parts agree."""
        whole = self.between(0, None)
        line, data = next(block for block in whole._byte_blocks(end) if not _is_utf8(block[1]))
        encoding = _detect(b"\n" + data)  # or text that starts "BM" would pass for an image
        if encoding is None or encoding.startswith("utf"):
            return "utf-8"
        if _could_be_western(data):
            encoding = "cp1252"
        if not self.quiet:
            line += next(i for i, each in enumerate(data.split(b"\n")) if not _is_utf8(each))
            warn(
                message(_GUESSED, whole.place(line), _NAMES[encoding], Option("encoding", encoding))
            )
        return encoding

    def _decode(self, line: int, data: bytes, encoding: str) -> str:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            raise self._undecodable(line, error, encoding) from None

    def _undecodable(self, first: int, error: UnicodeDecodeError, encoding: str) -> ValueError:
        line = first + error.object[: error.start].decode(encoding, "replace").count("\n")
        problem = f"the bytes {error.object[error.start : error.end]!r} are not {encoding}"
        advice = "set {encoding} to the file's own, or mend it if it is damaged or mixes encodings"
        return self.error(line, problem, advice)

    def _byte_blocks(self, end: bytes) -> Iterator[tuple[int, bytes]]:
        stream = self._read()
        if not _keeps_ascii(self.encoding):
            stream = self._as_utf8(stream)
        if not self.start:
            stream = itertools.chain([next(stream, b"").removeprefix(codecs.BOM_UTF8)], stream)
        if self.cr_ends:
            stream = _cr_as_lf(stream)
        held: list[bytes] = []
        line, size = 1, 0
        for data in stream:
            # No read is over the limit, so only the record that began before it can be.
            tail = data.find(end)
            if size + (len(data) if tail < 0 else tail) > self.limit:
                raise too_large(self.place(line), self.limit)
            cut = data.rfind(end) + 1
            if cut:
                block = b"".join([*held, data[:cut]])
                held, size = [], 0
                yield line, block
                line += block.count(b"\n")
            held.append(data[cut:])
            size += len(data) - cut
        if size:
            yield line, b"".join(held).removesuffix(b"\r")

    def _read(self) -> Iterator[bytes]:
        step = min(BLOCK_BYTES, self.limit)
        with open_bytes(self.path) as file:
            file.seek(self.start)
            stop = sys.maxsize if self.stop is None else self.stop
            while data := file.read(min(step, stop - file.tell())):
                yield data

    def _as_utf8(self, stream: Iterator[bytes]) -> Iterator[bytes]:
        encoding = str(self.encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
        line = 1
        for data in itertools.chain(stream, [b""]):
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                raise self._undecodable(line, error, encoding) from None
            line += text.count("\n")
            yield text.encode()


def utf8_size(text: str) -> int:
    """The bytes that ``text`` takes as UTF-8."""
    return len(text) if text.isascii() else len(text.encode())


def _with_lf(text: str) -> str:
    # A CSV writer on a Windows text stream ends its rows with CR CR LF.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n") if "\r" in text else text


def _drop_lines(text: str, count: int) -> str:
    return "".join(text.split("\n", count)[count:])


def _cr_as_lf(stream: Iterator[bytes]) -> Iterator[bytes]:
    after_cr = False
    for data in filter(None, stream):
        rest = data.removeprefix(b"\n") if after_cr else data
        after_cr = data.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def to_line(file: IO[bytes], size: int) -> None:
    """Advance past a line end."""
    file.seek(size - 1, os.SEEK_CUR)
    _pass_line(file)


def to_paragraph(file: IO[bytes], size: int) -> None:
    """Advance past a blank line."""
    to_line(file, size)
    while _pass_line(file) is False:
        pass


def line_offsets(path: str, counts: Iterable[int]) -> Iterator[int]:
    """The offset after each of the ascending ``counts`` of lines, as far as the file goes."""
    ends = np.empty(0, np.int64)
    before = 0
    with open(path, "rb") as file:
        for count in counts:
            while count > before + len(ends):
                start, block = file.tell(), file.read(BLOCK_BYTES)
                if not block:
                    return
                before += len(ends)
                ends = start + 1 + np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            yield int(ends[count - before - 1])


def _pass_line(file: IO[bytes]) -> bool | None:
    """Pass a line of any length. Whether it was blank, or None at the end of the file."""
    blank = None
    while data := file.readline(BLOCK_BYTES):
        blank = blank is not False and data.isspace()
        if data.endswith(b"\n"):
            break
    return blank


def _detect(data: bytes) -> str | None:
    import chardet

    found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
    return found and codecs.lookup(found).name


def _could_be_western(data: bytes) -> bool:
    """Whether ``data`` is valid Windows-1252, and has no word of another script.

    Release 0.1 read such text so, while chardet may take a lone ``£`` or ``à`` for Cyrillic.
    """
    words = re.findall(rb"[\x80-\xff]{6,}", data)
    valid = "\ufffd" not in data.decode("cp1252", "replace")
    return valid and all(len(set(word)) <= 4 for word in words)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _encoding_of_head(path: str, head: bytes, given: str | None) -> str | None:
    """The encoding that is given, or that must be known before lines can be cut, if any."""
    if kinds := [kind for magic, kind in _NOT_TEXT.items() if re.match(magic, head)]:
        raise ValueError(f"{path} is {kinds[0]}")
    marked, start = head.startswith(_MARKS), head[:4096]
    found = _detect(start) if marked or b"\0" in start else None
    found, given = (name and name.removesuffix("-sig") for name in (found, given))
    if marked and given and not given.startswith(str(found)):
        problem = f"{path} starts with the byte-order mark of {found}, so is not {given}"
        raise ValueError(message("{}: leave {encoding} out", problem))
    if marked:
        return found
    if given in ("utf-16", "utf-32"):
        return f"{given}-be" if head.startswith(b"\0") else f"{given}-le"
    if given:
        return given
    if path.lower().endswith(".bin") and (b"\0" in head or _CONTROLS.search(start)):
        raise ValueError(f"{path} is {_TOKEN_IDS}")
    # Stray zeros in UTF-8 text can pass for UTF-16, but they fall on even and odd bytes alike.
    fewer, more = sorted([start[::2].count(0), start[1::2].count(0)])
    alternating = more > max(1, 4 * fewer, len(start) / 16)
    if found in _UNICODE and (alternating or found.startswith("utf-32")):
        return found
    controls = len(_CONTROLS.findall(start))
    if controls > max(8, len(start) / 32) or (alternating and more > len(start) / 3):
        raise ValueError(message("{} does not look like text: if it is, set {encoding}", path))
    return None


def _keeps_ascii(encoding: str | None) -> bool:
    """Whether every byte under 128 is that ASCII character, so that bytes can be cut at one."""
    return encoding in (None, "utf-8", "ascii") or str(encoding).startswith(("iso8859", "cp125"))
