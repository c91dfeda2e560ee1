"""Opening a file: as bytes, whether compressed or not, and as text that can be cut into ranges."""

import codecs
import contextlib
import io
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.readers import encodings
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

_BREAK = re.compile(r"(\n(?:[^\S\n]*\n)+)")
_MEND_ENCODING = "set {encoding} to the file's own, or mend it if it is damaged or mixes encodings"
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
    options: ReadOptions
    encoding: str | None  # None: UTF-8, or the detected encoding for each block that is not
    cr_ends: bool  # whether a lone CR ends a line
    skip: int = 0  # lines at the start of the range to leave out
    start: int = 0
    stop: int | None = None
    quiet: bool = False  # whether to use a detected encoding without a warning

    @classmethod
    def open(cls, path: str, options: ReadOptions) -> tuple["TextFile", str]:
        """The file, and its first lines, decoded leniently to detect the format from."""
        with open_bytes(path) as file:
            data = file.read(BLOCK_BYTES)
        encoding = encodings.encoding_of_head(path, data, options.encoding)
        head = _with_lf(data.decode(encoding or "utf-8", "replace")).removeprefix("\ufeff")
        cr_ends = head.count("\r") > head.count("\n")
        if cr_ends:
            head = head.replace("\r", "\n")
        if len(data) == BLOCK_BYTES:
            head = head[: head.rfind("\n") + 1] or head
        skip = options.skip_rows or 0
        return cls(path, options, encoding, cr_ends, skip), _drop_lines(head, skip)

    @property
    def limit(self) -> int:
        """The largest record, in bytes."""
        return self.options.max_record_bytes

    @property
    def splittable(self) -> bool:
        """Whether a line can be found from a byte offset."""
        if self.start or self.stop is not None or self.cr_ends:
            return False
        return encodings.keeps_ascii(self.encoding) and not is_compressed(self.path)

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

    def too_large(self, line: int, advice: str = "", *values: object) -> ValueError:
        return too_large(self.place(line), self.limit, advice, *values)

    def blocks(self, end: bytes = b"\n") -> Iterator[tuple[int, str]]:
        """Runs of text that close with ``end``, bar the last, each with its first line's number."""
        codec = self.encoding if encodings.keeps_ascii(self.encoding) else "utf-8"
        detected = None
        for line, data in self._byte_blocks(end):
            try:
                block = data.decode(codec or "utf-8")
            except UnicodeDecodeError:
                detected = detected or codec or self._detect_encoding(end)
                with self._decoding(line, detected):
                    block = data.decode(detected)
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
                        raise self.too_large(first, ", or check {format}")
                if gap:
                    if held:
                        yield first, "\n".join(held)
                        held = []
                    line += lines.count("\n") + gap.count("\n")

    def _detect_encoding(self, end: bytes) -> str:
        """That of the first block that is not UTF-8. It is the whole file's, so all parts agree."""
        whole = self.between(0, None)
        for line, data in whole._byte_blocks(end):
            try:
                data.decode()
            except UnicodeDecodeError as error:
                place = whole.place(line + data.count(b"\n", 0, error.start))
                break
        encoding = encodings.encoding_of_block(data)
        if encoding != "utf-8" and not self.quiet:
            name = encodings.OLDER_ENCODINGS[encoding]
            warn(message(_GUESSED, place, name, Option("encoding", encoding)))
        return encoding

    @contextlib.contextmanager
    def _decoding(self, line: int, encoding: str) -> Iterator[None]:
        """Name the line of any bad bytes in a block that starts on ``line``."""
        try:
            yield
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
            problem = f"the bytes {error.object[error.start : error.end]!r} are not {encoding}"
            raise self.error(line, problem, _MEND_ENCODING) from None

    def _byte_blocks(self, end: bytes) -> Iterator[tuple[int, bytes]]:
        stream = self._read()
        if self.cr_ends or not encodings.keeps_ascii(self.encoding):
            stream = self._recoded(stream)
        if not self.start:
            stream = itertools.chain([next(stream, b"").removeprefix(codecs.BOM_UTF8)], stream)
        held: list[bytes] = []
        line, size = 1, 0
        for data in stream:
            # No read is over the limit, so only the record that began before it can be.
            tail = data.find(end)
            if size + (len(data) if tail < 0 else tail) > self.limit:
                raise self.too_large(line)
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

    def _recoded(self, stream: Iterator[bytes]) -> Iterator[bytes]:
        """Bytes that can be cut at LF: UTF-8 unless ASCII is kept, with no CR as a line end."""
        # Latin-1 passes any bytes through unchanged.
        unchanged = encodings.keeps_ascii(self.encoding)
        encoding, target = ("latin-1", "latin-1") if unchanged else (str(self.encoding), "utf-8")
        characters = codecs.getincrementaldecoder(encoding)()
        decoder = io.IncrementalNewlineDecoder(characters, translate=self.cr_ends)
        line = 1
        for data, following in itertools.pairwise(itertools.chain(stream, [b""])):
            with self._decoding(line, encoding):
                text = decoder.decode(data, final=not following)
            line += text.count("\n")
            yield text.encode(target)


def utf8_size(text: str) -> int:
    """The bytes that ``text`` takes as UTF-8."""
    return len(text) if text.isascii() else len(text.encode())


def _with_lf(text: str) -> str:
    # A CSV writer on a Windows text stream ends its rows with CR CR LF.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n") if "\r" in text else text


def _drop_lines(text: str, count: int) -> str:
    return "".join(text.split("\n", count)[count:])


def to_line(file: IO[bytes], size: int) -> None:
    """Advance past a line end."""
    file.seek(size - 1, os.SEEK_CUR)
    _pass_line(file)


def to_paragraph(file: IO[bytes], size: int) -> None:
    """Advance past a blank line."""
    to_line(file, size)
    while _pass_line(file):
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


def _pass_line(file: IO[bytes]) -> bool:
    """Pass a line of any length, and say whether it held more than white space."""
    filled = False
    while data := file.readline(BLOCK_BYTES):
        filled = filled or not data.isspace()
        if data.endswith(b"\n"):
            break
    return filled
