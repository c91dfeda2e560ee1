"""Settling how each column is padded, from the options and from what the column remembers."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from text2array_jax._src.core.checks import DefaultStr, suggest, warn
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.pad import Pad, per_axis
from text2array_jax._src.core.ragged import Column, Ragged, Span
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.traits import PLAIN, Traits

_SIZES = ("max_len", "length", "multiple_of")
_NO_PAD = Pad()
#: More than any list can hold, and small enough for int64.
_HUGE = 2**60


class Axis(NamedTuple):
    """The limits of one ragged axis."""

    cap: int | None = None
    length: int | None = None
    multiple: int | None = None
    #: What happens to a list over the cap; None if there is no cap.
    overflow: str | None = None

    def width(self, longest: Any) -> Any:
        """The padded size for lists up to ``longest``, which is an int or an array."""
        if self.length:
            return longest * 0 + self.length
        if self.multiple:
            longest = longest + -longest % self.multiple
        return np.minimum(longest, self.cap) if self.cap else longest


_FREE = Axis()


class Rule(NamedTuple):
    """All that the padder needs to know about one column."""

    traits: Traits
    axes: tuple[Axis, ...]
    side: str
    #: The pad value. None is the zero of the dtype.
    fill: Any
    dtype: np.dtype[Any]

    def cut(self, column: Ragged) -> Ragged:
        """``column``, which may have fewer axes, within the caps that truncate."""
        for at, axis in enumerate(self.axes[: column.depth]):
            if axis.cap and axis.overflow != "error":
                column = column.cut((*[None] * at, axis.cap), axis.overflow == "truncate_left")
        return column

    def shown(self, axis: int, width: int) -> int:
        """``width``, or for an axis with no entries, its size in the samples' empty arrays."""
        empty = self.traits.empty_shape
        return width or (int(self.axes[axis].width(empty[axis])) if axis < len(empty) else 0)

    def kept_sizes(self, column: Ragged) -> Array:
        """How many values of each row :meth:`cut` keeps."""
        if column.depth == 1 and self.axes[0].cap:
            return np.minimum(column.lengths(), self.axes[0].cap, dtype=np.int64)
        return self.cut(column).sizes()

    def span(self, column: Column, rows: Array) -> Span | None:
        """What the first axis keeps of ``rows``, so that no more of them is read."""
        if not self.axes or not self.axes[0].cap or self.axes[0].overflow == "error":
            return None
        lengths = column.lengths(rows).astype(np.int64)
        kept = np.minimum(lengths, self.axes[0].cap)
        return (lengths - kept) * (self.axes[0].overflow == "truncate_left"), kept


def checked(pad: Any) -> Mapping[str, Pad]:
    """The ``pad`` argument, with None as no entries."""
    pad = {} if pad is None else pad
    if not hasattr(pad, "values") or not all(isinstance(own, Pad) for own in pad.values()):
        raise TypeError(f"pad must map field names to Pad, as in {{'ws': Pad(0)}} (got {pad!r})")
    return pad  # type: ignore[no-any-return]


def completed(column: Ragged, pad: Pad | None, pad_with: Any) -> Ragged:
    """A column of only empty lists, with the depth and dtype that its options suggest."""
    if pad is not None:
        sizes = [getattr(pad, option) for option in _SIZES]
        column = column.deepened(max(len(s) if isinstance(s, tuple) else 0 for s in sizes))
    fill = pad_with if pad is None or pad.value is None else pad.value
    kind = np.asarray(fill).dtype
    if column.values.dtype != np.int64 or kind.kind not in "fU":
        return column
    return Ragged(np.empty(0, object if kind.kind == "U" else kind), column.offsets)


def settle(
    columns: Mapping[str, Ragged],
    traits: Mapping[str, Traits],
    pad: Mapping[str, Pad],
    pad_with: Any = None,
    filler: bool = True,
) -> dict[str, Rule]:
    """The rule of each field and each column of word starts. ``filler`` allows filler rows."""
    names = [name for name in columns if not traits[name].hidden]
    names += [own.starts for own in traits.values() if own.starts]
    by_field = hasattr(pad_with, "keys")
    for option, given in (("pad", pad), ("pad_with", pad_with if by_field else ())):
        for name in given:
            if name not in names:
                problem = f"{option} names the field {name!r}, which the samples do not have"
                warn(f"{problem}: {suggest(name, names)}")
    rules = {}
    for name in names:
        column, own, options = columns[name], traits[name], pad.get(name, _NO_PAD)
        depth = len(column.offsets)
        if own is PLAIN and options is _NO_PAD and pad_with is None:
            rules[name] = _plain(depth, column.values.dtype)
            continue
        dtype = column.values.dtype if options.dtype is None else options.dtype
        if options.dtype is not None and column.values.dtype == object:
            raise TypeError(f"field '{name}' holds strings, so it takes no dtype: encode it first")
        fill = options.value
        if fill is None and by_field:
            fill = pad_with.get(name)
        elif fill is None and depth and dtype.kind not in "bO" and not own.hidden:
            fill = pad_with
        fill = own.value if fill is None else fill
        fill = _fill(fill, dtype, name) if fill is not None and (depth or filler) else None
        axes, side = _axes(options, depth, name), options.side
        for mate in pad if own.group else ():  # what a field leaves open, its group decides
            if mate in names and traits[mate].group == own.group:
                side = pad[mate].side if isinstance(side, DefaultStr) else side
                if axes[0] == _FREE:
                    axes = (_axes(pad[mate], columns[mate].depth, mate)[0], *axes[1:])
        if own.length and axes[0] == _FREE:
            axes = (Axis(own.length, own.length, None, "truncate"), *axes[1:])
        rules[name] = Rule(
            own, axes, own.side if isinstance(side, DefaultStr) else side, fill, dtype
        )
    return rules


@functools.cache
def _plain(depth: int, dtype: np.dtype[Any]) -> Rule:
    return Rule(PLAIN, (_FREE,) * depth, "right", None, dtype)


def _axes(options: Pad, depth: int, name: str) -> tuple[Axis, ...]:
    if options is _NO_PAD:
        return (_FREE,) * depth
    given = [per_axis(getattr(options, option), depth, option, name) for option in _SIZES]
    axes = []
    for most, length, multiple in zip(*given, strict=True):
        cap = min(filter(None, (most, length)), default=None)
        cap, length, multiple = (size and min(size, _HUGE) for size in (cap, length, multiple))
        axes.append(Axis(cap, length, multiple, str(options.overflow) if cap else None))
    return tuple(axes)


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
