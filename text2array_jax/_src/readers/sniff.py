"""All guessing: of a file's format, of its delimiter and quoting, and of its header."""

import collections
import contextlib
import itertools
import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import attrs

from text2array_jax._src.core.messages import Option, brief, error_at, message
from text2array_jax._src.core.rows import PlaceOf
from text2array_jax._src.readers.cells import (
    NOT_TOKENS,
    QUOTED_REST,
    CsvDialect,
    NumberedCells,
    filled,
    last_line,
    split_tokens,
)
from text2array_jax._src.readers.files import BLOCK_BYTES, TextFile, read_blocks
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format

_Lines: TypeAlias = list[tuple[int, str]]  # each after its number

_CONLLU_WORD = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}")
_GLOBAL_COLUMNS = re.compile(r"\s*(?:#.*\n\s*)*?# *global\.columns *=(.*)", re.IGNORECASE)
_SPAN_TAG = re.compile(r"O|[BIESLUM][-_]\S+|[BI]")
_DELIMITERS = "\t,;|"
_QUOTED_TSV_CELL = re.compile(rf'"(?<![^\t\n]"){QUOTED_REST}(?![^\t\n])')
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


# Formats


def guess_format(path: str, options: ReadOptions, formats: Sequence[Format]) -> str:
    """The name of a file's format, by its first bytes, its extension or its first lines.

    Where several formats recognise the lines, the last of them wins.
    """
    start, extension = b"".join(read_blocks(path, stop=16)), _extension(path)
    signed = [each for each in formats if start.startswith(each.signatures)]
    likely = signed or [each for each in formats if extension in each.extensions]
    rivals = [each for each in formats if not likely or extension in each.also_under]
    if rivals and not signed:
        text = TextFile.open(path, options)
        for format in reversed(rivals):
            if format.sniff and format.sniff(text):
                return format.name
    return likely[0].name if likely else "lines"


def _extension(path: str) -> str:
    name = re.sub(r"\.(gz|gzip|bz2|xz|zst|zstd)$", "", os.path.basename(path).lower())
    return os.path.splitext(name)[1][1:]


def _head_lines(text: TextFile) -> list[str]:
    """The first lines that are not blank."""
    return [line for line in text.head.split("\n", 1000)[:1000] if line.strip()]


def is_conllu(text: TextFile) -> bool:
    """Whether the file declares its columns, or the first tokens have the ten of CoNLL-U."""
    lines = _token_lines(text.head)[:20]
    standard = bool(lines) and all(map(_CONLLU_WORD.fullmatch, lines))
    return not text.options.names and (standard or bool(declared_columns(text.head)))


def declared_columns(lines: str) -> tuple[str, ...]:
    """The columns that the comments at the start of ``lines`` name, as in CoNLL-U Plus."""
    found = _GLOBAL_COLUMNS.match(lines)
    return tuple(found[1].lower().split()) if found else ()


def is_conll(text: TextFile) -> bool:
    """Whether each line is a word and its tags, and blank lines part the sentences."""
    lines, options = _token_lines(text.head), text.options
    if text.head.lstrip().startswith("-DOCSTART-") or is_conll_2012(text):
        return True
    delimiter = options.delimiter or ("\t" if _is_tabbed(lines) else " ")
    width = len(split_tokens(lines[0], delimiter)) if lines else 0
    rows = [split_tokens(line, delimiter, width) for line in lines]
    regular = [row for row in rows if len(row) == width and not any(" " in c.strip() for c in row)]
    if width < 2 or len(regular) < 0.9 * len(rows):
        return False
    breaks = len(re.findall(r"\n[^\S\n]*\n(?=[^\S\n]*\S)", text.head.strip()))
    tags = [row[-1] for row in regular]
    if all(map(_SPAN_TAG.fullmatch, tags)):
        named_tsv = _extension(text.path) in ("tsv", "tab")
        return breaks > 0 or (not named_tsv and any(len(tag) > 1 for tag in tags))
    asked_as_table = options.names and (options.delimiter or delimiter == "\t")
    if breaks and span_tag_columns(regular) and not asked_as_table:
        return True
    if breaks < 2 or len(rows) < 1.5 * (breaks + 1):
        return False
    if all(_is_name(cell, options) for cell in rows[0]) or any(map(str.isdigit, tags)):
        return False
    recurring = len(set(tags)) * 2 <= len(tags)
    return all(tag == tag.upper() and (recurring or tag.isascii()) for tag in tags)


def is_conll_2012(text: TextFile) -> bool:
    """Whether the file starts as those of CoNLL-2012 do."""
    return text.head.lstrip().startswith("#begin document")


def span_tag_columns(rows: list[list[str]]) -> list[int]:
    """The columns after the first that hold only tags of spans, and not only ``O``."""
    columns = list(enumerate(map(set, zip(*rows, strict=True))))[1:]
    tagged = [(at, tags) for at, tags in columns if all(map(_SPAN_TAG.fullmatch, tags))]
    return [at for at, tags in tagged if any(len(tag) > 1 for tag in tags)]


def is_fasttext(text: TextFile) -> bool:
    """Whether most lines start or end with a label."""
    labelled = [re.search(r"^\s*__label__|\s__label__\S+\s*$", line) for line in _head_lines(text)]
    return sum(map(bool, labelled)) * 2 > len(labelled)


def is_json(text: TextFile) -> bool:
    """Whether the file is JSON with an array of records, or a record over several lines."""
    if not _starts_as_json(text):
        return False
    first, *others = [line.strip() for line in _head_lines(text)] or [""]
    named_json = _extension(text.path) == "json"
    # Under its own extension, a document may be several arrays of records in a row.
    with contextlib.suppress(ValueError, RecursionError):
        if others and isinstance(json.loads(first), dict if named_json else dict | list):
            return False
    return named_json or first == "{" or first.startswith("[")


def is_jsonl(text: TextFile) -> bool:
    """Whether the file is JSON with one record a line."""
    return _starts_as_json(text) and not is_json(text)


def is_tsv(text: TextFile) -> bool:
    """Whether the delimiter, as given or as the lines suggest, is a tab."""
    given = text.options.delimiter
    return given == "\t" if given else _is_tabbed(_head_lines(text))


def is_csv(text: TextFile) -> bool:
    """Whether the options ask for a table, or one delimiter splits all lines alike."""
    lines, options = _head_lines(text), text.options
    if options.delimiter or len(options.names or ()) > 1 or options.quoting is not None:
        return True
    if lines and re.fullmatch(r"sep=.", lines[0]):
        return True
    for mark in ",;|":
        try:
            rows = [row for _, row in CsvDialect(mark).rows(text, enumerate(lines[:100], 1))]
        except ValueError:
            continue
        body = list(itertools.dropwhile(lambda row: len(row) < 2, rows))
        if len(body) < 2 or any(len(row) != len(body[0]) for row in body):
            continue
        named = _all_names(body[0], ReadOptions())
        tight = all(cell == cell.strip() for row in body for cell in row) and all(body[0][1:])
        thousands = mark == "," and re.search(r"\d,\d{3}\b", lines[0])
        if named or (tight and len(body) == len(rows) > 2 and not thousands):
            return True
    return False


def _starts_as_json(text: TextFile) -> bool:
    if _extension(text.path) in ("json", "jsonl", "ndjson") or text.options.records:
        return True
    if text.options.delimiter or not re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', text.head):
        return False
    first = _head_lines(text)[0]
    return text.head.lstrip()[0] == "[" or first.strip() == "{" or "\t" not in first


def _is_tabbed(lines: list[str]) -> bool:
    """Whether most lines, past a title, have a tab that is not mere indentation."""
    tabbed = ["\t" in line.strip() for line in lines]
    body = list(itertools.dropwhile(lambda has_tab: not has_tab, tabbed))
    return sum(tabbed) * 2 > len(lines) or (len(body) > 1 and all(body) and len(lines) < 10)


def _token_lines(head: str) -> list[str]:
    """The first lines of a column file that hold a token; those with "#" only if all have it."""
    lines = [line.rstrip() for line in head.split("\n", 1000)[:1000]]
    lines = [line for line in lines if line and not NOT_TOKENS.match(line)]
    return [line for line in lines if not line.startswith("#")] or lines


# Delimiters


def guess_token_rows(text: TextFile) -> tuple[str, list[list[str]]]:
    """For a file with one token a line: its delimiter, and the cells of its first tokens."""
    lines = _token_lines(text.head)
    tabbed = sum("\t" in line.removeprefix("\t ") for line in lines) * 2 > len(lines)
    delimiter = text.options.delimiter or ("\t" if tabbed else " ")
    sure = [line for line in lines if not line[0].isspace()]  # the token of another may be a space
    return delimiter, [split_tokens(line, delimiter) for line in sure or lines]


def is_numbered(head: str, delimiter: str, width: int) -> bool:
    """Whether the first column counts rows, in each sentence from 1 or on from the last."""
    rows: list[list[str]] = []
    due = 0
    for sentence in re.split(r"\n\s*\n", head, maxsplit=100)[:100]:
        lines = [line for line in _token_lines(sentence) if not line.startswith("#")]
        for at, line in enumerate(lines):
            rows.append(split_tokens(line, delimiter))
            due = 1 if at == 0 and rows[-1][0] == "1" else due + 1
            if rows[-1][0] != str(due):
                return False
    if width == 2:  # numbers that never pass 1, or stand beside tags, are the tokens
        tagged = all(_SPAN_TAG.fullmatch(row[-1]) for row in rows)
        return not tagged and any(row[0] == "2" for row in rows)
    return width > 2 and bool(rows)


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
    if best < 0.5 or _is_name(first, text.options):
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


# Headers


def _is_name(cell: str, options: ReadOptions) -> bool:
    """Whether a cell is a column name that the caller gave, or one that many tables use."""
    name = cell.strip().casefold()
    given = (*(options.columns or ()), *(options.names or ()))
    return bool(_USUAL_NAMES.fullmatch(name) or (name and name in map(str.casefold, given)))


def _all_names(cells: list[str], options: ReadOptions) -> bool:
    return all(_is_name(cell, options) for cell in cells if cell)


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
    if any(_is_name(column.top, options) and not column.recurs for column in columns):
        return at
    next_is_named = at + 1 < len(rows) and _all_names(rows[at + 1][1], options)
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
    named = _all_names(cells, options) and len(filled(cells)) > 1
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
        over_header = len(below) > 1 and any(_is_name(cell, options) for cell in below)
        if _is_name(cells[0], options) and not (over_header and _set_apart(rows, at + 1)):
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
