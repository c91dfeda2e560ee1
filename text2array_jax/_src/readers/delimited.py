"""CSV and TSV."""

import functools
import itertools
from typing import final

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers import sniff
from text2array_jax._src.readers.cells import CsvDialect, filled, last_line
from text2array_jax._src.readers.files import TextFile
from text2array_jax._src.readers.options import TEXT_OPTIONS, Option, ReadOptions, brief, message
from text2array_jax._src.readers.records import Format, Reader, TextReader, find_columns

_SAMPLE_ROWS = 100
_OPTIONS = (*TEXT_OPTIONS, "names", "delimiter", "quoting")
_TOTALS = (
    "{}: the last row, {}, looks like a spreadsheet's totals but is read as a sample: "
    "delete it if it is none"
)


@final
@attrs.frozen
class RowParser:
    """Turns the rows below a table's header into samples."""

    dialect: CsvDialect
    width: int
    fields: tuple[tuple[str, int], ...]  # the name and the position of each column to keep
    unnamed: tuple[int, ...] = ()  # columns that must stay empty
    header: tuple[str, ...] = ()  # recurs where files were joined end to end

    def parse(self, text: TextFile) -> Numbered:
        repeats, kept = [], [at for _, at in self.fields]
        if self.width > 1 and self.header:
            first, *rest = self.header
            repeats = [[cell, *rest] for cell in (first, f"\ufeff{first}", f'\ufeff"{first}"')]
        cells: list[str] = []
        for number, cells in self.dialect.rows(text, text.blocks()):
            if len(cells) != self.width or self.unnamed:
                self._check(text, number, cells)
            if cells not in repeats:
                yield number, *map(cells.__getitem__, kept)
        if text.stop is None and sniff.is_total(cells):
            warn(message(_TOTALS, text.place(number), brief(cells)))

    def _check(self, text: TextFile, number: int, cells: list[str]) -> None:
        if len(cells) < self.width or len(filled(cells)) > max(self.width, len(self.header)):
            raise text.error(
                number,
                f"{len(cells)} cells where the table has {self.width} in {brief(cells)}",
                "mend the row, or check {delimiter} (now {}), {quoting} (now {}), {skip_rows}, "
                "{names} and {format}",
                repr(self.dialect.delimiter),
                self.dialect.quoting,
            )
        for i in self.unnamed:
            if i < len(cells) and cells[i].strip():
                raise text.error(
                    number,
                    f"column {i + 1} holds {brief(cells[i])} but has no name",
                    "choose {columns}, or set {skip_rows} or {names} if the header is another row",
                )


def _open(default_delimiter: str, path: str, options: ReadOptions) -> Reader:
    text, _ = TextFile.open(path, options)
    probe, dialect = sniff.guess_dialect(attrs.evolve(text, quiet=True), default_delimiter)
    skip, parser = _read_header(probe, dialect)
    # Guessing whether tab-separated cells are quoted can take a pass over the whole file.
    options = attrs.evolve(options, delimiter=dialect.delimiter, quoting=dialect.quoting)
    text, fields = attrs.evolve(text, skip=skip), tuple(dict(parser.fields))
    return TextReader(path, options, text, parser.parse, fields, dialect.advance())


def _read_header(probe: TextFile, dialect: CsvDialect) -> tuple[int, RowParser]:
    """The number of lines above a table's first row of data, and the parser of its rows."""
    options = probe.options
    rows = list(itertools.islice(dialect.rows(probe, probe.blocks()), _SAMPLE_ROWS))
    content = [row for row in rows if filled(row[1])]
    if not content:
        names = options.names or ()
        fields = tuple((name, i) for i, name in enumerate(names))
        return probe.skip, RowParser(dialect, len(names), fields)

    header: tuple[str, ...]
    place: object
    if options.names:
        at = sniff.find_data(probe, content) - 1
        names, place, header = options.names, Option("names"), ()
    else:
        at = sniff.find_header(probe, content)
        number, cells = content[at]
        names = tuple(cell.strip() for cell in filled(cells))
        place, header = probe.place(number), tuple(cells)
    skip = last_line(content[at]) if at >= 0 else probe.skip

    # The unnamed first column that pandas writes is its index, and is kept under the name "".
    blanks = (i for i, name in enumerate(header) if i and not name.strip())
    unnamed = () if options.columns else tuple(blanks)
    named = [i for i in range(len(names)) if i not in unnamed]
    present = [names[i] for i in named]
    found = find_columns(options.columns or present, present, place)
    fields = tuple((name, named[i]) for name, i in found.items())
    return skip, RowParser(dialect, len(names), fields, unnamed, header)


CSV = Format("csv", functools.partial(_open, ","), ("csv",), _OPTIONS, sniff.is_csv, noun="row")
TSV = Format(
    "tsv", functools.partial(_open, "\t"), ("tsv", "tab"), _OPTIONS, sniff.is_tsv, noun="row"
)
