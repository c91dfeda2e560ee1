"""Taking one field out of a table."""

import itertools
from typing import Any

import numpy as np

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import scan
from text2array_jax._src.data.table import FieldData, FieldTable


def field_named(table: FieldTable[Column], name: str) -> FieldData[Column]:
    """The field that a user named."""
    if name not in table:
        raise KeyError(f"the data has no field '{name}': {suggest(name, table)}")
    return table[name]


def values_of(column: Column) -> Array | list[Any]:
    """Scalars as one array; else a list for each axis but the last, whose lists are arrays."""
    if not column.depth:
        whole = column if isinstance(column, Ragged) else column.take(np.arange(len(column)))
        return _read_only(whole.values)
    parts = [column] if isinstance(column, Ragged) else scan(column)
    return [row for part in parts for row in _rows(part)]


def _rows(column: Ragged) -> list[Any]:
    rows: Any = _read_only(column.values)
    for offsets in reversed(column.offsets):
        rows = [rows[start:end] for start, end in itertools.pairwise(offsets.tolist())]
    return list(rows)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
