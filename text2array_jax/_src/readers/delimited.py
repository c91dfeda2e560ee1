"""CSV and TSV."""

import itertools
from typing import Any

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.messages import brief, message
from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers.cells import CsvDialect, filled, last_line
from text2array_jax._src.readers.files import TextFile
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader, text_reader
from text2array_jax._src.readers.sniff.dialects import guess_dialect
from text2array_jax._src.readers.sniff.formats import is_csv, is_tsv
from text2array_jax._src.readers.table_rows import TOP_ROWS, Table, find_table

_OPTIONS = ("names", "delimiter", "quoting", "lists")
_MEND_WIDTH = (
    "mend the row, or check {delimiter} (now {}), {quoting} (now {}), {skip_rows}, {names} and "
    "{format}"
)
_NAME_ALL = "if some rows have more columns, list all of those in {names}; else "
_SHORT_ROWS = (
    "{}: this row, and perhaps later ones, has fewer cells than the {} of {names}, so its last "
    "fields are None: mend the file if cells are missing elsewhere than at the end"
)


def table_reader(body: TextFile, dialect: CsvDialect, table: Table) -> Reader:
    """The reader of the rows below a header."""
    named = bool(body.options.names)

    def parse(text: TextFile) -> Numbered:
        warned = False

        def fit(number: int, cells: list[str]) -> list[Any]:
            nonlocal warned
            lacking = table.width - len(cells)
            if lacking < 0 and not table.overflows(cells):
                return cells
            # A single cell is more likely a title, half of a broken row or a wrong delimiter.
            if lacking > 0 and named and len(cells) > 1:
                if not warned:
                    warn(message(_SHORT_ROWS, text.place(number), table.width))
                    warned = True
                return cells + [None] * lacking
            problem = f"{len(cells)} cells where the table has {table.width} in {brief(cells)}"
            advice = _NAME_ALL + _MEND_WIDTH if named and lacking < 0 else _MEND_WIDTH
            raise text.error(number, problem, advice, repr(dialect.delimiter), dialect.quoting)

        rows = dialect.rows(text, text.blocks())
        return table.samples(rows, text.place, fit, ends_file=text.stop is None)

    return text_reader(body, parse, dialect.advance(), tuple(table.fields))


def _open(path: str, options: ReadOptions) -> Reader:
    text, dialect = guess_dialect(TextFile.open(path, options))
    top = itertools.islice(dialect.rows(text, text.blocks()), TOP_ROWS)
    rows = [row for row in top if filled(row[1])]
    table, above = find_table(rows, options, text.place)
    # Guessing whether tab-separated cells are quoted can take a pass over the whole file.
    options = attrs.evolve(options, delimiter=dialect.delimiter, quoting=dialect.quoting)
    skip = last_line(rows[above - 1]) if above else text.skip
    return table_reader(attrs.evolve(text, options=options, skip=skip), dialect, table)


FORMATS = (
    Format("csv", _open, ("csv",), _OPTIONS, is_csv, noun="row"),
    Format("tsv", _open, ("tsv", "tab"), _OPTIONS, is_tsv, noun="row"),
)
