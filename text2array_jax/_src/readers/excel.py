"""One sheet of an Excel workbook, as the strings that a CSV file of it would hold."""

import contextlib
import datetime
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from text2array_jax._src.core.checks import require, warn
from text2array_jax._src.core.messages import Option, brief, error_at, message
from text2array_jax._src.core.rows import Rows
from text2array_jax._src.readers.cells import NumberedCells, filled
from text2array_jax._src.readers.files import FilePlace, open_bytes
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader
from text2array_jax._src.readers.table_rows import TOP_ROWS, find_table, unnamed_column

_MAX_ROWS = 2**20  # Excel's own limit. The rows that a file leaves out take time, but no space.
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
#: Libraries compute no formula. They save a blank or a 0 for each, and ask for this.
_RECALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_OTHER_ZIP = "{} is a zip archive but no .xlsx workbook: unpack it, or save the sheet as CSV"
_SEVERAL_SHEETS = "{} has the sheets {}, and the first is read: choose one, as with {}"
_MEND_FORMULA = "open and save the workbook in a spreadsheet program, or store the cell as text"


def _open(path: str, options: ReadOptions) -> Reader:
    return Reader(options, lambda *_: _table_rows(path, options))


def _table_rows(path: str, options: ReadOptions) -> Rows:
    place = functools.partial(FilePlace, path, unit="row")
    rows = _filled_rows(path, options)
    top = list(itertools.islice(rows, TOP_ROWS))
    width = max((len(cells) for _, cells in top), default=0)
    top = [(number, _padded(cells, width)) for number, cells in top]
    table, above = find_table(top, options, place)

    def fit(number: int, cells: list[str]) -> list[str]:
        if table.overflows(cells) and not options.columns:
            raise unnamed_column(place(number), len(filled(cells)) - 1, filled(cells)[-1])
        return _padded(cells, max(table.width, len(table.header)))

    samples = table.samples(itertools.chain(top[above:], rows), place, fit)
    return Rows(samples, tuple(table.fields), place)


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _filled_rows(path: str, options: ReadOptions) -> Iterator[NumberedCells]:
    """The rows of the chosen sheet that are not blank, without their empty last cells."""
    was_computed = _check_archive(path, options.max_record_bytes)
    with contextlib.ExitStack() as stack:
        sheet = _choose_sheet(stack.enter_context(_workbook(path)), path, options.sheet)

        def result_rows() -> Iterator[tuple[int, Any]]:
            """openpyxl gives formulas or their saved results, so a formula takes a second pass."""
            results = stack.enter_context(_workbook(path, data_only=True))
            yield from _rows(results[sheet.title], path)

        results = result_rows()
        for number, cells in _rows(sheet, path):
            if number <= (options.skip_rows or 0):
                continue
            if formulas := [cell for cell in cells if cell.data_type == "f"]:
                cells = next(row for at, row in results if at == number)
                for formula in formulas:
                    result = cells[formula.column - 1]
                    is_blank = result.value is None and result.data_type == "n"
                    if is_blank or (not result.value and not was_computed):
                        problem = f"the formula {brief(formula.value)} has no saved result"
                        raise error_at(f"{path}, cell {formula.coordinate}", problem, _MEND_FORMULA)
            if texts := filled([_text(cell.value) for cell in cells]):
                yield number, texts


def _check_archive(path: str, limit: int) -> bool:
    """Refuse what is no workbook, or too large. Returns whether its formulas were computed."""
    with open_bytes(path) as file, _library_call(path), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        is_workbook = "xl/workbook.xml" in archive.namelist()
        settings = archive.read("xl/workbook.xml") if is_workbook and size <= limit else b""
    if not is_workbook:
        raise ValueError(_OTHER_ZIP.format(path))
    if size > limit:
        problem = f"the workbook unpacks to {size:,} bytes, more than {limit:,}"
        raise error_at(path, problem, "save the sheet as CSV, or raise {max_record_bytes}")
    return not _RECALCULATE.search(settings)


@contextlib.contextmanager
def _workbook(path: str, data_only: bool = False) -> Iterator[Any]:
    openpyxl = require("openpyxl", "excel")
    with open_bytes(path) as file:
        with _library_call(path):
            workbook = openpyxl.load_workbook(file, True, data_only=data_only, keep_links=False)
        with contextlib.closing(workbook):
            yield workbook


@contextlib.contextmanager
def _library_call(path: str) -> Iterator[None]:
    """Name the file in any error, and drop openpyxl's warnings about styles and the like."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl share no error class
        problem = f"{path} is cut off, damaged or no .xlsx workbook ({error})"
        raise ValueError(f"{problem}: restore it, or save the sheet as CSV") from None


def _choose_sheet(workbook: Any, path: str, wanted: str | int | None) -> Any:
    """The sheet with that name or position, or else the first visible one that holds anything."""
    sheets = workbook.worksheets
    if wanted is None:
        used = [s for s in sheets if s.sheet_state == "visible" and _has_values(s, path)]
        if len(used) > 1:
            titles = [sheet.title for sheet in used]
            warn(message(_SEVERAL_SHEETS, path, brief(titles, 300), Option("sheet", titles[0])))
        sheets, wanted = used or sheets, 0
    for at, sheet in enumerate(sheets):
        if wanted in (at, sheet.title):
            return sheet
    titles = [sheet.title for sheet in sheets]
    raise error_at(path, f"no sheet {wanted!r} is among {brief(titles, 300)}", "check {sheet}")


def _has_values(sheet: Any, path: str) -> bool:
    return any(cell.value is not None for _, cells in _rows(sheet, path) for cell in cells)


def _rows(sheet: Any, path: str) -> Iterator[tuple[int, Any]]:
    """The cells of each row, after its number."""
    sheet.reset_dimensions()  # some programs state too small a range, which would hide the rest
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _library_call(path):
            block = list(itertools.islice(rows, TOP_ROWS))
        if not block:
            return
        if block[-1][0] > _MAX_ROWS:
            raise ValueError(f"{path} has rows past row {_MAX_ROWS:,}: save the sheet as CSV")
        yield from block


def _text(value: Any) -> str:
    """A cell's value, whatever format it is shown in."""
    if isinstance(value, str):
        unescaped = _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), value)
        return unescaped.replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


_OPTIONS = ("names", "skip_rows", "sheet", "lists")
FORMATS = (Format("excel", _open, options=_OPTIONS, signatures=(b"PK\x03\x04",), noun="row"),)
