"""Lists in the cells of a table, as Python, NumPy and JSON print them."""

import ast
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.messages import Option, brief, error_at, message
from text2array_jax._src.core.rows import Numbered, PlaceOf
from text2array_jax._src.readers.cells import NumberedCells

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """
#: The end of an item, and the space before the next one if no comma parts them.
_ITEM_END = re.compile(rf"""( {_STRING} | [\w.\]}}] ) ( \s+ (?=[-\w'"\[{{]) )?""", re.VERBOSE)
_LOOK_LIKE_LISTS = (
    "{}: {} looks like a list that was saved as text, as pandas does, and is read as one string: "
    "pass {} to parse such cells, or {} if they are text"
)
_MEND = "mend the cell, or save the table as JSON Lines or Parquet, which keep lists"


def parse(cell: str) -> list[Any] | None:
    """The list that a cell holds, or None if it holds none."""
    value = None
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        try:
            value = json.loads(cell)
        except ValueError:
            value = ast.literal_eval(_ITEM_END.sub(_with_comma, cell.strip()))
    return list(value) if isinstance(value, list | tuple) else None


def _with_comma(item_end: re.Match[str]) -> str:
    """NumPy prints ``['a' 'b']``, which Python would take for ``['ab']``."""
    return item_end[1] + "," if item_end[2] else item_end[1]


def parsed(rows: Numbered, fields: list[str], lists: Sequence[str], place: PlaceOf) -> Numbered:
    """``rows`` with the cells of the fields ``lists`` parsed. An empty one is None."""
    positions = {fields.index(name): name for name in lists}
    for number, *values in rows:
        for at, name in positions.items():
            cell = (values[at] or "").strip()
            values[at] = parse(cell) if cell else None
            if cell and values[at] is None:
                problem = f"column {name!r} holds {brief(cell)}, not a list of plain values"
                raise error_at(place(number), problem, _MEND)
        yield number, *values


def warn_of_lists(rows: list[NumberedCells], fields: dict[str, int], place: PlaceOf) -> None:
    """Warn if, in ``rows``, some of ``fields`` hold mostly lists."""
    examples = {}
    for name, at in fields.items():
        cells = [(number, row[at]) for number, row in rows if at < len(row) and row[at]]
        bracketed = [(number, cell) for number, cell in cells if cell[0] + cell[-1] == "[]"]
        if len(bracketed) * 2 > len(cells):
            for number, cell in bracketed:
                if parse(cell):
                    examples[name] = place(number), brief(cell)
                    break
    if examples:
        options = Option("lists", list(examples)), Option("lists", [])
        warn(message(_LOOK_LIKE_LISTS, *next(iter(examples.values())), *options))
