"""Telling a table's header from a title above it and from data."""

import re
from collections.abc import Sequence

from text2array_jax._src.readers.cells import Row
from text2array_jax._src.readers.options import ReadOptions, brief
from text2array_jax._src.readers.textfile import TextFile

_USUAL_NAMES = re.compile(
    r"(text|label|id|idx|index|sentence|source|target|src|tgt|question|answer|title|review|tweet"
    r"|content|category|class|sentiment|score|input|output|prompt|token|word|tag|name)s?_?\d?"
)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:/-]*([eE][-+]?\d+)?%?")
_TOTALS = ("Total", "TOTAL", "Totals", "Grand Total")
_MAX_TITLE_ROWS = 20


def is_name(cell: str, options: ReadOptions) -> bool:
    """Whether a cell is a column name that the caller gave, or one that many tables use."""
    name = cell.strip().casefold()
    given = (*(options.columns or ()), *(options.names or ()))
    return bool(_USUAL_NAMES.fullmatch(name) or (name and name in map(str.casefold, given)))


def find_header(text: TextFile, rows: list[Row], options: ReadOptions) -> int:
    """The position of the header among the first rows of a table."""
    may_skip = options.skip_rows is None
    wanted = {name.casefold() for name in options.columns or ()}
    for at, (_, cells) in enumerate(rows[: _MAX_TITLE_ROWS if may_skip else 1]):
        if wanted and wanted <= {cell.strip().casefold() for cell in cells}:
            return at
    at = _titles(rows, options) if may_skip else 0
    number, cells = rows[at]
    below = [row for _, row in rows[at + 1 :]]
    if any(is_name(cell, options) and _is_new(cells, i, below) for i, cell in enumerate(cells)):
        return at
    next_is_named = below and all(is_name(cell, options) for cell in below[0] if cell)
    one_column = at and not _set_apart(rows, at) and not _names_numbers(cells, below)
    if may_skip and (next_is_named or one_column):
        other = rows[at + 1 if next_is_named else 0][1]
        raise text.error(
            number,
            f"either {brief(cells)} or {brief(other)} may be the header: set skip_rows= to the "
            "number of lines above it, or delimiter= if the rows are split wrongly",
        )
    if _looks_like_data(cells, below):
        raise text.error(
            number,
            f"{brief(cells)} looks like data, not a header: name the columns with names=[...] "
            "(with skip_rows= to pass a title or a header), pick some with columns= if it is the "
            "header, or use format='lines' if this is no table",
        )
    return at


def find_data(text: TextFile, rows: list[Row], options: ReadOptions) -> int:
    """The position of the first row of data in a table whose columns the caller named."""
    names = [name.casefold() for name in options.names or ()]
    titles = _titles(rows, options) if options.skip_rows is None else 0
    if [cell.strip().casefold() for cell in filled(rows[titles][1])] == names:
        return titles + 1
    if options.skip_rows is not None:
        return 0
    # Without a header to mark the start, only a comment is surely not a row with a missing cell.
    at = 0
    while at < titles and len(rows[at][1]) == 1 and rows[at][1][0].startswith("# "):
        at += 1
    number, cells = rows[at]
    below = [row for _, row in rows[at + 1 :]]
    set_apart = at < titles and _set_apart(rows, titles)
    named = all(is_name(cell, options) for cell in cells if cell) and len(filled(cells)) > 1
    if set_apart or named or (_names_numbers(cells, below) and not any(map(_is_prose, cells))):
        raise text.error(
            number,
            f"{brief(cells)} looks like a title or a header, but names= is for a file with none: "
            f"pass skip_rows={number} to leave it out, or skip_rows={number - 1} if it is data",
        )
    return at


def is_total(cells: list[str]) -> bool:
    """Whether a row holds the word "Total" and otherwise only numbers."""
    word, *sums = [cell.strip() for cell in cells if cell.strip()] or [""]
    return word.rstrip(":") in _TOTALS and bool(sums) and all(map(_NUMBER.fullmatch, sums))


def filled(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _titles(rows: list[Row], options: ReadOptions) -> int:
    """How many rows of one cell, or comments, stand above the first wider one."""
    width = max(len(filled(cells)) for _, cells in rows)
    for at, (_, cells) in enumerate(rows[:_MAX_TITLE_ROWS]):
        used = len(filled(cells))
        if used > 1 and not (cells[0].startswith("# ") and used < width):
            wide = sum(len(row) > 1 for _, row in rows[at:])
            return at if wide * 2 > len(rows) - at else 0
        below = filled(rows[at + 1][1]) if at + 1 < len(rows) else []
        over_header = len(below) > 1 and any(is_name(cell, options) for cell in below)
        if is_name(cells[0], options) and not (over_header and _set_apart(rows, at + 1)):
            return at if at and _set_apart(rows, at) else 0
    return 0


def _set_apart(rows: list[Row], at: int) -> bool:
    """Whether a blank line or a comment stands right above a row."""
    above = rows[at - 1]
    return rows[at][0] > last_line(above) + 1 or above[1][0].startswith("# ")


def last_line(row: Row) -> int:
    """The number of the line on which a row ends."""
    number, cells = row
    return number + sum(cell.count("\n") for cell in cells)


def _looks_like_data(cells: list[str], below: list[list[str]]) -> bool:
    columns = [(cell.strip(), _column(below, i)) for i, cell in enumerate(cells) if cell.strip()]
    for cell, column in columns:
        if _NUMBER.fullmatch(cell) and (not column or _numeric(column)):
            return True
    if _names_numbers(cells, below):
        return False
    return any(
        _is_sentence(cell.strip(), _column(below, i)) or not _is_new(cells, i, below)
        for i, cell in enumerate(cells)
        if cell.strip()
    )


def _is_sentence(cell: str, column: list[str]) -> bool:
    """Whether a cell reads as text. A question over answers, as in a survey, is a name."""
    if cell.endswith("?"):
        return any(other.endswith("?") for other in column)
    return _is_prose(cell)


def _names_numbers(cells: list[str], below: list[list[str]]) -> bool:
    """Whether the row holds no number, and a word of it stands over a column of numbers."""
    return not any(_NUMBER.fullmatch(cell.strip()) for cell in cells) and any(
        cell.strip() and _numeric(_column(below, i)) for i, cell in enumerate(cells)
    )


def _is_prose(cell: str) -> bool:
    words = len(cell.split())
    return words > 5 or cell.rstrip().endswith((".", "!", "。", "！")) or len(cell) > 60


def _is_new(cells: list[str], i: int, below: list[list[str]]) -> bool:
    """Whether a cell does not recur in its column, as a label would."""
    return cells[i].strip() not in _column([row for row in below if row != cells], i)


def _column(rows: list[list[str]], i: int) -> list[str]:
    return [row[i].strip() for row in rows if i < len(row) and row[i].strip()]


def _numeric(column: Sequence[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in column) * 2 > len(column)
