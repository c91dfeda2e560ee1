"""Settling how each column is padded, from the options and from what the column remembers."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from text2array_jax._src.core.checks import DefaultStr, suggest
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pad import Pad, per_axis
from text2array_jax._src.core.ragged import Caps, Ragged
from text2array_jax._src.data.traits import Traits

_SIZES = ("max_len", "length", "multiple_of")
_NO_PAD = Pad()


class Axis(NamedTuple):
    """The limits of one ragged axis."""

    cap: int | None
    length: int | None
    multiple: int | None

    def width(self, longest: Any) -> Any:
        """The padded size for lists up to ``longest``, which is an int or an array."""
        if self.length:
            return longest * 0 + self.length
        if self.multiple:
            longest = longest + -longest % self.multiple
        return np.minimum(longest, self.cap) if self.cap else longest


_FREE = Axis(None, None, None)


class Rule(NamedTuple):
    """All that the padder needs to know about one column."""

    traits: Traits
    axes: tuple[Axis, ...]
    overflow: str
    side: str
    #: The pad value. None is the zero of the dtype.
    fill: Any
    dtype: np.dtype[Any]

    @property
    def caps(self) -> Caps:
        """The most entries that each axis keeps."""
        return tuple([axis.cap for axis in self.axes])

    def cut(self, column: Ragged) -> Ragged:
        """``column``, which may have fewer axes, within the caps."""
        return column.cut(self.caps[: column.depth], self.overflow == "truncate_left")


def settle(
    columns: Mapping[str, Ragged],
    traits: Mapping[str, Traits],
    pad: Mapping[str, Pad] | None,
    pad_with: Any = None,
    filler: bool = True,
) -> dict[str, Rule]:
    """The rule of each field and each column of word starts. ``filler`` allows filler rows."""
    starts = [own.starts for own in traits.values() if own.starts]
    names = [name for name in columns if not traits[name].hidden] + starts
    pads = {} if pad is None else _aligned(_checked(pad, names), names, columns, traits)
    by_field = hasattr(pad_with, "keys")
    if by_field:
        _warn_of_unknown("pad_with", pad_with, names)
    rules = {}
    for name in names:
        column, own, options = columns[name], traits[name], pads.get(name, _NO_PAD)
        depth = len(column.offsets)
        dtype = column.values.dtype if options.dtype is None else options.dtype
        fill = options.value
        if fill is None and by_field:
            fill = pad_with.get(name)
        elif fill is None and depth and dtype.kind not in "bO" and not own.hidden:
            fill = pad_with
        if options.dtype is not None and len(column.values) and column.values.dtype == object:
            raise TypeError(f"field '{name}' holds strings, so it takes no dtype: encode it first")
        if fill is None:
            fill = own.value
        elif options.dtype is None and not len(column.values) and not filler:
            dtype = _holding(fill, dtype)
        fill = _fill(fill, dtype, name) if fill is not None and (depth or filler) else None
        axes = _axes(options, own, depth, name)
        side = own.side if isinstance(options.side, DefaultStr) else options.side
        rules[name] = Rule(own, axes, options.overflow, side, fill, dtype)
    return rules


def _checked(pad: Any, names: list[str]) -> Mapping[str, Pad]:
    if not isinstance(pad, Mapping) or not all(isinstance(own, Pad) for own in pad.values()):
        raise TypeError(f"pad must map field names to Pad, as in {{'ws': Pad(0)}} (got {pad!r})")
    _warn_of_unknown("pad", pad, names)
    return pad


def _warn_of_unknown(option: str, given: Mapping[str, Any], names: list[str]) -> None:
    for name in given:
        if name not in names:
            message = f"{option} names the field {name!r}, which the samples do not have"
            warnings.warn(f"{message}: {suggest(name, names)}", stacklevel=5)


def _first_axis(pad: Pad) -> dict[str, int]:
    values = {option: getattr(pad, option) for option in _SIZES}
    firsts = {o: v[0] if v and isinstance(v, tuple) else v for o, v in values.items()}
    return {option: value for option, value in firsts.items() if value}


def _aligned(
    pad: Mapping[str, Pad],
    names: list[str],
    columns: Mapping[str, Ragged],
    traits: Mapping[str, Traits],
) -> dict[str, Pad]:
    """``pad``, with a field taking its first axis and side from its group if it sets none."""
    pads = {}
    for name in names:
        own, group = pad.get(name, _NO_PAD), traits[name].group
        mates = [pad[n] for n in names if group and n in pad and traits[n].group == group]
        for mate in mates:
            if isinstance(own.side, DefaultStr):
                own = attrs.evolve(own, side=mate.side)
            if _first_axis(mate) and not _first_axis(own):
                sizes: dict[str, Any] = {
                    option: (
                        size,
                        *per_axis(getattr(own, option), columns[name].depth, option, name)[1:],
                    )
                    for option, size in _first_axis(mate).items()
                }
                overflow = mate.overflow if isinstance(own.overflow, DefaultStr) else own.overflow
                own = attrs.evolve(own, overflow=overflow, **sizes)
        pads[name] = own
    return pads


def _axes(options: Pad, traits: Traits, depth: int, name: str) -> tuple[Axis, ...]:
    axes = (_FREE,) * depth
    if options is not _NO_PAD:
        given = [per_axis(getattr(options, option), depth, option, name) for option in _SIZES]
        axes = tuple(
            Axis(min(filter(None, (most, length)), default=None), length, multiple)
            for most, length, multiple in zip(*given, strict=True)
        )
    if traits.length and axes[0] == _FREE:
        return (Axis(traits.length, traits.length, None), *axes[1:])
    return axes


def _holding(fill: Any, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype for a field with no values at all, which only its pad value can tell."""
    kind = np.asarray(fill).dtype
    if dtype != np.int64 or kind.kind in "iuO":
        return dtype
    return np.dtype(object) if kind.kind == "U" else kind


def _fill(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    if dtype.kind == "O":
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
