"""The options that say how one field is padded, and what they mean for each axis."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import DefaultStr, bool_field, check_optional_int, one_of
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Caps

PerAxis: TypeAlias = int | tuple[int | None, ...] | None
RIGHT, TRUNCATE = DefaultStr("right"), DefaultStr("truncate")

#: More than any list can hold, and small enough for int64.
_HUGE = 2**60


def _check_per_axis(name: str, value: Any) -> PerAxis:
    """``value`` as an int, a tuple of ints and Nones, or None."""
    if isinstance(value, tuple | list):
        return tuple(check_optional_int(name, entry) for entry in value)
    return check_optional_int(name, value)


def per_axis(value: PerAxis, depth: int, option: str, name: str) -> Caps:
    """An option with one entry for each ragged axis of the field ``name``."""
    if value is None:
        return (None,) * depth
    given = value if isinstance(value, tuple) else (value,)
    if any(given[depth:]):
        raise ValueError(
            f"{option}={value} does not suit field '{name}', which has {depth} ragged "
            f"{'axis' if depth == 1 else 'axes'}: give at most one entry for each"
        )
    return tuple(size and min(size, _HUGE) for size in (*given, *[None] * depth)[:depth])


def per_axis_field(name: str) -> Any:
    """An attrs field for an option with an entry per axis."""
    converter = functools.partial(_check_per_axis, name)
    return attrs.field(default=None, kw_only=True, converter=converter)


def _dtype(value: Any) -> np.dtype[Any] | None:
    dtype = None if value is None else np.dtype(value)
    if dtype is not None and dtype.kind not in "biufcV":
        raise ValueError(f"dtype must be a number or bool type (got {value!r})")
    return dtype


@stored("pad", "value dtype max_len length multiple_of overflow side", later="flat")
@final
@attrs.frozen
class Pad:
    """How one field is padded.

    ``max_len``, ``length`` and ``multiple_of`` are each an int for the first ragged axis, or a
    tuple with an int or None for each axis.

    Args:
        value: What fills the padding.
        dtype: The dtype of the array. A value that it cannot hold is an error.
        max_len: The most that an axis may be. It wins over ``multiple_of``.
        length: What an axis is exactly.
        multiple_of: Round an axis up to a multiple of this.
        overflow: What happens to a list that is too long, on any axis: ``"truncate"`` keeps its
            start, ``"truncate_left"`` its end, and ``"error"`` refuses it.
        side: Where the padding goes on every axis, ``"right"`` or ``"left"``.
        flat: Join the last two ragged axes, so that the characters of a sentence lie end to end.
            ``length`` and ``multiple_of`` are then for the joined axis; as a tuple, their last
            entry is. By default the field is flat if its :class:`Text` said so.

    Notes:
        - Aligned fields, and in a :class:`DataLoader` all fields of equal length in every sample,
          take each other's first axis (with its ``overflow``) and side, unless their own Pad sets
          them. Aligned fields do so on each axis that they are aligned on, and follow ``flat=True``
          if they share all axes. The loader warns if it cuts a field that has no Pad and was not
          declared aligned.
        - A Pad cuts without regard to special tokens. To keep ``eos``, give ``max_len`` to the
          :class:`Text`.
        - On a flat field, ``max_len=(None, 20)`` caps each word, as on a dense one.
          ``length=(128, 640)`` is for the words and the joined axis, and a cut there leaves the
          last words empty. ``flat=False`` makes a flat field dense.

    Example:
        >>> samples = [{"ws": [1, 2, 3, 4]}, {"ws": [5]}]
        >>> t2a.collate(samples, pad={"ws": t2a.Pad(-1, max_len=3, side="left")})["ws"]
        array([[ 1,  2,  3],
               [-1, -1,  5]])
    """

    value: Any = None
    dtype: Any = attrs.field(default=None, kw_only=True, converter=_dtype)
    max_len: PerAxis = per_axis_field("max_len")
    length: PerAxis = per_axis_field("length")
    multiple_of: PerAxis = per_axis_field("multiple_of")
    overflow: str = attrs.field(
        default=TRUNCATE, kw_only=True, validator=one_of("truncate", "truncate_left", "error")
    )
    side: str = attrs.field(default=RIGHT, kw_only=True, validator=one_of("right", "left"))
    flat: bool | None = bool_field(default=None, kw_only=True)


NO_PAD = Pad()


def check_pad(pad: Any) -> Mapping[str, Pad]:
    """The ``pad`` argument, with None as no entries."""
    pad = {} if pad is None else pad
    if not hasattr(pad, "values") or not all(isinstance(each, Pad) for each in pad.values()):
        raise TypeError(f"pad must map field names to Pad, as in {{'ws': Pad(0)}} (got {pad!r})")
    return pad  # type: ignore[no-any-return]


class Limits(NamedTuple):
    """How one ragged axis is cut and padded. Loader states hold these fields in this order."""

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


FREE = Limits()


def limits_of(pad: Pad, depth: int, name: str) -> tuple[Limits, ...]:
    """What ``pad`` asks of each ragged axis of the field ``name``."""
    if pad is NO_PAD:
        return (FREE,) * depth
    options = {"max_len": pad.max_len, "length": pad.length, "multiple_of": pad.multiple_of}
    given = [per_axis(value, depth, option, name) for option, value in options.items()]
    axes = []
    for most, length, multiple in zip(*given, strict=True):
        cap = min(filter(None, (most, length)), default=None)
        axes.append(Limits(cap, length, multiple, str(pad.overflow) if cap else None))
    return tuple(axes)


def flat_limits_of(pad: Pad, depth: int, name: str) -> tuple[tuple[Limits, ...], Limits]:
    """What ``pad`` asks of each ragged axis of a flat field, and of its joined axis."""
    outer: dict[str, Any] = {}
    joined: dict[str, Any] = {}
    for option, value in (("length", pad.length), ("multiple_of", pad.multiple_of)):
        sizes = value if isinstance(value, tuple) else (*[None] * (depth - 1), value)
        if len(sizes) != depth:
            raise ValueError(
                f"{option}={value} does not suit the flat field '{name}': give an int for the "
                f"joined axis, or {depth} entries, which end with the words and the joined axis"
            )
        outer[option], joined[option] = sizes[:-1], sizes[-1]
    [axis] = limits_of(attrs.evolve(pad, max_len=None, **joined), 1, name)
    return limits_of(attrs.evolve(pad, **outer), depth, name), axis
