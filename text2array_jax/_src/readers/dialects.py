"""Telling a table's delimiter, and whether its quotes are markup or text."""

import collections
import contextlib
import itertools
import re

from text2array_jax._src.readers.cells import QUOTED_REST, Dialect
from text2array_jax._src.readers.headers import is_name
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.places import BLOCK_BYTES
from text2array_jax._src.readers.textfile import TextFile

DELIMITERS = "\t,;|"
_QUOTED_TSV_CELL = re.compile(rf'"(?<![^\t\n]"){QUOTED_REST}(?![^\t\n])')


def first_lines(text: TextFile) -> list[tuple[int, str]]:
    """Enough whole lines to judge a table by."""
    lines: list[tuple[int, str]] = []
    size = 0
    for number, line in text.lines():
        if line.strip() or lines:
            lines.append((number, line))
            size += len(line)
        if len(lines) >= (200 if size < BLOCK_BYTES else 5):
            break
    return lines


def detect_dialect(text: TextFile, default: str, options: ReadOptions) -> Dialect:
    """The dialect of a table whose delimiter is ``default`` unless its rows say otherwise."""
    lines = first_lines(text)
    delimiter = options.delimiter or _delimiter(text, lines, default, options)
    quoting = options.quoting
    if quoting is None:
        quoting = delimiter != "\t" or _quotes_are_markup(text)
    return _dialect(lines, delimiter, quoting)


def _dialect(lines: list[tuple[int, str]], delimiter: str, quoting: bool) -> Dialect:
    bare = (re.sub(r'"[^"]*"', '"', line).rstrip(delimiter + " ") for _, line in lines)
    cells = next((line.split(delimiter)[1:] for line in bare if delimiter in line), [])
    starts = {cell[:1] for cell in cells}
    padded = delimiter not in " \t" and starts - {'"'} == {" "}
    return Dialect(delimiter, quoting, padded)


def _delimiter(
    text: TextFile, lines: list[tuple[int, str]], default: str, options: ReadOptions
) -> str:
    if not lines or len(options.names or "..") == 1:
        return default
    fits = {mark: _fit(text, lines, mark, options) for mark in DELIMITERS}
    best = max(fits.values())
    winners = [mark for mark in DELIMITERS if fits[mark] == best]
    first = lines[0][1].strip('" ')
    if best < 0.5 or is_name(first, options):
        return next((mark for mark in default + DELIMITERS if mark in first), default)
    if len(winners) > 1 and winners[0] != "\t":
        # A comma before a space, or between digits, is more likely part of a cell.
        if not any(re.search(r"(?<!\d),(?! )|,(?![\d ])", line) for _, line in lines):
            winners = [mark for mark in winners if mark != ","]
        if len(winners) > 1:
            choices = " and ".join(map(repr, winners))
            raise text.error(lines[0][0], f"{choices} split the rows equally well: set delimiter=")
    return winners[0]


def _fit(text: TextFile, lines: list[tuple[int, str]], mark: str, options: ReadOptions) -> float:
    """The share of rows that ``mark`` splits into the same number of cells, two or more."""
    shares = [0.0]
    by_default = (True, False) if mark == "\t" else (True,)
    for quoting in by_default if options.quoting is None else (options.quoting,):
        widths = [1]  # stands for the row that could not be split, if there is one
        with contextlib.suppress(ValueError):
            for _, cells in _dialect(lines, mark, quoting).rows(text, lines):
                widths.append(len(cells))
            del widths[0]
        counts = collections.Counter(widths)
        allowed = [width for width in counts if width >= len(options.names or "..")]
        shares += [counts[width] / len(widths) for width in allowed]
    return max(shares)


def _quotes_are_markup(text: TextFile) -> bool:
    """Whether a tab-separated file is quoted as spreadsheets do it, judged at its first quotes."""
    blocks = itertools.dropwhile(lambda block: '"' not in block, (b for _, b in text.blocks()))
    window = "".join(itertools.islice(blocks, 2))
    cells = [cell[1:-1] for cell in _QUOTED_TSV_CELL.findall(window)]
    rest = _QUOTED_TSV_CELL.sub("", window)
    if next(blocks, None):
        rest = re.sub(r'"(?<![^\t\n]")[^"]*(?:""[^"]*)*\Z', "", rest)  # closed after the window
    if not cells or '"' in rest:
        return False
    lines = [line for line in window.split("\n") if line.strip()]
    if any("\t" in cell or "\n" in cell for cell in cells):
        # Two stray quotes can look like one cell, but then each line is a whole row by itself.
        tabs = itertools.dropwhile(lambda count: not count, (line.count("\t") for line in lines))
        return len(set(tabs)) != 1 or not any("\t" in cell for cell in cells)
    needed = any(not cell or re.search('[",]', cell) for cell in cells)
    by_habit = len(cells) >= len(lines) or not _QUOTED_TSV_CELL.sub("", lines[0]).strip()
    return needed or by_habit
