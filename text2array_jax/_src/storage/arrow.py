"""Arrow tables as columns, and back. Both keep flat values and offsets, so little is copied."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.core.ragged import Column, Ragged, offsets_of, row_of
from text2array_jax._src.core.samples import (
    Array,
    check_one_table,
    is_instance,
    tensor_order,
    to_python,
)
from text2array_jax._src.data.columns import Concat, Utf8, scan
from text2array_jax._src.data.editing import verified
from text2array_jax._src.data.missing import still_missing
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.storage.keys import check_names, from_stored, to_stored

#: Keys of the metadata: the traits of the columns, and the rest of their description.
_TRAITS, _REST = b"text2array_jax.traits.1", b"text2array_jax.description.1"


def is_described(source: Any) -> bool:
    """Whether ``source`` is a table that :func:`to_arrow` made, so more than its rows."""
    is_table = is_instance(source, "pyarrow.Table", "pyarrow.RecordBatch")
    return is_table and _TRAITS in (source.schema.metadata or {})


def from_arrow(table: Any) -> FieldTable[Column]:
    """The fields of an Arrow ``table``, with what :func:`to_arrow` left in its metadata."""
    import pyarrow as pa

    table = _as_table(pa, table)
    columns: dict[str, Column] = {}
    for name, chunked in zip(table.column_names, table.columns, strict=True):
        first, leaves = 0, []
        for chunk in chunked.chunks or [pa.nulls(0, chunked.type)]:
            leaves.append(list(_leaves(pa, chunk, name, (), first)))
            first += len(chunk)
        for pairs in zip(*leaves, strict=True):
            (leaf, *_), parts = zip(*pairs, strict=True)
            if leaf in columns:
                raise ValueError(f"two columns give the field '{leaf}': rename one of them")
            columns[leaf] = parts[0] if len(parts) == 1 else Concat(parts, parts[0].blank())
    metadata = table.schema.metadata or {}
    traits = json.loads(metadata.get(_TRAITS, "{}"))
    rest = json.loads(metadata.get(_REST, "{}"))
    fields = from_stored(columns, {"traits": traits, **rest})
    for name, field in fields.items():
        if field.missing is not None:
            values = field.values.take(np.arange(fields.size))
            fields[name] = field.replace(missing=still_missing(field.missing, values, name))
    return verified(fields)


def _as_table(pa: Any, table: Any) -> Any:
    check_one_table(table)
    if is_instance(table, "datasets.Dataset"):
        if table.format["type"] == "custom":  # only the transform knows the values
            return pa.table({name: _as_lists(column) for name, column in table[:].items()})
        shown = None if table.format["output_all_columns"] else table.format["columns"]
        return table.with_format("arrow", shown)[:]
    if is_instance(table, "pandas.DataFrame"):
        return pa.Table.from_pandas(table, preserve_index=False)
    return table.to_arrow() if is_instance(table, "polars.DataFrame") else pa.table(table)


def _as_lists(value: Any) -> Any:
    """``value`` without arrays of several axes, which Arrow cannot take."""
    if isinstance(value, dict):
        return {key: _as_lists(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 1:
        return list(map(_as_lists, value))
    return value if isinstance(value, np.ndarray) else to_python(value)


def _leaves(
    pa: Any, array: Any, name: str, offsets: tuple[Array, ...], first: int
) -> Iterator[tuple[str, Column]]:
    """The column in ``array``, or one for each field of a struct."""
    types, kind = pa.types, array.type
    if array.null_count:
        at = int(array.is_null().to_numpy(zero_copy_only=False).argmax())
        raise ValueError(
            f"field '{name}' of sample {first + row_of(offsets, at)} holds a null: remove such "
            "rows with table.drop_null(), or give them a value with pyarrow.compute.fill_null"
        )
    if isinstance(kind, pa.FixedShapeTensorType):
        values, levels = _tensor(array)
        yield from _leaves(pa, values, name, (*offsets, *levels), first)
    elif isinstance(array, pa.ExtensionArray):
        yield from _leaves(pa, array.storage, name, offsets, first)
    elif types.is_dictionary(kind):
        entries = array.dictionary  # Arrow cannot take from the string views that Polars makes
        entries = entries.cast(pa.large_string()) if types.is_string_view(entries.type) else entries
        yield from _leaves(pa, entries.take(array.indices), name, offsets, first)
    elif types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _leaves(pa, child, f"{name}.{field.name}", offsets, first)
    elif types.is_list(kind) or types.is_large_list(kind):
        level = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int32)
        yield from _leaves(pa, array.flatten(), name, (*offsets, _from_zero(level)), first)
    elif types.is_list_view(kind) or types.is_large_list_view(kind):
        level = offsets_of(array.sizes.to_numpy())
        yield from _leaves(pa, array.flatten(), name, (*offsets, level), first)
    elif types.is_fixed_size_list(kind):
        level = np.arange(len(array) + 1) * kind.list_size
        yield from _leaves(pa, array.flatten(), name, (*offsets, level), first)
    elif types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        yield name, _strings(pa, array.cast(pa.large_string()), offsets)
    elif types.is_null(kind):
        yield name, Ragged(np.empty(0, np.int64), offsets)
    elif types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        yield name, Ragged(array.to_numpy(zero_copy_only=False), offsets)
    else:
        raise TypeError(
            f"field '{name}' has the Arrow type {kind}, not numbers, strings or lists of them: "
            "cast it, or leave it out with table.drop_columns"
        )


def _tensor(array: Any) -> tuple[Any, tuple[Array, ...]]:
    """The flat values of a column of tensors, and the offsets of their axes."""
    values, order = array.storage.flatten(), tensor_order(array.type)
    if array.type.permutation:
        values = values.take(np.add.outer(np.arange(len(array)) * order.size, order).ravel())
    return values, Ragged.from_dense(np.empty((len(array), *order.shape), bool)).offsets


def _from_zero(level: Array) -> Array:
    return level - level[0] if level[0] else level


def _strings(pa: Any, array: Any, offsets: tuple[Array, ...]) -> Column:
    if not len(array):
        return Ragged(np.empty(0, object), offsets)
    _, ends, data = array.buffers()
    level = np.frombuffer(ends, np.int64, len(array) + 1, 8 * array.offset)
    values = np.frombuffer(data or b"", np.uint8)[level[0] : level[-1]]
    return Utf8(Ragged(values, (*offsets, _from_zero(level))))


def to_arrow(table: FieldTable[Column]) -> Any:
    """An Arrow table of the values and the side columns, with their description as metadata."""
    import pyarrow as pa

    check_names(table)
    columns, description = to_stored(table)
    for name, column in columns.items():
        if column.dtype.kind not in "biufO":
            raise TypeError(f"field '{name}' holds {column.dtype}, which Arrow lacks: use float32")
    arrays = {
        name: pa.chunked_array([_array(pa, p) for p in ([c] if isinstance(c, Ragged) else scan(c))])
        for name, c in columns.items()
    }
    traits = json.dumps(description.pop("traits"))
    return pa.table(arrays, metadata={_TRAITS: traits, _REST: json.dumps(description)})


def _array(pa: Any, column: Ragged) -> Any:
    array = pa.array(column.values, pa.large_string() if is_text(column.values) else None)
    for level in reversed(column.offsets):
        array = pa.LargeListArray.from_arrays(pa.array(level, pa.int64()), array)
    return array
