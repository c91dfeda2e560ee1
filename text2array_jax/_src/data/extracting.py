"""Taking one field out of a table."""

from typing import Any

import numpy as np

from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import scan


def values_of(column: Column) -> Array | list[Any]:
    """Scalars as one array; else a list for each axis but the last, whose lists are arrays."""
    if not column.depth:
        whole = column if isinstance(column, Ragged) else column.take(np.arange(len(column)))
        return _read_only(whole.values)
    parts = [column] if isinstance(column, Ragged) else scan(column)
    return [row for part in parts for row in part.nest(_read_only(part.values))]


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
