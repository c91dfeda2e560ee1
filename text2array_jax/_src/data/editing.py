"""Adding fields to a table, or replacing some."""

from collections.abc import Mapping

import numpy as np

from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.data.missing import still_missing
from text2array_jax._src.data.table import FieldData, FieldTable, recheck


def with_fields(
    table: FieldTable[Column],
    plain: Mapping[str, FieldData[Ragged]],
    described: Mapping[str, FieldData[Column]],
) -> FieldTable[Column]:
    """``table`` with more fields: ``plain`` values, and ``described`` ones from other Datasets."""
    added: dict[str, FieldData[Column]] = {**plain, **described}
    for name, field in added.items():
        if len(field.values) != table.size:
            raise ValueError(
                f"field '{name}' has {len(field.values):,} values, but the Dataset has "
                f"{table.size:,} samples: give one value per sample"
            )
    for name, values in plain.items():
        if name in table and _same_kind(values.values, table[name].values):
            added[name] = _edited(table[name], values.values, name)
        else:
            added[name] = _padded_like_its_equal(values, table)
    # Of two fields that are no longer equally long, the later one loses its alignment.
    untouched = {name: field for name, field in table.items() if name not in added}
    checked = recheck(FieldTable(untouched | added))
    return table.with_only({name: checked[name] for name in [*table, *added]})


def _same_kind(new: Column, old: Column) -> bool:
    """Whether ``new`` is nested like ``old``, and both hold integers, floats, bools or strings."""
    kinds = {new.dtype.kind, old.dtype.kind}
    return new.depth == old.depth and (len(kinds) == 1 or kinds == {"i", "u"})


def _edited(old: FieldData[Column], values: Ragged, name: str) -> FieldData[Column]:
    """``old`` with other values. It keeps its padding and vocabulary, and ids keep their dtype."""
    if values.dtype.kind in "iu":
        narrowed, lost = cast(values.values, old.values.dtype)
        values = Ragged(narrowed, values.offsets) if lost is None else values
    missing = None if old.missing is None else still_missing(old.missing, values, name)
    field = old.replace(values=values, missing=missing)
    if values.depth and not np.array_equal(values.lengths(), old.values.lengths()):
        field = field.replace(word_starts=None).with_info(word_starts=None)
    return field


def _padded_like_its_equal(new: FieldData[Ragged], table: FieldTable[Column]) -> FieldData[Column]:
    """``new``, laid out like the first field that is equally long in every sample, if any is."""
    if not new.is_sequence:
        return new
    lengths = new.values.lengths()
    for field in table.values():
        if field.is_sequence and np.array_equal(field.values.lengths(), lengths):
            info = field.info
            new = new.with_info(side=info.side, length=info.length, length_group=info.length_group)
            new = new.with_info(packed_samples=info.packed_samples)
            return new.replace(segments=field.segments, packed_from=field.packed_from)
    return new
