"""Lines as cells: of a delimited file, and of a file with one token a line."""

import csv
import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeAlias, final

import attrs

from text2array_jax._src.readers.files import BLOCK_BYTES, Advance, TextFile, to_line, utf8_size

#: The cells of a row, after the number of its first line.
NumberedCells: TypeAlias = tuple[int, list[str]]

#: Lines between tokens. As "#" may start a token, only these forms are taken for comments.
NOT_TOKENS = re.compile(r"-DOCSTART-|#(?:begin|end) document\b|# newdoc$|# [^\t=]+ = [^\t]*$")
#: What follows an opening quote, up to and with the closing one.
QUOTED_REST = r'[^"]*(?:""[^"]*)*"(?!")'
#: No text holds a lone surrogate, so one can mark a CR that ends no row.
_ESCAPE = "\ud800"
_MEND = "mend the quotes, or pass {quoting:False} if they are part of the text"
_LIMIT_LOCK = threading.Lock()


@final
@attrs.frozen
class CsvDialect:
    """How the rows of a CSV or TSV file are written."""

    delimiter: str
    quoting: bool = True
    padded: bool = False  # whether the spaces that start a cell belong to the delimiter

    def rows(self, text: TextFile, blocks: Iterable[tuple[int, str]]) -> Iterator[NumberedCells]:
        """The cells of each row that is not blank, after the number of its first line."""
        delimiter, blank, tidy = self.delimiter, self.delimiter + " \t", self._tidier()
        size = 0  # of what the csv reader has of its row so far, so 0 between rows

        def split(start: int, block: str) -> Iterator[tuple[int, str]]:
            """A block's lines. One that lies wholly within a quoted cell counts as one line."""
            block = block.removesuffix("\n")
            within_cell = size and not _closes_cell(block)
            return enumerate([block] if within_cell else block.split("\n"), start)

        def next_lines() -> str:
            """Feed the csv reader the loop's ``line``, and then the rest of each quoted cell."""
            nonlocal size
            if not size:
                size = utf8_size(line)
                return tidy(line)
            held = []
            for _, further in lines:
                held.append(further)
                size += utf8_size(further) + 1
                text.check_size(number, size, f", or {_MEND}")
                if _closes_cell(further):
                    return tidy('"' + "\n".join(held))[1:]  # the quote shows that a cell is open
            raise text.error(number, "a quote is opened and never closed", _MEND)

        lines = itertools.chain.from_iterable(itertools.starmap(split, blocks))
        settings: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": self.padded}
        reader = csv.reader(iter(next_lines, None), escapechar=_ESCAPE, strict=True, **settings)
        for number, line in lines:
            if self.quoting and '"' in line:
                try:
                    cells, size = _next_row(reader), 0
                except csv.Error:
                    problem = f"a quoted cell is not followed by {delimiter!r}"
                    raise text.error(number, problem, _MEND) from None
                yield number, cells
            elif line.strip(blank):
                cells = line.split(delimiter)
                yield number, [cell.lstrip(" ") for cell in cells] if self.padded else cells

    def _tidier(self) -> Callable[[str], str]:
        """What rids a line of that which ``csv.reader`` refuses: spaces after a cell, a bare CR."""
        end = "(?!)" if self.delimiter == " " else f"(?![^{re.escape(self.delimiter)}])"
        suspect = re.compile(f'" ++{end}')
        # A cell that is closed, or open to the end. Spaces before another quote stay, or the two
        # would pass for an escaped one.
        spaced = re.compile(f'({self._opening}(?:{QUOTED_REST}|(?s:.*)))(?: ++(?!"))?')

        def tidy(line: str) -> str:
            line = spaced.sub(r"\1", line) if suspect.search(line) else line
            return (line.replace("\r", _ESCAPE + "\r") if "\r" in line else line) + "\n"

        return tidy

    @property
    def _opening(self) -> str:
        """The pattern of a quote that starts a cell."""
        edge = f"[^{re.escape(self.delimiter)}\n]"
        return f'(?<!{edge}) *"' if self.padded else f'"(?<!{edge}")'

    def advance(self) -> Advance | None:
        """What finds the start of a later row."""
        if not self.quoting:
            return to_line
        return self._to_row if self.delimiter.isascii() else None

    def _to_row(self, file: IO[bytes], size: int) -> None:
        """Follow the quotes from the start of a row to a line end that is outside them."""
        opening = self._opening.encode()
        opened, closed = re.compile(opening), re.compile(opening + QUOTED_REST.encode())
        goal, inside = file.tell() + size, False
        while inside or file.tell() < goal:
            block = file.read(min(max(goal - file.tell() - 1, 0), BLOCK_BYTES))
            block += file.readline(2**6 * BLOCK_BYTES)
            if not block.endswith(b"\n"):
                file.seek(0, 2)  # the end, or a line too long to hold: the rest is one part
                return
            inside = bool(opened.search(closed.sub(b"_", b'"' * inside + block)))


def _next_row(reader: Iterator[list[str]]) -> list[str]:
    """A row with cells of any size. All threads share the limit on that, hence the lock."""
    with _LIMIT_LOCK:
        limit = csv.field_size_limit(2**31 - 1)
        try:
            return next(reader)
        finally:
            csv.field_size_limit(limit)


def _closes_cell(text: str) -> bool:
    """Whether text that starts within a quoted cell holds the end of it."""
    return '"' in text and '"' in text.replace('""', "")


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


def split_tokens(line: str, delimiter: str, width: int = 0) -> list[str]:
    """The cells of one line of tokens. A space stands for any run of spaces and tabs.

    A delimiter in the token's place is the token, if the line has ``width`` cells only then.
    """
    if delimiter != " ":
        cells = line.rstrip(" \t").split(delimiter)
        at = int(cells[0].isdecimal())  # the token may follow its number
        if len(cells) == width + 1 and cells[at : at + 2] == ["", ""]:
            cells[at : at + 2] = [delimiter]
        return cells
    cells = list(filter(None, line.replace("\t", " ").split(" ")))
    if len(cells) == width - 1:
        return re.findall(r"(?:^|(?<=\d ))[ \t](?= [^ \t])|[^ \t]+", line)
    return cells


def token_columns(rows: str, width: int, delimiter: str) -> list[list[Any]] | None:
    """Lines turned into columns, or None if one of them has not ``width`` cells."""
    # Each line end stays as a cell of its own, which shows whether the rows line up.
    marked = rows.replace("\n", f"{delimiter}\n{delimiter}")
    cells = marked.split(delimiter)
    count = (len(marked) - len(rows)) // 2  # each line end gained two characters
    if len(cells) != count * (width + 1) + width or cells[width :: width + 1].count("\n") != count:
        return None
    return [cells[i :: width + 1] for i in range(width)]
