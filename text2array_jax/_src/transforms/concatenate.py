"""Datasets end to end."""

from collections.abc import Iterable, Sequence

import attrs

from text2array_jax._src.core.ragged import Column
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.data.joining import chained, join_tables
from text2array_jax._src.data.source_index import chain_source_indices
from text2array_jax._src.data.table import FieldTable


def concatenate(datasets: Iterable[Dataset]) -> Dataset:
    """The samples of several Datasets in turn. The result shares their values.

    All need the same fields, with the same vocabularies and padding. The error names a field that
    differs.

    Example:
        >>> first, second = t2a.Dataset.from_arrays(x=[1, 2]), t2a.Dataset.from_arrays(x=[3])
        >>> t2a.concatenate([first, second]).column("x").tolist()
        [1, 2, 3]
    """
    return Dataset(end_to_end(tables_of(datasets)))


def tables_of(datasets: Iterable[Dataset]) -> list[FieldTable[Column]]:
    """The table of each of the Datasets that a user asked to join."""
    if isinstance(datasets, Dataset):
        raise TypeError("datasets must be a list of Datasets (got one Dataset): put it in a list")
    return [table_of(data) for data in datasets]


def end_to_end(tables: Sequence[FieldTable[Column]]) -> FieldTable[Column]:
    """One table that shares the values of ``tables``."""
    if not tables:
        raise ValueError("there are no Datasets to join: give at least one")
    copies = [table.with_only(table) for table in tables]  # joining empties them
    joined = join_tables(copies, chained, "dataset {}".format)
    joined.source_index = chain_source_indices([table.source_index for table in tables])
    return joined if len(tables) == 1 else _without_origins(joined)


def _without_origins(table: FieldTable[Column]) -> FieldTable[Column]:
    """``table``, less the samples that its rows were made of: each part numbered those from 0."""
    fields = {name: field.with_info(windowed_samples=0) for name, field in table.items()}
    return table.with_only(fields).map_axes(lambda axis: attrs.evolve(axis, packed_from=None))
