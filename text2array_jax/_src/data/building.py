"""From samples to columns, and the samples that columns give back."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.nested import to_ragged
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Where
from text2array_jax._src.data.columns import scan
from text2array_jax._src.data.traits import PLAIN, Traits, verified

#: For each column of a Dataset: its traits, and no rows of its depth and dtype.
Origin: TypeAlias = dict[str, tuple[Traits, Ragged]]


@stored("row")
@final
class Row(dict[str, Any]):
    """A sample of a Dataset: a dict that also knows its index, padding and hidden columns.

    So samples that pass through Grain, PyTorch or a list are padded as the Dataset's own.
    """

    __slots__ = ("hidden", "index", "origin")

    def __init__(
        self,
        fields: Any = (),
        index: int = -1,
        origin: Origin | None = None,
        hidden: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(fields)
        self.index, self.origin, self.hidden = index, origin or {}, hidden or {}

    def _arguments(self) -> dict[str, Any]:
        return {"fields": dict(self), **{name: getattr(self, name) for name in self.__slots__}}

    def copy(self) -> "Row":
        return Row(self, self.index, self.origin, self.hidden)


def origin_of(columns: Mapping[str, Column], traits: Mapping[str, Traits]) -> Origin:
    """What rows carry along. The vocabulary stays behind, to keep them light."""
    return {
        name: (attrs.evolve(traits[name], tokens=None), columns[name].blank()) for name in columns
    }


def columns_of(
    chunk: Chunk, max_bytes: int | None = None
) -> tuple[dict[str, Ragged], dict[str, Traits]]:
    """The columns of some samples, and the traits that they bring from a Dataset, if any."""
    where, given = chunk.where, chunk.columns()
    columns = {name: to_ragged(values, name, where, max_bytes) for name, values in given.items()}
    origin = _shared_origin(chunk)
    if not origin:
        return columns, {name: plain_traits(given[name], columns[name]) for name in columns}
    for name, (traits, like) in origin.items():
        if traits.hidden:
            columns[name] = to_ragged([row.hidden[name] for row in chunk.data], name, where)  # type: ignore[union-attr]
        if name in columns:
            columns[name] = _restored(columns[name], like)
    return columns, verified(columns, {name: traits for name, (traits, _) in origin.items()})


def plain_traits(values: Any, column: Ragged) -> Traits:
    """The traits of ``values`` that come from no Dataset. Offsets lose an empty array's shape."""
    if column.depth < 2 or not len(column) or not hasattr(next(iter(values)), "shape"):
        return PLAIN
    arrays = values[:1] if getattr(values, "ndim", 0) > 1 else values
    shapes = [own.shape for own in arrays if getattr(own, "ndim", 0) == column.depth]
    empty = [shape for shape in shapes if 0 in shape]
    return Traits(empty_shape=max(empty)) if empty else PLAIN


def _shared_origin(chunk: Chunk) -> Origin:
    rows = chunk.data
    if isinstance(rows, dict) or Row not in set(map(type, rows)):
        return {}
    origins = {id(o): o for o in (getattr(row, "origin", None) for row in rows)}.values()
    known: list[Origin] = [origin for origin in origins if origin]
    kinds = [{name: traits for name, (traits, _) in origin.items()} for origin in known]
    if len(known) == len(origins) and all(kind == kinds[0] for kind in kinds):
        return known[0]
    if any(traits.segments for kind in kinds for traits in kind.values()):
        raise ValueError(
            "packed rows cannot share a batch with other samples, whose segments are not known: "
            "edit a packed row in place, and join Datasets with mix()"
        )
    shared = known[0] if known and all(kind == kinds[0] for kind in kinds) else {}
    return {name: entry for name, entry in shared.items() if not entry[0].hidden}


def _restored(column: Ragged, like: Ragged) -> Ragged:
    """``column`` with the depth and dtype that it had, unless an edit needs others."""
    column = column.deepened(like.depth)
    found, wanted = column.values.dtype.kind, like.values.dtype.kind
    if len(column.values) and found != wanted and found + wanted not in ("iu", "fV"):
        return column
    values, lost = cast(column.values, like.values.dtype)
    return Ragged(values, column.offsets) if lost is None else column


def common_blank(parts: Sequence[Column], name: str, where: Where) -> Ragged:
    """No rows, with the depth and dtype that hold all ``parts``. ``where`` names a part."""
    blanks = [part.blank() for part in parts]
    kinds = [(blank.depth, blank.values.dtype) for blank in blanks]
    if len(set(kinds)) == 1:
        return blanks[0]
    filled = [i for i, part in enumerate(parts) if part.measure(Ragged.sizes).any()]
    deepest = max(range(len(parts)), key=lambda i: kinds[i][0])
    for i in filled:
        if kinds[i][0] != kinds[deepest][0]:
            raise ValueError(
                f"field '{name}' has inconsistent nesting depth: {kinds[i][0]} in {where(i)} but "
                f"{kinds[deepest][0]} in {where(deepest)}; nest every value equally deep"
            )
        if (kinds[i][1].kind == "O") != (kinds[filled[0]][1].kind == "O"):
            raise TypeError(
                f"field '{name}' mixes strings and numbers, in {where(filled[0])} and "
                f"{where(i)}: use one or the other"
            )
    dtype = np.result_type(*(kinds[i][1] for i in filled or [deepest]))
    for i in filled:
        if dtype.kind in "fc" and kinds[i][1].kind in "iu":
            _refuse_rounding(parts[i], dtype, name, where(i))
    return Ragged(np.empty(0, dtype), blanks[deepest].offsets)


def _refuse_rounding(integers: Column, dtype: np.dtype[Any], name: str, place: str) -> None:
    for part in scan(integers):
        for value in part.values[np.abs(part.values.astype(dtype)) >= 2**53].tolist():
            if float(value) != value:
                raise OverflowError(
                    f"field '{name}' holds {value} in {place}, which does not fit the {dtype} "
                    "that its other values need: give all of them one dtype, or store strings"
                )


def concatenated(parts: Sequence[Ragged], name: str, places: Sequence[object]) -> Ragged:
    """``parts``, which begin at ``places``, as one compact column."""
    like = common_blank(parts, name, lambda at: f"the samples from {places[at]}")
    whole = Ragged.concat([part.deepened(like.depth) for part in parts])
    return Ragged(whole.values.astype(like.values.dtype, copy=False), whole.offsets).compact()
