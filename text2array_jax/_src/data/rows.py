"""From a table to samples and back. Samples remember their table, so they are padded as it is."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import flatten, to_ragged
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.data.editing import verified
from text2array_jax._src.data.joining import JoinedAxes, common_axes, common_info
from text2array_jax._src.data.missing import edit_error, none_missing
from text2array_jax._src.data.table import COUNTS, PLAIN, ColumnInfo, FieldData, FieldTable

#: One sample's entry in each side column of a field.
Sides: TypeAlias = Mapping[str, Any]
#: The blank table that a sample is from, and its sides in each field that has any.
Origin: TypeAlias = tuple[FieldTable[Ragged], Mapping[str, Sides]]
#: The field that a value was taken from, if that is known; that field's name; and its sides.
_Source: TypeAlias = tuple[FieldData[Ragged] | None, str, Sides]


@stored("sample")
@final
class Row(dict[str, Any]):
    """A sample of a Dataset: a dict that also knows its index, padding and side columns."""

    __slots__ = ("index", "origin")

    def __init__(self, fields: Any = (), index: int = -1, origin: Origin | None = None) -> None:
        super().__init__(fields)
        self.index, self.origin = index, origin

    def _arguments(self) -> dict[str, Any]:
        return {"fields": dict(self), "index": self.index, "origin": self.origin}

    def copy(self) -> "Row":
        return Row(self, self.index, self.origin)


@stored("packed value")
@final
class TrackedList(list[Any]):
    """The field ``name`` of a sample. In any dict, it keeps its segments and missing values."""

    __slots__ = ("name", "origin")

    def __init__(self, entries: Any = (), name: str = "", origin: Origin | None = None) -> None:
        super().__init__(entries)
        self.name, self.origin = name, origin

    def _arguments(self) -> dict[str, Any]:
        return {"entries": list(self), "name": self.name, "origin": self.origin}

    def copy(self) -> "TrackedList":
        return TrackedList(self, self.name, self.origin)


@stored("missing scalar")
@final
class TrackedInt(int):
    """The field ``name`` of a sample. In any dict, it stays a position, or a missing target."""

    name: str
    origin: Origin

    def __new__(cls, name: str, origin: Any, value: int = 0) -> Self:
        number = super().__new__(cls, value)
        number.name, number.origin = name, origin
        return number

    def _arguments(self) -> dict[str, Any]:
        return {"name": self.name, "origin": self.origin, "value": int(self)}


_TRACKED = frozenset((TrackedList, TrackedInt))


def to_samples(table: FieldTable[Column], rows: Array) -> list[Row]:
    """The samples at ``rows``."""
    packed = any(field.axis.segments is not None for field in table.values())
    sides: list[dict[str, Sides]] = [{} for _ in range(len(rows))]
    samples = [Row((), at, (table.blank, sides[i])) for i, at in enumerate(rows.tolist())]
    for name, field in table.items():
        tracked = field.values.depth and (packed or field.missing is not None)
        for sample, value in zip(samples, field.values.take(rows).tolist(), strict=True):
            sample[name] = TrackedList(value, name, sample.origin) if tracked else value
        columns = field.side_columns()
        columns.pop("packed_from", None)
        for role, column in columns.items():
            for by_field, entry in zip(sides, column.take(rows).tolist(), strict=True):
                by_field[name] = {**by_field.get(name, {}), role: entry}
        if field.missing is not None and not field.values.depth:
            for sample, by_field in zip(samples, sides, strict=True):
                if field.points_into or by_field[name]["missing"]:
                    sample[name] = TrackedInt(name, sample.origin, sample[name])
    return samples


def from_samples(
    chunk: Chunk, max_bytes: int | None = None, narrow: bool = False
) -> FieldTable[Ragged]:
    """The fields of some samples, with all that those of a Dataset bring along."""
    table: FieldTable[Ragged] = FieldTable()
    rows: Any = chunk.data if Row in set(map(type, chunk.data)) else None
    axes: JoinedAxes = {}
    sources: dict[str, list[_Source]] = {}
    for name, values in chunk.columns().items():
        column = to_ragged(values, name, chunk.where, max_bytes, narrow)
        if rows or (type(values) is list and not _TRACKED.isdisjoint(map(type, values))):
            pairs = zip(values, rows or [None] * len(values), strict=True)
            sources[name] = [_origin(value, row, name) for value, row in pairs]
            table[name] = _remembered(column, sources[name], name, chunk.where, axes)
        else:
            table[name] = FieldData(column, plain_info(values, column))
    for name, field in table.items():
        if field.word_starts:  # last, as only the other fields on their axis know its segments
            parts = _known_fields(sources[name], name).values()
            words = [part.word_starts for part in parts if part.word_starts]
            on_axes = common_axes(words, axes, lambda _: None)
            starts = FieldData(field.word_starts.values, words[0].info, on_axes)
            table[name] = field.replace(word_starts=starts)
    return verified(table) if sources else table


def plain_info(values: Any, column: Ragged) -> ColumnInfo:
    """What ``column`` lost of ``values`` that are from no Dataset: the shape of an empty array."""
    if column.depth < 2 or not len(column) or not hasattr(values[0], "shape"):
        return PLAIN
    arrays = values[:1] if getattr(values, "ndim", 0) > 1 else values
    shapes = [array.shape for array in arrays if getattr(array, "ndim", 0) == column.depth]
    empty = [shape for shape in shapes if 0 in shape]
    return ColumnInfo(empty_shape=max(empty)) if empty else PLAIN


def _origin(value: Any, row: Any, name: str) -> _Source:
    name, holder = (value.name, value) if type(value) in _TRACKED else (name, row)
    origin = holder.origin if type(holder) in (Row, *_TRACKED) else None
    return (origin[0].get(name), name, origin[1].get(name, {})) if origin else (None, name, {})


def _known_fields(sources: list[_Source], name: str) -> dict[int, FieldData[Ragged]]:
    """The fields that values are from, each under the place of one. Plain ones count last."""
    distinct = {id(field): (at, field, old) for at, (field, old, _) in enumerate(sources) if field}
    known = {at: field.renamed(old_name, name) for at, field, old_name in distinct.values()}
    return {at: field for at, field in known.items() if not field.is_plain} or known


def _remembered(
    column: Ragged, sources: list[_Source], name: str, where: Where, axes: JoinedAxes
) -> FieldData[Ragged]:
    """``column`` with the axes, padding and side columns of the fields that its values are from."""
    if not (known := _known_fields(sources, name)):
        return FieldData(column)
    parts, blank = list(known.values()), next(iter(known.values())).values
    info = common_info(parts, name, lambda part: where(list(known)[part]))
    sides: dict[str, Any] = _side_columns(parts, sources, column, name, where)
    if "missing" in sides:
        if blank.dtype.kind in "bf" and sides["missing"].values.any():  # a TrackedInt is an int
            column = column.cast_if_exact(blank.dtype)
        sides["missing"] = sides["missing"].deepened(blank.depth)
    if "word_starts" in sides:
        sides["word_starts"] = FieldData(sides["word_starts"])
    segments = sides.pop("segments", None)
    on_axes = common_axes(parts, axes, {"segments": segments}.get)
    column, target = _like(column, blank), parts[0].points_into
    field = FieldData(column, info, on_axes, points_into=target, **sides)
    if segments is None or _same_values(segments, field.axis.segments):
        return field
    return field.on_axis(attrs.evolve(field.axis, segments=segments))  # it is from other rows


def _same_values(column: Ragged, other: Column | None) -> bool:
    return isinstance(other, Ragged) and np.array_equal(column.values, other.values)


def _side_columns(
    parts: list[FieldData[Ragged]], sources: list[_Source], column: Ragged, name: str, where: Where
) -> dict[str, Ragged]:
    """The side columns of ``parts``, from the entries that the samples brought along."""
    blanks = {role: blank for part in parts for role, blank in part.side_columns().items()}
    found = {}
    for role, blank in blanks.items():
        absent = ([0] if blank.depth else 0) if role in COUNTS else None
        entries = [sides.get(role, absent) for _, _, sides in sources]
        if role == "missing":
            found[role] = _missing(entries, column, name, where)
        elif None not in entries:
            found[role] = _like(to_ragged(entries, name, where), blank)
        elif role == "segments":
            raise ValueError(
                f"packed rows cannot share a batch with other samples, such as "
                f"{where(entries.index(None))}, whose segments are not known: pack all of them, "
                "and join Datasets with mix()"
            )
    return found


def _missing(entries: list[Any], column: Ragged, name: str, where: Where) -> Ragged:
    """The side column ``missing``, from each sample's entry in it. A plain sample has None."""
    missing, bounds = none_missing(column), column.bounds()
    for at, entry in enumerate(entries):
        if any(flags := flatten([entry], name, where)[0]):
            cells = slice(bounds[at], bounds[at + 1])
            if len(flags) != cells.stop - cells.start or column.values[cells][flags].any():
                raise edit_error(name)
            missing.values[cells] = flags
    return missing


def _like(column: Ragged, blank: Column) -> Ragged:
    """``column`` with the depth and dtype that it had, unless an edit needs others."""
    column = column.deepened(blank.depth)
    found, wanted = column.dtype.kind, blank.dtype.kind
    if len(column.values) and found != wanted and found + wanted not in ("iu", "fV"):
        return column
    return column.cast_if_exact(blank.dtype)
