"""CSV and TSV."""

import itertools
import re
from typing import final

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.readers.cells import Dialect
from text2array_jax._src.readers.cuts import Advance
from text2array_jax._src.readers.dialects import detect_dialect
from text2array_jax._src.readers.headers import filled, find_data, find_header, is_total, last_line
from text2array_jax._src.readers.options import ReadOptions, brief, find_columns
from text2array_jax._src.readers.textfile import TextFile
from text2array_jax._src.readers.textrecords import Numbered, Parser

_SAMPLE_ROWS = 100


@final
@attrs.frozen
class Table(Parser):
    dialect: Dialect
    width: int = 0
    fields: tuple[tuple[str, int], ...] = ()
    unnamed: tuple[int, ...] = ()  # columns that must stay empty
    header: tuple[str, ...] = ()  # recurs where files were joined end to end

    def parse(self, text: TextFile) -> Numbered:
        repeats = []
        if self.width > 1 and self.header:
            first, *rest = self.header
            repeats = [[cell, *rest] for cell in (first, f"\ufeff{first}", f'\ufeff"{first}"')]
        cells: list[str] = []
        for number, cells in self.dialect.rows(text, text.lines()):
            if len(cells) != self.width or self.unnamed:
                self._check(text, number, cells)
            if cells not in repeats:
                yield number, {name: cells[i] for name, i in self.fields}
        if text.stop is None and is_total(cells):
            warn(
                f"{text.place(number)}: the last row, {brief(cells)}, looks like a spreadsheet's "
                "totals but is read as a sample: delete it if it is none"
            )

    def _check(self, text: TextFile, number: int, cells: list[str]) -> None:
        if len(cells) < self.width or len(filled(cells)) > max(self.width, len(self.header)):
            raise text.error(
                number,
                f"{len(cells)} cells where the table has {self.width} in {brief(cells)}: mend the "
                f"row, or check delimiter= (now {self.dialect.delimiter!r}), quoting= (now "
                f"{self.dialect.quoting}), skip_rows=, names= and format=",
            )
        for i in self.unnamed:
            if i < len(cells) and cells[i].strip():
                raise text.error(
                    number,
                    f"column {i + 1} holds {brief(cells[i])} but has no name: choose columns=, or "
                    "set skip_rows= or names= if the header is another row",
                )

    def advance(self) -> Advance | None:
        return self.dialect.advance()


def open_table(text: TextFile, format: str, options: ReadOptions) -> tuple[TextFile, Table]:
    """The text from a table's first row of data on, and its parser."""
    probe = attrs.evolve(text, quiet=True)
    number, line = next(probe.lines(), (0, ""))
    if hint := re.fullmatch(r'"?sep=([^"])"?[,;\t ]*', line, re.IGNORECASE):
        probe = attrs.evolve(probe, skip=number)
        options = attrs.evolve(options, delimiter=options.delimiter or hint[1])
    dialect = detect_dialect(probe, "\t" if format == "tsv" else ",", options)
    rows = list(itertools.islice(dialect.rows(probe, probe.lines()), _SAMPLE_ROWS))
    content = [row for row in rows if filled(row[1])]
    if not content:
        names = options.names or ()
        table = Table(dialect, len(names), tuple((name, i) for i, name in enumerate(names)))
        return attrs.evolve(text, skip=probe.skip), table

    header: tuple[str, ...]
    if options.names:
        at = find_data(probe, content, options) - 1
        names, place, header = options.names, "names=", ()
    else:
        at = find_header(probe, content, options)
        number, cells = content[at]
        names = tuple(cell.strip() for cell in filled(cells))
        place, header = str(probe.place(number)), tuple(cells)
    skip = last_line(content[at]) if at >= 0 else probe.skip

    # The unnamed first column that pandas writes is its index, and is kept under the name "".
    blanks = (i for i, name in enumerate(header) if i and not name.strip())
    unnamed = () if options.columns else tuple(blanks)
    named = [i for i in range(len(names)) if i not in unnamed]
    present = [names[i] for i in named]
    found = find_columns(options.columns or present, present, place)
    fields = tuple((name, named[i]) for name, i in found.items())
    return attrs.evolve(text, skip=skip), Table(dialect, len(names), fields, unnamed, header)
