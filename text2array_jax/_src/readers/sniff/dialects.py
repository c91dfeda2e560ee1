"""Guessing a table's delimiter and quoting."""

import collections
import itertools
import re
from typing import TypeAlias

import attrs

from text2array_jax._src.readers.cells import QUOTED_REST, CsvDialect
from text2array_jax._src.readers.files import BLOCK_BYTES, TextFile
from text2array_jax._src.readers.sniff.headers import is_name

_Lines: TypeAlias = list[tuple[int, str]]  # each after its number
_DELIMITERS = "\t,;|"
_QUOTED_TSV_CELL = re.compile(rf'"(?<![^\t\n]"){QUOTED_REST}(?![^\t\n])')


def _first_lines(text: TextFile) -> _Lines:
    """Enough whole lines to judge a table by."""
    lines: _Lines = []
    size = 0
    for number, line in text.lines():
        if line.strip() or lines:
            lines.append((number, line))
            size += len(line)
        if len(lines) >= (200 if size < BLOCK_BYTES else 5):
            break
    return lines


def guess_dialect(text: TextFile) -> tuple[TextFile, CsvDialect]:
    """A table past any ``sep=;`` line, and its dialect."""
    delimiter, quoting = text.options.delimiter, text.options.quoting
    lines = _first_lines(text)
    top = dict(lines).get(text.skip + 1, "")
    if hint := re.fullmatch(r'"?sep=([^"])"?[,;\t ]*', top, re.IGNORECASE):
        text, delimiter = attrs.evolve(text, skip=text.skip + 1), delimiter or hint[1]
        lines = _first_lines(text)
    delimiter = delimiter or _guess_delimiter(text, lines)
    if quoting is None:
        quoting = delimiter != "\t" or _quotes_are_markup(text)
    return text, _dialect(lines, delimiter, quoting)


def _dialect(lines: _Lines, delimiter: str, quoting: bool) -> CsvDialect:
    """The dialect, which is padded if the first row has a space after each delimiter."""
    rows = (line for _, line in lines if delimiter in line)
    bare = (re.sub(r'"[^"]*"', '"', line).rstrip(delimiter + " ") for line in rows)
    cells = next((line.split(delimiter)[1:] for line in bare if delimiter in line), [])
    starts = {cell[:1] for cell in cells}
    padded = delimiter not in " \t" and starts - {'"'} == {" "}
    return CsvDialect(delimiter, quoting, padded)


def _guess_delimiter(text: TextFile, lines: _Lines) -> str:
    default = "\t" if text.options.format == "tsv" else ","
    if not lines or len(text.options.names or ()) == 1:
        return default
    present = [mark for mark in _DELIMITERS if any(mark in line for _, line in lines)]
    for least in (len(text.options.names or ()) or 2, 2):  # most rows may lack the last names
        scores = {mark: _evenness(text, lines, mark, least) for mark in present}
        if (best := max(scores.values(), default=0)) >= 0.5:
            break
    winners = [mark for mark in present if scores[mark] == best]
    first = lines[0][1].strip('" ')
    if best < 0.5 or is_name(first, text.options):
        return next((mark for mark in default + _DELIMITERS if mark in first), default)
    if len(winners) > 1 and winners[0] != "\t":
        # A comma before a space, or between digits, is more likely part of a cell.
        if not any(re.search(r"(?<!\d),(?! )|,(?![\d ])", line) for _, line in lines):
            winners = [mark for mark in winners if mark != ","]
        if len(winners) > 1:
            problem = " and ".join(map(repr, winners)) + " split the rows equally well"
            raise text.error(lines[0][0], problem, "set {delimiter}")
    return winners[0]


def _evenness(text: TextFile, lines: _Lines, mark: str, least: int) -> float:
    """The share of rows that ``mark`` splits into the same number of cells, ``least`` or more."""
    options, best = text.options, 0.0
    by_default = (True, False) if mark == "\t" else (True,)
    for quoting in by_default if options.quoting is None else (options.quoting,):
        widths: collections.Counter[int] = collections.Counter()
        try:
            for _, cells in _dialect(lines, mark, quoting).rows(text, lines):
                widths[len(cells)] += 1
        except ValueError:
            widths[1] += 1  # for the row that could not be split
        shares = [count / widths.total() for width, count in widths.items() if width >= least]
        best = max([best, *shares])
    return best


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
