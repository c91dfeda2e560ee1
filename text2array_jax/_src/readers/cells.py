"""Lines as cells: of a delimited file, and of a file with one token a line.

The ``csv`` module is not used: its limit on a cell's size is shared by the whole process, and
cutting a file into parts needs the same rule for quotes as reading it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import IO, TypeAlias, final

import attrs

from text2array_jax._src.readers.files import Advance, TextFile, to_line, utf8_size
from text2array_jax._src.readers.options import BLOCK_BYTES, Option, brief, too_large

#: The cells of a row, after the number of its first line.
NumberedCells: TypeAlias = tuple[int, list[str]]

#: Lines between tokens. As "#" may start a token, only these forms are taken for comments.
NOT_TOKENS = re.compile(r"-DOCSTART-|# [^\t=]+ = [^\t]*$")
#: What follows an opening quote, up to and with the closing one.
QUOTED_REST = r'[^"]*(?:""[^"]*)*"(?!")'
_CLOSING = re.compile(QUOTED_REST)
_SPACES = re.compile(" *")
_MEND = "mend the quotes, or pass {} if they are part of the text"
_NO_QUOTING = Option("quoting", False)


@final
@attrs.frozen
class CsvDialect:
    """How the rows of a CSV or TSV file are written."""

    delimiter: str
    quoting: bool = True
    padded: bool = False  # whether the spaces that start a cell belong to the delimiter

    def rows(self, text: TextFile, lines: Iterable[tuple[int, str]]) -> Iterator[NumberedCells]:
        """The cells of each row that is not blank, after the number of its first line."""
        lines = iter(lines)
        delimiter, blank = self.delimiter, self.delimiter + " \t"
        for number, line in lines:
            if self.quoting and '"' in line:
                yield number, self._quoted_row(text, number, line, lines)
            elif line.strip(blank):
                cells = line.split(delimiter)
                yield number, [cell.lstrip(" ") for cell in cells] if self.padded else cells

    def _quoted_row(
        self, text: TextFile, first: int, line: str, lines: Iterator[tuple[int, str]]
    ) -> list[str]:
        if len(line) > 1 and line[0] == line[-1] == '"':
            cells = line[1:-1].split(f'"{self.delimiter}"')
            if line.count('"') == 2 * len(cells):
                return cells
        cells = []
        at, size = 0, utf8_size(line)
        while True:
            if self.padded:
                at = _after_spaces(line, at)
            if not line.startswith('"', at):
                end = line.find(self.delimiter, at)
                if end < 0:
                    return [*cells, line[at:]]
                cells.append(line[at:end])
                at = end + 1
                continue
            cell_lines = []
            at += 1
            while not (closing := _CLOSING.match(line, at)):
                cell_lines.append(line[at:])
                number, line = next(lines, (0, ""))
                if not number:
                    problem = "a quote is opened and never closed"
                    raise text.error(first, problem, _MEND, _NO_QUOTING)
                at, size = 0, size + utf8_size(line) + 1
                if size > text.limit:
                    raise too_large(text.place(first), text.limit, f", or {_MEND}", _NO_QUOTING)
            cell_lines.append(line[at : closing.end() - 1])
            cells.append("\n".join(cell_lines).replace('""', '"'))
            at = closing.end()
            if not line.startswith(self.delimiter, at):
                at = _after_spaces(line, at)
                if at == len(line):
                    return cells
                if line[at] != self.delimiter:
                    found = brief(line[at:], 30)
                    problem = f"a quoted cell is followed by {found}, not {self.delimiter!r}"
                    raise text.error(first, problem, _MEND, _NO_QUOTING)
            at += 1

    def advance(self) -> Advance | None:
        """What finds the start of a later row."""
        if not self.quoting:
            return to_line
        return self._to_row if self.delimiter.isascii() else None

    def _to_row(self, file: IO[bytes], size: int) -> None:
        """Follow the quotes from the start of a row to a line end that is outside them."""
        edge = f"[^{re.escape(self.delimiter)}\n]"
        opening = (f'(?<!{edge}) *"' if self.padded else f'"(?<!{edge}")').encode()
        opened, closed = re.compile(opening), re.compile(opening + QUOTED_REST.encode())
        goal, inside = file.tell() + size, False
        while inside or file.tell() < goal:
            block = file.read(min(max(goal - file.tell() - 1, 0), BLOCK_BYTES))
            block += file.readline(2**6 * BLOCK_BYTES)
            if not block.endswith(b"\n"):
                file.seek(0, 2)  # the end, or a line too long to hold: the rest is one part
                return
            inside = bool(opened.search(closed.sub(b"_", b'"' * inside + block)))


def _after_spaces(line: str, at: int) -> int:
    spaces = _SPACES.match(line, at)
    return spaces.end() if spaces else at


def filled(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def last_line(row: NumberedCells) -> int:
    """The number of the line on which a row ends."""
    number, cells = row
    return number + sum(cell.count("\n") for cell in cells)


def split_tokens(line: str, delimiter: str) -> list[str]:
    """The cells of one line of tokens. A space stands for any run of spaces and tabs."""
    if delimiter == " ":
        return re.findall(r"[^ \t]+", line)
    return line.rstrip(" \t").split(delimiter)
