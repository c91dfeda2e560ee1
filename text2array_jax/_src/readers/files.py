"""Opening a file: as bytes, whether compressed or not, and as text that can be cut into ranges."""

import codecs
import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple, TypeAlias, final

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.messages import Option, error_at, message, record_too_large
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.urls import file_size, open_file
from text2array_jax._src.readers import encodings
from text2array_jax._src.readers.options import ReadOptions

#: How much of a file is read at a time.
BLOCK_BYTES = 2**18
#: Moves a file from the start of a record to the start of one at least so many bytes further on.
Advance: TypeAlias = Callable[[IO[bytes], int], None]
#: Pieces of text, each after the number of its first line.
NumberedText: TypeAlias = Iterator[tuple[int, str]]

_EXCERPT_BYTES = 4096  # from which chardet tells the encoding
_BREAK = re.compile(r"(\n(?:[^\S\n]*\n)+)")
_MEND_ENCODING = "set {encoding} to the file's own, or mend it if it is damaged or mixes encodings"
_GUESSED = "{}: not UTF-8, so read as {}; pass {} to confirm that, or the file's own encoding"


@contextlib.contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """Open the uncompressed content of a file."""
    from xopen import xopen

    with open_file(path) as raw:  # which has no name, so xopen goes by the content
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
    with open_file(path) as raw, open_bytes(path) as file:
        return raw.read(16) != file.read(16)


def read_blocks(
    path: str, start: int = 0, stop: int | None = None, size: int = BLOCK_BYTES
) -> Iterator[bytes]:
    """A range of the uncompressed content, at most ``size`` bytes at a time."""
    with open_bytes(path) as file:
        file.seek(start)
        while data := file.read(size if stop is None else min(size, stop - file.tell())):
            yield data


def count_lines(path: str, start: int, stop: int | None) -> int:
    """How many lines end between two offsets."""
    return sum(data.count(b"\n") for data in read_blocks(path, start, stop))


@stored("place", "path number start unit")
class FilePlace(NamedTuple):
    """A line or row of a file, counted from 1 at byte ``start``."""

    path: str
    number: int
    start: int = 0
    unit: str = "line"

    def __str__(self) -> str:
        before = count_lines(self.path, 0, self.start) if self.start else 0
        return f"{self.path}, {self.unit} {before + self.number}"


@final
@attrs.define
class TextFile:
    """A text file, or a byte range of one, with LF line ends. Its lines are numbered from 1."""

    path: str
    options: ReadOptions
    encoding: str | None  # None: UTF-8, until reading meets other bytes and detects theirs
    mark: int  # the size of its byte-order mark
    line_end: str  # CR if a lone one ends a line, else LF
    head: str  # the file's first lines, decoded leniently, to guess from
    skip: int = 0  # lines at the start of the range to leave out
    start: int = 0
    stop: int | None = None

    @classmethod
    def open(cls, path: str, options: ReadOptions) -> "TextFile":
        data = b"".join(read_blocks(path, stop=BLOCK_BYTES))
        encoding = encodings.encoding_of_head(path, data, options.encoding)
        bom = "\ufeff".encode(encoding or "utf-8", "ignore")
        mark = len(bom) if data.startswith(bom) else 0
        head = _with_lf(data[mark:].decode(encoding or "utf-8", "replace"))
        line_end = "\r" if head.count("\r") > head.count("\n") else "\n"
        head = head.replace(line_end, "\n")
        if len(data) == BLOCK_BYTES:
            head = head[: head.rfind("\n") + 1] or head
        skip = options.skip_rows or 0
        return cls(path, options, encoding, mark, line_end, _drop_lines(head, skip), skip)

    @property
    def splittable(self) -> bool:
        """Whether a line can be found from a byte offset: the byte 10 ends each, and only that."""
        keeps_ascii = (self.encoding or "utf-8").startswith(("utf-8", "ascii", "iso8859", "cp125"))
        return keeps_ascii and self.line_end == "\n" and not is_compressed(self.path)

    def cuts(self, advance: Advance, size: int) -> list[int]:
        """Offsets of records about ``size`` bytes apart, past the lines that are skipped."""
        total = file_size(self.path)
        if total <= size or not self.splittable:
            return []
        cuts: list[int] = []
        with open_file(self.path) as file:
            file.seek(next(line_offsets(self.path, [self.skip])) or self.mark)
            while file.tell() + size < total:
                advance(file, size)
                cuts.append(file.tell())
        return [cut for cut in cuts if cut < total]

    def between(self, start: int, stop: int | None) -> "TextFile":
        """The text between two line starts, which must be 0 or lie past the skipped lines."""
        return attrs.evolve(self, start=start, stop=stop, skip=0 if start else self.skip)

    def place(self, line: int) -> FilePlace:
        return FilePlace(self.path, line, self.start)

    def error(self, line: int, problem: str, advice: str, *values: object) -> ValueError:
        return error_at(self.place(line), problem, advice, *values)

    def check_size(self, line: int, size: int, advice: str = "") -> None:
        """Refuse a record of ``size`` bytes if that is over the limit."""
        if size > (limit := self.options.max_record_bytes):
            raise record_too_large(self.place(line), limit, advice)

    def blocks(self, end: str = "\n") -> NumberedText:
        """Runs of text that close with ``end``, bar the last."""
        held: list[str] = []
        line, size = 1, 0
        texts = self._decoded() if self.line_end == "\n" else _cr_as_lf(self._decoded())
        try:
            for text in itertools.chain(filter(None, texts), [""]):  # "" stands for the end
                # Text in another encoding has at least one byte for each character.
                size_of = utf8_size if self.encoding in (None, "utf-8") else len
                # No read is over the limit, so only the record that began before it can be.
                size += size_of(text.partition(end)[0])
                self.check_size(line, size)
                whole, found, rest = text.rpartition(end)
                if found or not text:
                    block = "".join([*held, whole, found]).removesuffix("\r")  # the last line's end
                    if kept := _drop_lines(block, self.skip + 1 - line):
                        yield max(line, self.skip + 1), _with_lf(kept)
                    held, size, line = [], size_of(rest), line + block.count("\n")
                held.append(rest)
        except UnicodeDecodeError as error:
            data, encoding = error.object, str(self.encoding)
            line += "".join(held).count("\n")
            line += data[: error.start].decode(encoding, "replace").count(self.line_end)
            problem = f"the bytes {data[error.start : error.end]!r} are not {encoding}"
            raise self.error(line, problem, _MEND_ENCODING) from None

    def lines(self) -> NumberedText:
        """Each line, without its end."""
        return itertools.chain.from_iterable(
            enumerate(block.removesuffix("\n").split("\n"), line) for line, block in self.blocks()
        )

    def paragraphs(self) -> NumberedText:
        """Each run of lines between blank ones."""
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
                    self.check_size(first, size, ", or check {format}")
                if gap:
                    if held:
                        yield first, "\n".join(held)
                        held = []
                    line += lines.count("\n") + gap.count("\n")

    def _decoded(self) -> Iterator[str]:
        """The text of each read. An unknown encoding is taken for UTF-8 until that fails."""
        size, known = min(BLOCK_BYTES, self.options.max_record_bytes), self.encoding
        stream = read_blocks(self.path, self.start or self.mark, self.stop, size)
        try:
            yield from codecs.iterdecode(stream, known or "utf-8")
        except UnicodeDecodeError as error:
            if known:
                raise
            self.encoding = self.encoding or self._detect()  # another pass may have been first
            yield from codecs.iterdecode(itertools.chain([error.object], stream), self.encoding)

    def _detect(self) -> str:
        """The encoding, judged from the start of the file so that all its parts agree."""
        excerpt, line = b"", 1
        for data in read_blocks(self.path):
            if excerpt.isascii():  # the warning names the first line that is not
                line += re.split(rb"[\x80-\xff]", data, maxsplit=1)[0].count(self.line_end.encode())
            had_other_bytes = "\ufffd" in excerpt.decode("utf-8", "replace")
            excerpt = encodings.around_non_ascii(excerpt + data)[:_EXCERPT_BYTES]
            if had_other_bytes or len(excerpt) == _EXCERPT_BYTES:
                break
        encoding = encodings.encoding_of_excerpt(excerpt)
        if name := encodings.OLDER_ENCODINGS.get(encoding):
            warn(message(_GUESSED, FilePlace(self.path, line), name, Option("encoding", encoding)))
        return encoding


def utf8_size(text: str) -> int:
    """The bytes that ``text`` takes as UTF-8."""
    return len(text) if text.isascii() else len(text.encode())


def _with_lf(text: str) -> str:
    # A CSV writer on a Windows text stream ends its rows with CR CR LF.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n") if "\r" in text else text


def _cr_as_lf(texts: Iterator[str]) -> Iterator[str]:
    for before, text in itertools.pairwise(itertools.chain([""], texts)):
        yield re.sub("\r\n?", "\n", text.removeprefix("\n") if before.endswith("\r") else text)


def _drop_lines(text: str, count: int) -> str:
    return "".join(text.split("\n", count)[count:]) if count > 0 else text


def to_line(file: IO[bytes], size: int) -> None:
    """Advance past a line end."""
    file.seek(size - 1, os.SEEK_CUR)
    _pass_line(file)


def to_paragraph(file: IO[bytes], size: int) -> None:
    """Advance past a blank line."""
    to_line(file, size)
    while _pass_line(file):
        pass


def line_offsets(path: str, steps: Iterable[int]) -> Iterator[int]:
    """The offset after each of ``steps`` further lines, or the end of the file."""
    with open_file(path) as file:
        for step in steps:
            while step > 0 and (data := file.read(2**13)):
                if (step := step - data.count(b"\n")) <= 0:  # too far: back to the line end due
                    file.seek(len(data.rsplit(b"\n", 1 - step)[0]) + 1 - len(data), os.SEEK_CUR)
            yield file.tell()


def _pass_line(file: IO[bytes]) -> bool:
    """Pass a line of any length, and say whether it held more than white space."""
    filled = False
    while data := file.readline(BLOCK_BYTES):
        filled = filled or not data.isspace()
        if data.endswith(b"\n"):
            break
    return filled
