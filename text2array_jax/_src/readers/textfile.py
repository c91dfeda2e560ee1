"""A text file, or a byte range of one, streamed as blocks, lines or groups of lines."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.readers.decoding import decode_western, detect_encoding, keeps_ascii
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.paths import decompressor, open_bytes
from text2array_jax._src.readers.places import BLOCK_BYTES, Place, too_large

_BREAK = re.compile(r"(\n(?:[^\S\n]*\n)+)")


@attrs.frozen(kw_only=True)
class TextFile:
    """Text with LF line ends. Lines are numbered from 1 at the start of the range."""

    path: str
    encoding: str | None  # None: UTF-8, or Windows-1252 for each line that is not
    mark: int  # bytes of byte-order mark
    cr_ends: bool  # whether a lone CR ends a line
    limit: int
    skip: int = 0  # lines at the start of the range to leave out
    start: int = 0
    stop: int | None = None
    quiet: bool = False

    @classmethod
    def open(cls, path: str, options: ReadOptions) -> tuple["TextFile", str]:
        """The file, and its first lines, decoded leniently to detect the format from."""
        with open_bytes(path) as file:
            data = file.read(BLOCK_BYTES)
        encoding, mark = detect_encoding(path, data, options.encoding)
        head = _with_lf(data[mark:].decode(encoding or "utf-8", "replace"))
        cr_ends = head.count("\r") > head.count("\n")
        if cr_ends:
            head = head.replace("\r", "\n")
        if len(data) == BLOCK_BYTES:
            head = head[: head.rfind("\n") + 1] or head
        skip, limit = options.skip_rows or 0, options.max_record_bytes
        text = cls(path=path, encoding=encoding, mark=mark, cr_ends=cr_ends, limit=limit, skip=skip)
        return text, _drop_lines(head, skip)

    @property
    def splittable(self) -> bool:
        """Whether a line can be found from a byte offset."""
        whole = self.start == 0 and self.stop is None
        return (
            whole and keeps_ascii(self.encoding) and not (self.cr_ends or decompressor(self.path))
        )

    def cut(self, offsets: Iterable[int]) -> list["TextFile"]:
        """The ranges between line starts, which must lie past the skipped lines."""
        edges = [*offsets, self.stop]
        return [attrs.evolve(self, stop=edges[0])] + [
            attrs.evolve(self, start=start or 0, stop=stop, mark=0, skip=0)
            for start, stop in itertools.pairwise(edges)
        ]

    def between(self, start: int, stop: int | None) -> "TextFile":
        """The text between two line starts, which must be 0 or lie past the skipped lines."""
        if start:
            return attrs.evolve(self, start=start, stop=stop, mark=0, skip=0)
        return attrs.evolve(self, stop=stop)

    def place(self, line: int) -> Place:
        return Place(self.path, line, self.start)

    def error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.place(line)}: {problem}")

    def check_size(self, line: int, record: str) -> None:
        """Refuse a record that takes more than the limit as UTF-8."""
        if len(record) > self.limit // 4 and size_of(record) > self.limit:
            raise too_large(self.place(line), self.limit)

    def blocks(self, end: bytes = b"\n") -> Iterator[tuple[int, str]]:
        """Runs of text that close with ``end``, bar the last, each with its first line's number."""
        quiet = self.quiet
        for line, data in self._byte_blocks(end):
            codec = self.encoding if keeps_ascii(self.encoding) else None
            try:
                block = data.decode(codec or "utf-8")
            except UnicodeDecodeError as error:
                bad_line = line + data.count(b"\n", 0, error.start)
                if self.encoding:
                    raise self._undecodable(bad_line, error) from None
                block = "\n".join(map(self._decode, itertools.count(line), data.split(b"\n")))
                if not quiet:
                    warn(
                        f"{self.place(bad_line)}: not UTF-8, so read as Windows-1252; pass "
                        "encoding='cp1252' to confirm that, or the file's own encoding"
                    )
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

    def groups(self) -> Iterator[tuple[int, str]]:
        """Each run of lines between blank ones, with the number of its first line."""
        held: list[str] = []
        first = size = 0
        for line, block in itertools.chain(self.blocks(), [(0, "\n")]):
            # The added line end makes a blank first line a break like any other.
            pieces = _BREAK.split("\n" + block.removesuffix("\n") + "\n")
            line -= 1
            for group, gap in itertools.zip_longest(pieces[::2], pieces[1::2]):
                if content := group.strip("\n"):
                    if not held:
                        first, size = line + group.startswith("\n"), -1
                    held.append(content)
                    size += size_of(content) + 1
                    if size > self.limit:
                        raise too_large(self.place(first), self.limit, ", or check format=")
                if gap:
                    if held:
                        yield first, "\n".join(held)
                        held = []
                    line += group.count("\n") + gap.count("\n")

    def _decode(self, line: int, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            western = decode_western(data)
            if western is None:
                raise self._undecodable(line, error) from None
            return western

    def _undecodable(self, line: int, error: UnicodeDecodeError) -> ValueError:
        return self.error(
            line,
            f"the bytes {error.object[error.start : error.end]!r} are not "
            f"{self.encoding or 'UTF-8, and the line does not look like Windows-1252'}: "
            "set encoding= to the file's own, or mend the file if it is cut off or damaged",
        )

    def _byte_blocks(self, end: bytes) -> Iterator[tuple[int, bytes]]:
        chunks = self._chunks()
        if not keeps_ascii(self.encoding):
            chunks = self._as_utf8(chunks)
        if self.cr_ends:
            chunks = _cr_as_lf(chunks)
        held: list[bytes] = []
        line, size = 1, 0
        for chunk in chunks:
            # No chunk is over the limit, so only the record that began before it can be.
            tail = chunk.find(end)
            if size + (len(chunk) if tail < 0 else tail) > self.limit:
                raise too_large(self.place(line), self.limit)
            cut = chunk.rfind(end) + 1
            if cut:
                data = b"".join([*held, chunk[:cut]])
                held, size = [], 0
                yield line, data
                line += data.count(b"\n")
            held.append(chunk[cut:])
            size += len(chunk) - cut
        if size:
            data = b"".join(held)
            yield line, data.removesuffix(b"\r")

    def _chunks(self) -> Iterator[bytes]:
        step = min(BLOCK_BYTES, self.limit)
        with open_bytes(self.path) as file:
            file.seek(self.start + self.mark)
            while chunk := file.read(
                step if self.stop is None else min(step, self.stop - file.tell())
            ):
                yield chunk

    def _as_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        encoding = str(self.encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
        line = 1
        for chunk in itertools.chain(chunks, [b""]):
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeDecodeError as error:
                line += error.object[: error.start].decode(encoding, "replace").count("\n")
                raise self._undecodable(line, error) from None
            line += text.count("\n")
            yield text.encode()


def size_of(text: str) -> int:
    """The bytes that ``text`` takes as UTF-8."""
    return len(text) if text.isascii() else len(text.encode())


def _with_lf(text: str) -> str:
    # A CSV writer on a Windows text stream ends its rows with CR CR LF.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n") if "\r" in text else text


def _drop_lines(text: str, count: int) -> str:
    return "".join(text.split("\n", count)[count:])


def _cr_as_lf(chunks: Iterator[bytes]) -> Iterator[bytes]:
    after_cr = False
    for chunk in filter(None, chunks):
        rest = chunk.removeprefix(b"\n") if after_cr else chunk
        after_cr = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
