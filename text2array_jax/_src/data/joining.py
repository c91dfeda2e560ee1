"""Tables of the same fields, end to end: chunks of one source, or the Datasets of a mixture."""

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Where
from text2array_jax._src.data.axes import PACKING, UNSHARED, Axis
from text2array_jax._src.data.columns import concat, scan
from text2array_jax._src.data.missing import none_missing
from text2array_jax._src.data.table import COUNTS, VALUES, ColumnInfo, FieldData, FieldTable

C = TypeVar("C", bound=Column)
#: The axes that a join has made so far, each under the axes that its parts had.
JoinedAxes: TypeAlias = dict[Hashable, Axis]

_PADDING = operator.attrgetter("pad_id", "side", "specials", "unk", "flags")


def join_tables(
    tables: Sequence[FieldTable[Any]], join: Callable[[list[Any], str, Where], C], where: Where
) -> FieldTable[C]:
    """The samples of ``tables``, which are emptied on the way so that their memory is freed.

    ``join`` is :func:`copied` or :func:`chained`, and ``where`` names a table.
    """
    for number, table in enumerate(tables):
        if table.keys() != tables[0].keys():
            raise ValueError(
                f"{where(number)} has the fields {list(table)}, but {where(0)} has "
                f"{list(tables[0])}: encode all of them with one Schema, or select() the fields "
                "that they share"
            )
    joined: FieldTable[C] = FieldTable()
    joined.skipped = {key: count for table in tables for key, count in table.skipped.items()}
    axes: JoinedAxes = {}

    def join_field(name: str, parts: list[FieldData[Any]]) -> FieldData[C]:
        def column(role: str) -> C | None:
            columns = _columns_of(parts, role)
            return join(columns, name, where) if columns else None

        # Word starts point into the field that holds them, whatever it was called in a part.
        starts = [p.word_starts.replace(points_into=None) for p in parts if p.word_starts]
        return parts[0].replace(
            **{role: column(role) for role in VALUES + COUNTS},
            info=common_info(parts, name, where),
            axes=common_axes(parts, axes, column),
            word_starts=join_field(name, starts) if len(starts) == len(parts) else None,
        )

    _refuse_unlike_alignment(tables, where)
    for name in list(tables[0]):
        parts = [table.pop(name) for table in tables]
        if len({part.axis.segments is None for part in parts}) > 1:
            raise ValueError(
                f"field '{name}' is packed in some samples but not in others, whose segments are "
                "not known: encode, and pack, all of them alike"
            )
        joined[name] = join_field(name, parts)
    return joined


def _columns_of(parts: Sequence[FieldData[Column]], role: str) -> list[Column]:
    """Each part's column. A part with no counts lost nothing, and one with no marks lacks none."""
    columns = [getattr(part.axis if role in PACKING else part, role) for part in parts]
    found = [column for column in columns if column is not None]
    if len(found) == len(parts):
        return found
    if not found or role in PACKING:
        return []

    def default(values: Column) -> Column:
        if role == "missing":
            return none_missing(values)
        return Ragged.from_dense(np.zeros((len(values), *[1] * found[0].depth), found[0].dtype))

    return [default(p.values) if c is None else c for p, c in zip(parts, columns, strict=True)]


def _refuse_unlike_alignment(tables: Sequence[FieldTable[Column]], where: Where) -> None:
    """Refuse aligned fields that were cut alike on their second axis in only some tables."""
    nested = [name for name in tables[0] if any(len(t[name].axes) > 1 for t in tables)]
    for one, other in itertools.combinations(nested, 2):
        pairs = [(table[one], table[other]) for table in tables]
        if not any(a.shares(b, 2) for a, b in pairs):
            continue
        for number, (a, b) in enumerate(pairs):
            holds_vectors = any(axis.fixed for axis in a.axes + b.axes)
            if not a.shares(b) or a.shares(b, 2) or holds_vectors:
                continue
            entries = [f.values.measure(lambda part: np.diff(part.bounds(2))) for f in (a, b)]
            if not np.array_equal(entries[0], entries[1]):
                raise ValueError(
                    f"fields '{one}' and '{other}' are aligned, but differ in length on axis 2 in "
                    f"{where(number)}, which an earlier release encoded: encode it again"
                )


def common_axes(
    parts: Sequence[FieldData[Any]], known: JoinedAxes, column: Callable[[str], Any]
) -> tuple[Axis, ...]:
    """The axes of a joined field. Fields share one if they did so in every part.

    ``column`` gives a column of the first axis by its role, and is called only if that axis is new.
    """
    axes: list[Axis] = []
    for found in itertools.zip_longest(*(part.axes for part in parts), fillvalue=UNSHARED):
        key = object() if UNSHARED in found else found
        if key not in known:
            known[key] = Axis(
                length=_longest([axis.length for axis in found]),
                fixed=any(axis.fixed for axis in found),
                repeats=any(axis.repeats for axis in found),
                window_margins=max(axis.window_margins for axis in found),
                packed_samples=found[0].packed_samples,
                **{role: column(role) for role in PACKING if not axes},
            )
        axes.append(known[key])
    return tuple(axes)


def _longest(lengths: Sequence[int | None]) -> int | None:
    """The fixed length that suits all parts; None unless each has one."""
    return max(filter(None, lengths)) if all(lengths) else None


def common_info(parts: Sequence[FieldData[Any]], name: str, where: Where) -> ColumnInfo:
    """What the values of all ``parts`` mean. Refuses parts that differ in that."""
    infos = [part.info for part in parts]
    if all((part.info, part.points_into) == (infos[0], parts[0].points_into) for part in parts):
        return infos[0]
    _refuse_other_meanings(parts, name, where)
    return max(infos, key=lambda info: (bool(info.tokens), bool(info.fingerprint)))._replace(
        alignment=infos[0].alignment if all(info.alignment for info in infos) else None,
        flat=all(info.flat for info in infos),
        joined_length=_longest([info.joined_length for info in infos]),
        empty_shape=max(info.empty_shape for info in infos),
        one_per_word=all(info.one_per_word for info in infos),
        wrapping=min(info.wrapping or 0 for info in infos),
    )


def _refuse_other_meanings(parts: Sequence[FieldData[Any]], name: str, where: Where) -> None:
    any_tokens = any(part.info.tokens is not None for part in parts)
    infos = [part.info.without_tokens() for part in parts]
    model = max(range(len(parts)), key=lambda at: infos[at].fingerprint is not None)
    # Being flat means nothing without words, and a join keeps word starts only if all have them.
    has_words = any(p.values.depth > 1 for p in parts) or all(p.word_starts for p in parts)
    forms = [(_PADDING(p.info), has_words and p.info.flat, p.points_into) for p in parts]
    for at, info in enumerate(infos):
        # Older files have no fingerprint. Nor have plain numbers, which are not a Label's ids.
        unrecorded = not info.fingerprint and (info.pad_id is not None or not any_tokens)
        same_ids = unrecorded or info.fingerprint == infos[model].fingerprint
        if not same_ids or forms[at] != forms[model]:
            raise ValueError(
                f"field '{name}' has another vocabulary or padding in {where(at)} than in "
                f"{where(model)}: encode all of them with one fitted Schema, and give like= to "
                "from_tokens"
            )


def copied(parts: Sequence[Ragged], name: str, where: Where) -> Ragged:
    """``parts`` as one compact column."""
    like = common_blank(parts, name, where)
    column = Ragged.concat([part.deepened(like.depth) for part in parts])
    return Ragged(column.values.astype(like.dtype, copy=False), column.offsets).compact()


def chained(parts: Sequence[Column], name: str, where: Where) -> Column:
    """``parts`` as one column that shares their values."""
    return parts[0] if len(parts) == 1 else concat(parts, common_blank(parts, name, where))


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
