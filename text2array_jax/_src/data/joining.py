"""Tables of the same fields, end to end: chunks of one source, or the Datasets of a mixture."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Where
from text2array_jax._src.data.columns import Concat, scan
from text2array_jax._src.data.missing import none_missing
from text2array_jax._src.data.table import COUNTS, ColumnInfo, FieldData, FieldTable

C = TypeVar("C", bound=Column)


def join_tables(
    tables: Sequence[FieldTable[Any]], join: Callable[[list[Any], str, Where], C], where: Where
) -> FieldTable[C]:
    """The samples of ``tables``, which are emptied on the way so that their memory is freed.

    ``join`` is :func:`copied` or :func:`chained`, and ``where`` names a table.
    """
    joined: FieldTable[C] = FieldTable()
    joined.skipped = {key: count for table in tables for key, count in table.skipped.items()}
    shared: dict[tuple[int, ...], tuple[C, object]] = {}
    for name in list(tables[0]):
        parts = [table.pop(name) for table in tables]
        if len({part.segments is None for part in parts}) > 1:
            raise ValueError(
                f"field '{name}' is packed in some samples but not in others, whose segments are "
                "not known: encode, and pack, all of them alike"
            )
        sides, found = {}, [part.side_columns() for part in parts]
        for role, like in {role: own for each in found for role, own in each.items()}.items():
            for part, own in zip(parts, found, strict=True):
                if role in COUNTS and role not in own:  # a part that has no such count lost nothing
                    zeros = np.zeros((len(part.values), *[1] * like.depth), like.dtype)
                    own[role] = Ragged.from_dense(zeros)
                elif role == "missing" and role not in own:
                    own[role] = none_missing(part.values)
            columns = [own[role] for own in found if role in own]
            if len(columns) == len(parts):
                if (key := tuple(map(id, columns))) not in shared:
                    shared[key] = join(columns, name, where), columns  # which keep their ids
                sides[role] = shared[key][0]
        values = join([part.values for part in parts], name, where)
        joined[name] = FieldData(values, common_info([p.info for p in parts], name, where), **sides)
    return joined


def common_info(infos: Sequence[ColumnInfo], name: str, where: Where) -> ColumnInfo:
    """What holds for all parts of a field. Refuses parts with other ids or other padding."""
    if all(info == infos[0] for info in infos):
        return infos[0]
    light = [info.without_tokens() for info in infos]
    first = max(light, key=lambda info: info.fingerprint is not None)
    padding = operator.attrgetter("pad_id", "side", "specials", "unk", "flags", "flat", "points")
    for number, info in enumerate(light):
        # Older files have no fingerprint. Nor have plain numbers, which are not a Label's ids.
        unrecorded = not info.fingerprint and (info.pad_id is not None or light == list(infos))
        same_ids = unrecorded or info.fingerprint == first.fingerprint
        if not same_ids or padding(info) != padding(first):
            raise ValueError(
                f"field '{name}' has another vocabulary or padding in {where(number)} than in "
                f"{where(light.index(first))}: encode all of them with one fitted Schema, and "
                "give like= to from_tokens"
            )
    lengths = [info.length or 0 for info in infos]
    joined = [info.joined_length or 0 for info in infos]
    starts = [info.word_starts for info in infos if info.word_starts]
    return max(infos, key=lambda info: (bool(info.tokens), bool(info.fingerprint)))._replace(
        length=max(lengths) if all(lengths) else None,
        joined_length=max(joined) if all(joined) else None,
        empty_shape=max(info.empty_shape for info in infos),
        length_group=first.length_group if len({i.length_group for i in infos}) == 1 else None,
        aligned=first.aligned if len({info.aligned for info in infos}) == 1 else (),
        one_per_word=all(info.one_per_word for info in infos),
        word_starts=common_info(starts, name, where) if len(starts) == len(infos) else None,
        wrapping=min(info.wrapping or 0 for info in infos),
    )


def copied(parts: Sequence[Ragged], name: str, where: Where) -> Ragged:
    """``parts`` as one compact column."""
    like = common_blank(parts, name, where)
    column = Ragged.concat([part.deepened(like.depth) for part in parts])
    return Ragged(column.values.astype(like.dtype, copy=False), column.offsets).compact()


def chained(parts: Sequence[Column], name: str, where: Where) -> Column:
    """``parts`` as one column that shares their values."""
    return parts[0] if len(parts) == 1 else Concat(tuple(parts), common_blank(parts, name, where))


def common_blank(parts: Sequence[Column], name: str, where: Where) -> Ragged:
    """No rows, with the depth and dtype that hold all ``parts``."""
    blanks = [part.blank() for part in parts]
    kinds = [(blank.depth, blank.dtype) for blank in blanks]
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
