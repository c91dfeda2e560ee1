"""How each field is padded: the user's options, completed by what the field remembers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from text2array_jax._src.core.checks import DefaultStr, suggest, warn
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pad import NO_PAD, Axis, Pad, axes_of, flat_axes_of
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.core.truncation import refuse_overflow, truncate, truncate_joined
from text2array_jax._src.data.table import ColumnInfo, FieldData, Fields, WordStarts

FREE = Axis()


class ResolvedPad(NamedTuple):
    """How one field is padded. ``axes`` are its ragged axes, whether or not it is flat."""

    info: ColumnInfo
    axes: tuple[Axis, ...]
    side: str
    #: The pad value. None is the zero of the dtype.
    fill: Any
    dtype: np.dtype[Any]
    #: For a flat field, the axis that its last two become.
    joined: Axis | None = None

    @property
    def is_flat(self) -> bool:
        """Whether the array has the last two ragged axes as one."""
        return self.joined is not None

    @property
    def overflows(self) -> set[str]:
        """What may happen to a long list; empty if there is no cap."""
        return {axis.overflow for axis in (*self.axes, self.joined or FREE) if axis.overflow}

    @property
    def padded_axes(self) -> tuple[Axis, ...]:
        """The axes that have a width. A flat field's joined axis stands in for its last."""
        return (*self.axes[:-1], self.joined) if self.joined else self.axes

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

    def truncate(self, column: Ragged, first_axis: int = 0) -> Ragged:
        """``column`` within the caps, from ``first_axis`` on, that may truncate."""
        for at in range(first_axis, len(self.axes)):
            column = truncate(column, at, self.axes[at].cap, self.axes[at].overflow)
        if self.joined:
            column = truncate_joined(column, self.joined.cap, self.joined.overflow)
        return column

    def check_caps(self, name: str, column: Column, where: Where) -> None:
        """Raise for the first sample whose longest lists are over a cap that may not truncate."""
        fix = 'raise max_len or length, or set overflow="truncate"'

        def check(axes: Sequence[Axis], layout: Callable[[Ragged], Ragged]) -> None:
            caps = [axis.cap if axis.overflow == "error" else None for axis in axes]
            extents = column.measure(lambda part: layout(self.truncate(part)).extents())
            refuse_overflow(name, extents, caps, where, fix)

        check(self.axes, lambda part: part)
        if self.joined:
            check((*self.axes[:-2], self.joined), Ragged.joined)

    def shown(self, axis: int, width: int) -> int:
        """``width``; or, for an axis with no entries, the width that it had in empty arrays."""
        empty = self.info.empty_shape
        return width or (int(self.axes[axis].width(empty[axis])) if axis < len(empty) else 0)


Pads: TypeAlias = Mapping[Any, ResolvedPad]


def resolve_padding(
    fields: Fields[Column], pad: Mapping[str, Pad], pad_with: Any = None, filler: bool = True
) -> Pads:
    """The padding of each field. ``filler`` says that there may be filler rows."""
    by_field = hasattr(pad_with, "keys")
    for option, given in (("pad", pad), ("pad_with", pad_with if by_field else ())):
        for name in [name for name in given if name not in fields] if given else ():
            known = [own for own in fields if not isinstance(own, WordStarts)]
            problem = f"{option} names the field {name!r}, which the samples do not have"
            warn(f"{problem}: {suggest(name, known)}")
    pads = {}
    for name, field in fields.items():
        info, depth, dtype = field.info, field.values.depth, field.values.dtype
        if not (pad or info.length or info.flat) and pad_with is None:  # nothing to combine
            unused = info.pad_id is None or not (depth or filler)
            fill = None if unused else _fill(info.pad_id, dtype, name)
            pads[name] = ResolvedPad(info, (FREE,) * depth, info.side, fill, dtype)
            continue
        options = pad.get(name, NO_PAD)
        if options.dtype is not None and dtype.kind == "O":
            raise TypeError(f"field '{name}' holds strings, so it takes no dtype: encode it first")
        dtype, fill = dtype if options.dtype is None else options.dtype, options.value
        if fill is None and not isinstance(name, WordStarts):
            takes_any = depth and dtype.kind not in "bO"
            fill = pad_with.get(name) if by_field else pad_with if takes_any else None
        fill = info.pad_id if fill is None else fill
        fill = _fill(fill, dtype, name) if fill is not None and (depth or filler) else None
        (axes, joined), side = _asked(field, options, name), options.side
        for mate in filter(fields.__contains__, pad):
            other = fields[mate].info  # what a field leaves open, one that is as long decides
            if not info.length_group or other.length_group != info.length_group:
                continue
            side = pad[mate].side if isinstance(side, DefaultStr) else side
            for at, axis in enumerate(_asked(fields[mate], pad[mate], mate)[0][:depth]):
                alike = at < len(info.aligned) and info.aligned[at] in other.aligned[at : at + 1]
                axes[at] = axis if axes[at] == FREE and (alike or not at) else axes[at]
        if info.length and axes[0] == FREE:
            axes[0] = Axis(info.length, info.length, None, "truncate")
        if info.joined_length and joined and not joined.length:
            length = joined.width(info.joined_length)
            joined = Axis(length, length, None, "truncate")
        side = info.side if isinstance(side, DefaultStr) else side
        pads[name] = ResolvedPad(info, tuple(axes), side, fill, dtype, joined)
    return pads


def is_flat(field: FieldData[Column], options: Pad) -> bool:
    """Whether the array of ``field`` has its last two ragged axes as one."""
    return (field.info.flat if options.flat is None else options.flat) and field.values.depth > 1


def _asked(field: FieldData[Column], options: Pad, name: str) -> tuple[list[Axis], Axis | None]:
    """What ``options`` ask of each ragged axis, and of the joined one if the field is flat."""
    depth = field.values.depth
    if is_flat(field, options):
        axes, joined = flat_axes_of(options, depth, name)
        return list(axes), joined
    if options.flat and field.word_starts is None:  # subwords lie end to end as it is
        raise ValueError(
            f"flat=True joins two ragged axes, but field '{name}' has {depth}: leave it out"
        )
    return list(axes_of(options, depth, name)), None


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
