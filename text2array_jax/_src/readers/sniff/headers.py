"""Guessing which rows of a table are no data: its titles, its header and its totals."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from text2array_jax._src.core.messages import Option, brief, error_at, message
from text2array_jax._src.core.rows import PlaceOf
from text2array_jax._src.readers.cells import NumberedCells, filled, last_line
from text2array_jax._src.readers.options import ReadOptions

_USUAL_NAMES = re.compile(
    r"(text|label|id|idx|index|sentence|source|target|src|tgt|question|answer|title|review|tweet"
    r"|content|category|class|sentiment|score|input|output|prompt|token|word|tag|name)s?_?\d?"
)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:/-]*([eE][-+]?\d+)?%?")
_TOTALS = ("Total", "TOTAL", "Totals", "Grand Total")
_MAX_TITLE_ROWS = 20
_NAME_COLUMNS = (
    "name the columns with {names:...} (with {skip_rows} to pass a title or a header), pick some "
    "with {columns} if it is the header, or use {format:'lines'} if this is no table"
)


def is_name(cell: str, options: ReadOptions) -> bool:
    """Whether a cell is a column name that the caller gave, or one that many tables use."""
    name = cell.strip().casefold()
    given = (*(options.columns or ()), *(options.names or ()))
    return bool(_USUAL_NAMES.fullmatch(name) or (name and name in map(str.casefold, given)))


def all_names(cells: list[str], options: ReadOptions) -> bool:
    return all(is_name(cell, options) for cell in cells if cell)


def find_header(rows: list[NumberedCells], options: ReadOptions, place: PlaceOf) -> int:
    """The position of the header among the first rows of a table."""
    may_skip = options.skip_rows is None
    wanted = {name.casefold() for name in options.columns or ()}
    for at, (_, cells) in enumerate(rows[: _MAX_TITLE_ROWS if may_skip else 1]):
        if wanted and wanted <= {cell.strip().casefold() for cell in cells}:
            return at
    at = _count_titles(rows, options) if may_skip else 0
    number, cells = rows[at]
    columns = _columns_from(rows[at:])
    if any(is_name(column.top, options) and not column.recurs for column in columns):
        return at
    next_is_named = at + 1 < len(rows) and all_names(rows[at + 1][1], options)
    one_column = at and not _set_apart(rows, at) and not _names_numbers(columns)
    if may_skip and (next_is_named or one_column):
        other = rows[at + 1 if next_is_named else 0][1]
        problem = f"either {brief(cells)} or {brief(other)} may be the header"
        advice = "set {skip_rows} to the lines above it, or {delimiter} if rows are split wrongly"
        raise error_at(place(number), problem, advice)
    if _looks_like_data(columns):
        problem = f"{brief(cells)} looks like data, not a header"
        raise error_at(place(number), problem, _NAME_COLUMNS)
    return at


def find_data(rows: list[NumberedCells], options: ReadOptions, place: PlaceOf) -> int:
    """The position of the first row of data in a table whose columns the caller named."""
    names = [name.casefold() for name in options.names or ()]
    titles = _count_titles(rows, options) if options.skip_rows is None else 0
    if [cell.strip().casefold() for cell in filled(rows[titles][1])] == names:
        return titles + 1
    if options.skip_rows is not None:
        return 0
    # Without a header to mark the start, only a comment is surely not a row with a missing cell.
    at = 0
    while at < titles and len(rows[at][1]) == 1 and rows[at][1][0].startswith("# "):
        at += 1
    number, cells = rows[at]
    set_apart = at < titles and _set_apart(rows, titles)
    named = all_names(cells, options) and len(filled(cells)) > 1
    over_numbers = _names_numbers(_columns_from(rows[at:])) and not any(map(_is_prose, cells))
    if set_apart or named or over_numbers:
        template = (
            "{}: {} looks like a title or a header, but {names} is for a file with none: "
            "pass {} to leave it out, or {} if it is data"
        )
        skips = Option("skip_rows", number), Option("skip_rows", number - 1)
        raise ValueError(message(template, place(number), brief(cells), *skips))
    return at


def is_total(cells: Sequence[str | None]) -> bool:
    """Whether a row holds the word "Total" and otherwise only numbers."""
    word, *sums = [cell.strip() for cell in cells if cell and cell.strip()] or [""]
    return word.rstrip(":") in _TOTALS and bool(sums) and all(map(_is_number, sums))


def _count_titles(rows: list[NumberedCells], options: ReadOptions) -> int:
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


def _set_apart(rows: list[NumberedCells], at: int) -> bool:
    """Whether a blank line or a comment stands right above a row."""
    above = rows[at - 1]
    return rows[at][0] > last_line(above) + 1 or above[1][0].startswith("# ")


class _Column(NamedTuple):
    """A cell that may be a name, and the cells below it that are not blank."""

    top: str
    below: list[str]
    recurs: bool  # whether ``top`` comes again, as a label would, and not in a copy of its row
    numeric: bool  # whether most cells below are numbers


def _columns_from(rows: list[NumberedCells]) -> list[_Column]:
    """The column of each cell of the first row that is not blank."""
    first, *others = [cells for _, cells in rows]
    columns = []
    for i, cell in enumerate(first):
        if top := cell.strip():
            reaching = [row for row in others if i < len(row) and row[i].strip()]
            below = [row[i].strip() for row in reaching]
            recurs = any(row[i].strip() == top and row != first for row in reaching)
            numeric = sum(map(_is_number, below)) * 2 > len(below)
            columns.append(_Column(top, below, recurs, numeric))
    return columns


def _looks_like_data(columns: list[_Column]) -> bool:
    """Whether a row holds a number over numbers, a sentence, or a cell that recurs below."""
    if any(_is_number(column.top) and (column.numeric or not column.below) for column in columns):
        return True
    return not _names_numbers(columns) and any(c.recurs or _is_sentence(c) for c in columns)


def _names_numbers(columns: list[_Column]) -> bool:
    """Whether a row holds no number, and a word of it stands over a column of numbers."""
    return not any(_is_number(c.top) for c in columns) and any(c.numeric for c in columns)


def _is_sentence(column: _Column) -> bool:
    """Whether the top cell reads as text. A question over answers, as in a survey, is a name."""
    if column.top.endswith("?"):
        return any(cell.endswith("?") for cell in column.below)
    return _is_prose(column.top)


def _is_prose(cell: str) -> bool:
    return len(cell.split()) > 5 or cell.rstrip().endswith((".", "!", "。", "！")) or len(cell) > 60


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))
