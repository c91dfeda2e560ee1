"""From a table to samples and back. Samples remember their table, so they are padded as it is."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias, final

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.nested import flatten, to_ragged
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.data.joining import common_info
from text2array_jax._src.data.missing import edit_error, none_missing
from text2array_jax._src.data.table import COUNTS, PLAIN, ColumnInfo, FieldData, FieldTable, recheck

#: One sample's entry in each side column of a field.
Sides: TypeAlias = Mapping[str, Any]
#: The blank table that a sample is from, and its sides in each field that has any.
Origin: TypeAlias = tuple[FieldTable[Ragged], Mapping[str, Sides]]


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


@stored("missing scalar", "name origin")
@final
class MissingScalar(int):
    """The 0 that a sample has for no target in the field ``name``. It stays missing in any dict."""

    name: str
    origin: Origin

    def __new__(cls, name: str, origin: Any) -> Self:
        zero = super().__new__(cls)
        zero.name, zero.origin = name, origin
        return zero


_TRACKED = frozenset((TrackedList, MissingScalar))


def to_samples(table: FieldTable[Column], rows: Array) -> list[Row]:
    """The samples at ``rows``."""
    packed = any(field.segments is not None for field in table.values())
    sides: list[dict[str, Sides]] = [{} for _ in range(len(rows))]
    samples = [Row((), at, (table.blank, sides[i])) for i, at in enumerate(rows.tolist())]
    for name, field in table.items():
        tracked = field.values.depth and (packed or field.missing is not None)
        for sample, value in zip(samples, field.values.take(rows).tolist(), strict=True):
            sample[name] = TrackedList(value, name, sample.origin) if tracked else value
        for role, column in field.replace(packed_from=None).side_columns().items():
            for own, entry in zip(sides, column.take(rows).tolist(), strict=True):
                own[name] = {**own.get(name, {}), role: entry}
        if field.missing is not None and not field.values.depth:
            for sample, own in zip(samples, sides, strict=True):
                if own[name]["missing"]:
                    sample[name] = MissingScalar(name, sample.origin)
    return samples


def from_samples(chunk: Chunk, max_bytes: int | None = None) -> FieldTable[Ragged]:
    """The fields of some samples, with all that those of a Dataset bring along."""
    table: FieldTable[Ragged] = FieldTable()
    rows: Any = chunk.data if Row in set(map(type, chunk.data)) else None
    remembered = False
    for name, values in chunk.columns().items():
        column = to_ragged(values, name, chunk.where, max_bytes)
        if rows or (type(values) is list and not _TRACKED.isdisjoint(map(type, values))):
            pairs = zip(values, rows or [None] * len(values), strict=True)
            origins = [_origin(value, row, name) for value, row in pairs]
            table[name], remembered = _remembered(column, origins, name, chunk.where), True
        else:
            table[name] = FieldData(column, plain_info(values, column))
    return recheck(table) if remembered else table


def plain_info(values: Any, column: Ragged) -> ColumnInfo:
    """What ``column`` lost of ``values`` that are from no Dataset: the shape of an empty array."""
    if column.depth < 2 or not len(column) or not hasattr(values[0], "shape"):
        return PLAIN
    arrays = values[:1] if getattr(values, "ndim", 0) > 1 else values
    shapes = [own.shape for own in arrays if getattr(own, "ndim", 0) == column.depth]
    empty = [shape for shape in shapes if 0 in shape]
    return ColumnInfo(empty_shape=max(empty)) if empty else PLAIN


def _origin(value: Any, row: Any, name: str) -> tuple[FieldData[Ragged] | None, Sides]:
    """The field that ``value`` was taken from, if that is known, and its side entries."""
    name, holder = (value.name, value) if type(value) in _TRACKED else (name, row)
    origin = holder.origin if type(holder) in (Row, *_TRACKED) else None
    return (origin[0].get(name), origin[1].get(name, {})) if origin else (None, {})


def _remembered(column: Ragged, origins: list[Any], name: str, where: Where) -> FieldData[Ragged]:
    """``column`` with the padding and the side columns of the fields that its values are from."""
    known = list({id(own): (at, own) for at, (own, _) in enumerate(origins) if own}.values())
    if not known:
        return FieldData(column)
    known = [pair for pair in known if pair[1].info != PLAIN] or known
    info = common_info([own.info for _, own in known], name, lambda at: where(known[at][0]))
    found = {}
    for role, like in {r: c for _, own in known for r, c in own.side_columns().items()}.items():
        absent = ([0] if like.depth else 0) if role in COUNTS else None
        entries = [sides.get(role, absent) for _, sides in origins]
        if role == "missing":
            found[role] = _missing(entries, column, name, where)
        elif None not in entries:
            found[role] = _like(to_ragged(entries, name, where), like)
        elif role == "segments":
            raise ValueError(
                f"packed rows cannot share a batch with other samples, such as "
                f"{where(entries.index(None))}, whose segments are not known: pack all of them, "
                "and join Datasets with mix()"
            )
    info = info if "word_starts" in found else info._replace(word_starts=None)
    blank = known[0][1].values
    if "missing" in found:
        if blank.dtype.kind in "bf" and found["missing"].values.any():  # MissingScalar is an int
            values, lost = cast(column.values, blank.dtype)
            column = Ragged(values, column.offsets) if lost is None else column
        found["missing"] = found["missing"].deepened(blank.depth)
    return FieldData(_like(column, blank), info, **found)


def _missing(entries: list[Any], column: Ragged, name: str, where: Where) -> Ragged:
    """The side column ``missing``, from each sample's entry in it. A plain sample has None."""
    missing, bounds = none_missing(column), column.bounds()
    for at, entry in enumerate(entries):
        if any(flags := flatten([entry], name, where)[0]):
            own = slice(bounds[at], bounds[at + 1])
            if len(flags) != own.stop - own.start or column.values[own][flags].any():
                raise edit_error(name)
            missing.values[own] = flags
    return missing


def _like(column: Ragged, blank: Ragged) -> Ragged:
    """``column`` with the depth and dtype that it had, unless an edit needs others."""
    column = column.deepened(blank.depth)
    found, wanted = column.dtype.kind, blank.dtype.kind
    if len(column.values) and found != wanted and found + wanted not in ("iu", "fV"):
        return column
    values, lost = cast(column.values, blank.dtype)
    return Ragged(values, column.offsets) if lost is None else column
