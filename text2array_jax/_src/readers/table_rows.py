"""Rows of cells under a header, whether they come from a delimited file or from a workbook."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, final

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.messages import Option, brief, error_at, message
from text2array_jax._src.core.rows import Numbered, PlaceOf
from text2array_jax._src.readers import list_cells
from text2array_jax._src.readers.cells import NumberedCells, filled
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import find_columns
from text2array_jax._src.readers.sniff.headers import find_data, find_header, is_total

#: Takes the number and the cells of a row of another width, and gives the cells to use or raises.
Fit: TypeAlias = Callable[[int, list[str]], list[Any]]

#: How many rows at the top of a table its header is judged by.
TOP_ROWS = 100
_MEND_UNNAMED = "choose {columns}, or set {skip_rows} or {names} if the header is another row"
_TOTALS = (
    "{}: the last row, {}, looks like a spreadsheet's totals but is read as a sample: "
    "delete it if it is none"
)


@final
@attrs.frozen
class Table:
    """The columns of a table."""

    width: int
    #: The position of each column to keep.
    fields: dict[str, int]
    #: The positions of the columns that must stay empty.
    unnamed: Sequence[int]
    #: The cells of the header, which recurs where files were joined end to end.
    header: Sequence[str]
    #: The fields whose cells hold lists.
    lists: Sequence[str] = ()

    def overflows(self, cells: list[str]) -> bool:
        """Whether a row has a value past the last column."""
        return len(filled(cells)) > max(self.width, len(self.header))

    def samples(
        self, rows: Iterable[NumberedCells], place: PlaceOf, fit: Fit, ends_file: bool = True
    ) -> Numbered:
        """The values of the fields in ``rows``, which lie below the header."""
        values = self._values(rows, place, fit, ends_file)
        if self.lists:
            return list_cells.parsed(values, list(self.fields), self.lists, place)
        return values

    def _values(
        self, rows: Iterable[NumberedCells], place: PlaceOf, fit: Fit, ends_file: bool
    ) -> Numbered:
        width, unnamed, kept = self.width, self.unnamed, list(self.fields.values())
        repeats = list(self._repeated_headers())
        cells: list[str] = []
        for number, cells in rows:
            if len(cells) != width:
                cells = fit(number, cells)
            for at in unnamed:
                if at < len(cells) and cells[at].strip():
                    raise unnamed_column(place(number), at, cells[at])
            if cells not in repeats:
                yield number, *map(cells.__getitem__, kept)
        if ends_file and is_total(cells):
            warn(message(_TOTALS, place(number), brief(cells)))

    def _repeated_headers(self) -> Iterator[list[str]]:
        """The header as it starts a further file, which may bring its byte-order mark."""
        if self.width > 1 and self.header:
            first, *rest = self.header
            for cell in (first, f"\ufeff{first}", f'\ufeff"{first}"'):
                yield [cell, *rest]


def find_table(
    rows: list[NumberedCells], options: ReadOptions, place: PlaceOf
) -> tuple[Table, int]:
    """The table that starts with ``rows``, none blank, and how many of them lie above its data."""
    header: list[str] = []
    names_place: object = Option("names")
    names, above = list(options.names or ()), 0
    if rows and names:
        above = find_data(rows, options, place)
    elif rows:
        above = find_header(rows, options, place) + 1
        number, header = rows[above - 1]
        names, names_place = [cell.strip() for cell in filled(header)], place(number)
    # The unnamed first column that pandas writes is its index, and is kept under the name "".
    unnamed = [at for at, name in enumerate(header) if at and not (name.strip() or options.columns)]
    present = [name for at, name in enumerate(names) if at not in unnamed]
    wanted = options.columns if options.columns and rows else present
    positions = map(names.index, find_columns(wanted, present, names_place))
    fields = dict(zip(wanted, positions, strict=True))

    if options.lists is None:
        list_cells.warn_of_lists(rows[above:], fields, place)
    lists = find_columns(options.lists or (), list(fields), names_place, "lists") if rows else ()
    return Table(len(names), fields, unnamed, header, lists), above


def unnamed_column(place: object, at: int, cell: str) -> ValueError:
    """The error for a value in the column at position ``at``, which has no name."""
    return error_at(place, f"column {at + 1} holds {brief(cell)} but has no name", _MEND_UNNAMED)
