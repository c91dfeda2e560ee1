"""Byte offsets at which a file can be cut between records, found without parsing them."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeAlias

import numpy as np

from text2array_jax._src.readers.places import BLOCK_BYTES
from text2array_jax._src.readers.textfile import TextFile

# Moves a file from the start of a record to the start of one at least so many bytes further on.
Advance: TypeAlias = Callable[[IO[bytes], int], None]


def find_cuts(text: TextFile, size: int, advance: Advance) -> list[int]:
    """Offsets of records about ``size`` bytes apart, past the lines that are skipped."""
    total = os.path.getsize(text.path)
    if total <= size or not text.splittable:
        return []
    cuts: list[int] = []
    with open(text.path, "rb") as file:
        file.seek(text.mark)
        for _ in range(min(text.skip, total)):
            _pass_line(file)
        while file.tell() + size < total:
            advance(file, size)
            cuts.append(file.tell())
    return [cut for cut in cuts if cut < total]


def to_line(file: IO[bytes], size: int) -> None:
    """Advance past a line end."""
    file.seek(size - 1, os.SEEK_CUR)
    _pass_line(file)


def to_group(file: IO[bytes], size: int) -> None:
    """Advance past a blank line."""
    to_line(file, size)
    while _pass_line(file) is False:
        pass


def line_numbers(path: str, offsets: Iterable[int]) -> list[int]:
    """How many lines end before each of the ascending ``offsets``."""
    counts, count = [], 0
    with open(path, "rb") as file:
        for offset in offsets:
            while block := file.read(min(BLOCK_BYTES, offset - file.tell())):
                count += block.count(b"\n")
            counts.append(count)
    return counts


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
    while piece := file.readline(BLOCK_BYTES):
        blank = blank is not False and piece.isspace()
        if piece.endswith(b"\n"):
            break
    return blank
