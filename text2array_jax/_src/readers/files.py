"""Opening a file: as bytes, whether compressed or not, and as text that can be cut into ranges."""

import bz2
import codecs
import contextlib
import gzip
import itertools
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeAlias, final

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

_COMPRESSIONS: dict[bytes, Callable[[str], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file: save it as CSV or plain text",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip, bz2 or xz",
    rb"%PDF-\d": "a PDF: extract its text first",
    rb"(?s).{257}ustar(\x00|  \x00)": "a tar archive: unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer: fetch the data with git lfs pull",
}
_CONTROLS = bytes([*range(1, 8), *range(14, 26)])
_LONG_NON_ASCII = re.compile(rb"[\x80-\xff]{6,}")
_BREAK = re.compile(r"(\n(?:[^\S\n]*\n)+)")
_NOT_UTF8 = (
    "{}: not UTF-8, so read as Windows-1252; pass {} to confirm that, or the file's own encoding"
)


def decompressor(path: str) -> Callable[[str], Any] | None:
    """What opens a compressed file, judged by its first bytes. None for a plain file."""
    with open(path, "rb") as file:
        start = file.read(10)
    return next((opener for magic, opener in _COMPRESSIONS.items() if re.match(magic, start)), None)


@contextlib.contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """Open the uncompressed content of a file."""
    opener = decompressor(path)
    if opener is None:
        with open(path, "rb") as file:
            yield file
        return
    try:
        with opener(path) as file:
            yield file
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None) is not None:
            raise
        raise ValueError(
            f"{path}: the archive is cut off or damaged ({error}): download or compress it again"
        ) from None


@final
@attrs.frozen
class TextFile:
    """A text file, or a byte range of one, with LF line ends. Its lines are numbered from 1."""

    path: str
    encoding: str | None  # None: UTF-8, or Windows-1252 for each line that is not
    bom_size: int  # bytes of the byte-order mark
    cr_ends: bool  # whether a lone CR ends a line
    limit: int  # the largest record, in bytes
    skip: int = 0  # lines at the start of the range to leave out
    start: int = 0
    stop: int | None = None
    quiet: bool = False  # whether to fall back on Windows-1252 without a warning

    @classmethod
    def open(cls, path: str, options: ReadOptions) -> tuple["TextFile", str]:
        """The file, and its first lines, decoded leniently to detect the format from."""
        with open_bytes(path) as file:
            data = file.read(BLOCK_BYTES)
        encoding, bom_size = _detect_encoding(path, data, options.encoding)
        head = _with_lf(data[bom_size:].decode(encoding or "utf-8", "replace"))
        cr_ends = head.count("\r") > head.count("\n")
        if cr_ends:
            head = head.replace("\r", "\n")
        if len(data) == BLOCK_BYTES:
            head = head[: head.rfind("\n") + 1] or head
        skip, limit = options.skip_rows or 0, options.max_record_bytes
        return cls(path, encoding, bom_size, cr_ends, limit, skip), _drop_lines(head, skip)

    @property
    def splittable(self) -> bool:
        """Whether a line can be found from a byte offset."""
        if self.start or self.stop is not None or self.cr_ends:
            return False
        return _keeps_ascii(self.encoding) and not decompressor(self.path)

    def cuts(self, size: int, advance: Advance) -> list[int]:
        """Offsets of records about ``size`` bytes apart, past the lines that are skipped."""
        total = os.path.getsize(self.path)
        if total <= size or not self.splittable:
            return []
        cuts: list[int] = []
        with open(self.path, "rb") as file:
            file.seek(self.bom_size)
            for _ in range(min(self.skip, total)):
                _pass_line(file)
            while file.tell() + size < total:
                advance(file, size)
                cuts.append(file.tell())
        return [cut for cut in cuts if cut < total]

    def between(self, start: int, stop: int | None) -> "TextFile":
        """The text between two line starts, which must be 0 or lie past the skipped lines."""
        if start:
            return attrs.evolve(self, start=start, stop=stop, bom_size=0, skip=0)
        return attrs.evolve(self, stop=stop)

    def place(self, line: int) -> Place:
        return Place(self.path, line, self.start)

    def error(self, line: int, problem: str, advice: str, *values: object) -> ValueError:
        return error_at(self.place(line), problem, advice, *values)

    def check_size(self, line: int, record: str) -> None:
        """Refuse a record that takes more than the limit as UTF-8."""
        if len(record) > self.limit // 4 and utf8_size(record) > self.limit:
            raise too_large(self.place(line), self.limit)

    def blocks(self, end: bytes = b"\n") -> Iterator[tuple[int, str]]:
        """Runs of text that close with ``end``, bar the last, each with its first line's number."""
        quiet = self.quiet
        for line, data in self._byte_blocks(end):
            codec = self.encoding if _keeps_ascii(self.encoding) else None
            try:
                block = data.decode(codec or "utf-8")
            except UnicodeDecodeError as error:
                bad_line = line + data.count(b"\n", 0, error.start)
                if self.encoding:
                    raise self._undecodable(bad_line, error) from None
                block = "\n".join(map(self._decode, itertools.count(line), data.split(b"\n")))
                if not quiet:
                    confirm = Option("encoding", "cp1252")
                    warn(message(_NOT_UTF8, self.place(bad_line), confirm))
                quiet = True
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

    def _decode(self, line: int, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            western = _decode_western(data)
            if western is None:
                raise self._undecodable(line, error) from None
            return western

    def _undecodable(self, line: int, error: UnicodeDecodeError) -> ValueError:
        expected = self.encoding or "UTF-8, and the line does not look like Windows-1252"
        problem = f"the bytes {error.object[error.start : error.end]!r} are not {expected}"
        advice = "set {encoding} to the file's own, or mend the file if it is cut off or damaged"
        return self.error(line, problem, advice)

    def _byte_blocks(self, end: bytes) -> Iterator[tuple[int, bytes]]:
        stream = self._read()
        if not _keeps_ascii(self.encoding):
            stream = self._as_utf8(stream)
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
            file.seek(self.start + self.bom_size)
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
                line += error.object[: error.start].decode(encoding, "replace").count("\n")
                raise self._undecodable(line, error) from None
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


def _detect_encoding(path: str, head: bytes, given: str | None) -> tuple[str | None, int]:
    """The encoding, and the size of the byte-order mark.

    An encoding of None stands for UTF-8 with Windows-1252 to fall back on.
    """
    if kinds := [kind for magic, kind in _NOT_TEXT.items() if re.match(magic, head)]:
        raise ValueError(f"{path} is {kinds[0]}")
    given = "utf-8" if given == "utf-8-sig" else given
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            if given not in (None, encoding, encoding[:6]):
                problem = f"{path} starts with the byte-order mark of {encoding}, so is not {given}"
                raise ValueError(message("{}: leave {encoding} out", problem))
            return encoding, len(mark)
    if given in ("utf-16", "utf-32"):
        return f"{given}-be" if head.startswith(b"\0") else f"{given}-le", 0
    return given or _unmarked_encoding(path, head[:4096]), 0


def _unmarked_encoding(path: str, head: bytes) -> str | None:
    """Tell UTF-16 and UTF-32 by where their zero bytes fall."""
    for encoding, step in (("utf-32", 4), ("utf-16", 2)):
        for order, low, high in (("le", 0, step - 1), ("be", step - 1, 0)):
            lows, highs = head[low::step].count(0), head[high::step].count(0)
            wide = step == 2 or head[1::4].count(0) + head[2::4].count(0) > len(head) * 3 / 8
            if wide and highs > max(1, 4 * lows, len(head) / step / 8):
                # Stray zeros in UTF-8 text can fall the same way, but not around its line ends.
                name = f"{encoding}-{order}"
                if head.decode(name, "replace").count("\n") * 2 >= head.count(b"\n") or highs > 64:
                    return name
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if controls > max(8, len(head) / 32):
        raise ValueError(message("{} does not look like text: if it is, set {encoding}", path))
    return None


def _keeps_ascii(encoding: str | None) -> bool:
    """Whether every byte under 128 is that ASCII character, so that bytes can be cut at one."""
    return encoding in (None, "utf-8", "ascii") or str(encoding).startswith(("iso8859", "cp125"))


def _decode_western(line: bytes) -> str | None:
    """A line that is not UTF-8, as Windows-1252. None if it is likelier to be something else."""
    lenient = line.decode("utf-8", "replace")
    broken = lenient.count("\ufffd")
    sound = len(lenient) - len(lenient.encode("ascii", "ignore")) - broken
    other_script = any(len(set(run)) > 4 for run in _LONG_NON_ASCII.findall(line))
    if sound > broken or other_script:
        return None
    try:
        return line.decode("cp1252")
    except UnicodeDecodeError:
        return None
