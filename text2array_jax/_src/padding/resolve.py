"""How each field is padded: the user's options, completed by what the field remembers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from text2array_jax._src.core.checks import DefaultStr, suggest, warn
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pad import FREE, NO_PAD, Limits, Pad, flat_limits_of, limits_of
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.core.truncation import refuse_overflow, truncate, truncate_joined
from text2array_jax._src.data.table import AllFields, FieldData, Hidden
from text2array_jax._src.padding.leaders import Leaders, declared_leaders


class ResolvedPad(NamedTuple):
    """How one field is padded."""

    #: The field as its table has it, before any rows are gathered.
    field: FieldData[Any]
    #: Fields with one leader are equally long, and are cut at the same word.
    leader: Any
    #: For each ragged axis, whether or not the field is flat.
    limits: tuple[Limits, ...]
    side: str
    #: The pad value. None is the zero of the dtype.
    fill: Any
    dtype: np.dtype[Any]
    #: For a flat field, the limits of the axis that its last two become.
    joined: Limits | None = None
    #: What may happen to a long list; empty if there is no cap.
    overflows: Collection[str] = ()

    @property
    def is_flat(self) -> bool:
        """Whether the array has the last two ragged axes as one."""
        return self.joined is not None

    @property
    def padded_axes(self) -> tuple[Limits, ...]:
        """The axes that have a width. A flat field's joined axis stands in for its last."""
        return (*self.limits[:-1], self.joined) if self.joined else self.limits

    def array_widths(self, widths: Sequence[int]) -> list[int]:
        """Of an entry for each of the :attr:`padded_axes`, those of the array."""
        return [*widths[:-2], widths[-1]] if self.joined else list(widths)

    def extents(self, column: Ragged) -> Array:
        """``[samples, axes]``: the longest list of each sample on the :attr:`padded_axes`."""
        extents = column.extents()
        if self.joined:
            extents[:, -1] = column.joined().extents()[:, -1]
        return extents

    def needs(self, column: Ragged) -> list[int]:
        """The least width of each of the :attr:`padded_axes` that holds all of ``column``."""
        levels = column.offsets
        levels = (*levels[:-1], column.joined().offsets[-1]) if self.joined else levels
        longest = (np.diff(level).max(initial=0) for level in levels)
        return [int(axis.width(size)) for axis, size in zip(self.padded_axes, longest, strict=True)]

    def truncate(self, column: Ragged) -> Ragged:
        """``column`` within the caps that may truncate."""
        for at, axis in enumerate(self.limits):
            column = truncate(column, at, axis.cap, axis.overflow)
        if self.joined:
            column = truncate_joined(column, self.joined.cap, self.joined.overflow)
        return column

    def check_caps(self, name: str, column: Column, where: Where) -> None:
        """Raise for the first sample whose longest lists are over a cap that may not truncate."""
        fix = 'raise max_len or length, or set overflow="truncate"'

        def check(axes: Sequence[Limits], layout: Callable[[Ragged], Ragged]) -> None:
            caps = [axis.cap if axis.overflow == "error" else None for axis in axes]
            extents = column.measure(lambda part: layout(self.truncate(part)).extents())
            refuse_overflow(name, extents, caps, where, fix)

        check(self.limits, lambda part: part)
        if self.joined:
            check((*self.limits[:-2], self.joined), Ragged.joined)

    def shown(self, axis: int, width: int) -> int:
        """``width``; or, for an axis with no entries, the width that it had in empty arrays."""
        empty = self.field.info.empty_shape
        return width or (int(self.limits[axis].width(empty[axis])) if axis < len(empty) else 0)


Pads: TypeAlias = Mapping[Any, ResolvedPad]


def resolve_padding(
    fields: AllFields[Column],
    pad: Mapping[str, Pad],
    pad_with: Any = None,
    filler: bool = True,
    leaders: Leaders | None = None,
) -> Pads:
    """The padding of each field. ``filler`` says that there may be filler rows.

    Fields with one leader are *mates*, and share the options that any of them sets.
    """
    _warn_of_unknown_names(fields, "pad", pad)
    if hasattr(pad_with, "keys"):
        _warn_of_unknown_names(fields, "pad_with", pad_with)
    leaders = declared_leaders(fields) if leaders is None else leaders
    pads = {}
    for name, field in fields.items():
        options, leader = pad.get(name, NO_PAD), leaders.get(name, name)
        dtype, depth = _dtype(name, field, options), field.values.depth
        value = _pad_value(name, field, options, pad_with, dtype)
        fill = _fill(value, dtype, name) if value is not None and (filler or depth) else None
        if not (pad or field.axis.length or field.info.flat):
            pads[name] = ResolvedPad(field, leader, (FREE,) * depth, field.info.side, fill, dtype)
            continue
        mates = [other for other in pad if leaders.get(other, other) == leader]
        mates.sort(key=lambda other: other != (name.of if isinstance(name, Hidden) else name))
        limits, joined = _shared_limits(name, mates, fields, pad)
        sides = (pad[mate].side for mate in mates if not isinstance(pad[mate].side, DefaultStr))
        side = next(sides, field.info.side)
        overflows = {axis.overflow for axis in (*limits, joined or FREE) if axis.overflow}
        pads[name] = ResolvedPad(field, leader, limits, side, fill, dtype, joined, overflows)
    return pads


def _warn_of_unknown_names(fields: AllFields[Column], option: str, names: Any) -> None:
    for name in names:
        if name not in fields:
            known = [other for other in fields if not isinstance(other, Hidden)]
            problem = f"{option} names the field {name!r}, which the samples do not have"
            warn(f"{problem}: {suggest(name, known)}")


def _dtype(name: Any, field: FieldData[Column], options: Pad) -> Any:
    if options.dtype is None:
        return field.values.dtype
    if field.values.dtype.kind == "O":
        raise TypeError(f"field '{name}' holds strings, so it takes no dtype: encode it first")
    return options.dtype


def _pad_value(name: Any, field: FieldData[Column], options: Pad, pad_with: Any, dtype: Any) -> Any:
    if options.value is not None:
        return options.value
    if pad_with is None or isinstance(name, Hidden):
        return field.info.pad_id
    if hasattr(pad_with, "keys"):
        return field.info.pad_id if pad_with.get(name) is None else pad_with.get(name)
    is_numeric_sequence = field.values.depth and dtype.kind not in "bO"
    return pad_with if is_numeric_sequence else field.info.pad_id


def _shared_limits(
    name: Any, mates: list[str], fields: AllFields[Column], pad: Mapping[str, Pad]
) -> tuple[tuple[Limits, ...], Limits | None]:
    """The limits of each ragged axis of a field, and of its joined axis if it is flat.

    Each is the field's own, else that of the first mate on that axis, else the length it remembers.
    """
    field, depth = fields[name], fields[name].values.depth
    limits, joined = _asked(name, fields, pad)
    for mate in mates:
        other, (theirs, their_joined) = fields[mate], _asked(mate, fields, pad)
        for axis in range(min(depth, len(theirs))):
            if limits[axis] == FREE and (axis == 0 or field.shares(other, axis + 1)):
                limits[axis] = theirs[axis]
        if joined == FREE and their_joined and _are_nested_alike(field, other):
            joined = their_joined
    if field.axis.length and limits[0] == FREE:
        limits[0] = _exactly(field.axis.length)
    if field.info.joined_length and joined and not joined.length:
        joined = _exactly(joined.width(field.info.joined_length))
    return tuple(limits), joined


def _exactly(length: int) -> Limits:
    return Limits(length, length, None, "truncate")


def _are_nested_alike(field: FieldData[Column], other: FieldData[Column]) -> bool:
    return field.values.depth == other.values.depth and field.shares(other, field.values.depth)


def is_flat(name: Any, fields: AllFields[Column], pad: Mapping[str, Pad]) -> bool:
    """Whether the array of a field has its last two ragged axes as one."""
    field = fields[name]
    if field.values.depth < 2 or isinstance(name, Hidden):
        return False
    if (asked := pad.get(name, NO_PAD).flat) is not None:
        return asked
    flat = (fields[other] for other in pad if pad[other].flat and other in fields)
    return field.info.flat or any(_are_nested_alike(field, other) for other in flat)


def _asked(
    name: Any, fields: AllFields[Column], pad: Mapping[str, Pad]
) -> tuple[list[Limits], Limits | None]:
    """What a field's Pad asks of each ragged axis, and of the joined one if the field is flat."""
    options, depth = pad.get(name, NO_PAD), fields[name].values.depth
    if is_flat(name, fields, pad):
        limits, joined = flat_limits_of(options, depth, name)
        return list(limits), joined
    if options.flat and fields[name].word_starts is None:  # subwords lie end to end as it is
        raise ValueError(
            f"flat=True joins two ragged axes, but field '{name}' has {depth}: leave it out"
        )
    return list(limits_of(options, depth, name)), None


def _fill(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    if dtype.kind == "O" and np.isscalar(value):
        return str(value)
    if type(value) is int and value == 0:
        return None
    given = np.asarray(value)
    if given.ndim == 0 and given.dtype.kind in "biufcV":
        fill, lost = cast(given, dtype)
        if lost is None:
            return fill
    raise ValueError(
        f"field '{name}' has dtype {dtype}, which cannot hold the pad value {value!r}: give it "
        f"another with pad={{'{name}': Pad(value, dtype=...)}}"
    )
