"""CSV and TSV."""

import itertools
from collections.abc import Sequence

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.messages import Option, brief, message
from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers import sniff
from text2array_jax._src.readers.cells import CsvDialect, filled, last_line
from text2array_jax._src.readers.files import TextFile
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader, find_columns, text_reader

_SAMPLE_ROWS = 100
_OPTIONS = ("names", "delimiter", "quoting")
_MEND_UNNAMED = "choose {columns}, or set {skip_rows} or {names} if the header is another row"
_TOTALS = (
    "{}: the last row, {}, looks like a spreadsheet's totals but is read as a sample: "
    "delete it if it is none"
)


def table_reader(
    body: TextFile,
    dialect: CsvDialect,
    width: int,
    fields: dict[str, int],
    unnamed: Sequence[int],
    header: Sequence[str],
) -> Reader:
    """The reader of the rows below a header, which keeps ``fields`` by their positions.

    The ``unnamed`` columns must stay empty. ``header`` recurs where files were joined end to end.
    """
    repeats, kept, most = [], list(fields.values()), max(width, len(header))
    if width > 1 and header:
        first, *rest = header
        repeats = [[cell, *rest] for cell in (first, f"\ufeff{first}", f'\ufeff"{first}"')]

    def parse(text: TextFile) -> Numbered:
        cells: list[str] = []
        for number, cells in dialect.rows(text, text.blocks()):
            if len(cells) != width and (len(cells) < width or len(filled(cells)) > most):
                problem = f"{len(cells)} cells where the table has {width} in {brief(cells)}"
                advice = "mend the row, or check {delimiter} (now {}), {quoting} (now {}), "
                advice += "{skip_rows}, {names} and {format}"
                raise text.error(number, problem, advice, repr(dialect.delimiter), dialect.quoting)
            for at in unnamed:
                if at < len(cells) and cells[at].strip():
                    problem = f"column {at + 1} holds {brief(cells[at])} but has no name"
                    raise text.error(number, problem, _MEND_UNNAMED)
            if cells not in repeats:
                yield number, *map(cells.__getitem__, kept)
        if text.stop is None and sniff.is_total(cells):
            warn(message(_TOTALS, text.place(number), brief(cells)))

    return text_reader(body, parse, dialect.advance(), tuple(fields))


def _open(path: str, options: ReadOptions) -> Reader:
    text, dialect = sniff.guess_dialect(TextFile.open(path, options))
    first_rows = itertools.islice(dialect.rows(text, text.blocks()), _SAMPLE_ROWS)
    rows = [row for row in first_rows if filled(row[1])]

    header: list[str] = []
    place: object = Option("names")
    names, above = list(options.names or ()), 0  # the number of rows above the data
    if rows and names:
        above = sniff.find_data(text, rows)
    elif rows:
        above = sniff.find_header(text, rows) + 1
        number, header = rows[above - 1]
        names, place = [cell.strip() for cell in filled(header)], text.place(number)
    # The unnamed first column that pandas writes is its index, and is kept under the name "".
    unnamed = [at for at, name in enumerate(header) if at and not (name.strip() or options.columns)]
    present = [name for at, name in enumerate(names) if at not in unnamed]
    wanted = options.columns if options.columns and rows else present
    fields = dict(zip(wanted, map(names.index, find_columns(wanted, present, place)), strict=True))

    # Guessing whether tab-separated cells are quoted can take a pass over the whole file.
    options = attrs.evolve(options, delimiter=dialect.delimiter, quoting=dialect.quoting)
    skip = last_line(rows[above - 1]) if above else text.skip
    body = attrs.evolve(text, options=options, skip=skip)
    return table_reader(body, dialect, len(names), fields, unnamed, header)


FORMATS = (
    Format("csv", _open, ("csv",), _OPTIONS, sniff.is_csv, noun="row"),
    Format("tsv", _open, ("tsv", "tab"), _OPTIONS, sniff.is_tsv, noun="row"),
)
