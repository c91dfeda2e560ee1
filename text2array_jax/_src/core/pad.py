"""The options that say how one field is padded."""

import functools
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import DefaultStr, one_of, optional_whole
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Caps

PerAxis: TypeAlias = int | tuple[int | None, ...] | None
RIGHT, TRUNCATE = DefaultStr("right"), DefaultStr("truncate")


def _check_per_axis(name: str, value: Any) -> PerAxis:
    """``value`` as an int, a tuple of ints and Nones, or None."""
    if isinstance(value, tuple | list):
        return tuple(optional_whole(name, entry) for entry in value)
    return optional_whole(name, value)


def per_axis(value: PerAxis, depth: int, option: str, name: str) -> Caps:
    """An option with one entry for each ragged axis of the field ``name``."""
    given = value if isinstance(value, tuple) else () if value is None else (value,)
    if any(given[depth:]):
        raise ValueError(
            f"{option}={value} does not suit field '{name}', which has {depth} ragged "
            f"{'axis' if depth == 1 else 'axes'}: give at most one entry for each"
        )
    return (given + (None,) * depth)[:depth]


def per_axis_field(name: str) -> Any:
    """An attrs field for an option with an entry per axis."""
    converter = functools.partial(_check_per_axis, name)
    return attrs.field(default=None, kw_only=True, converter=converter)


def _dtype(value: Any) -> np.dtype[Any] | None:
    dtype = None if value is None else np.dtype(value)
    if dtype is not None and dtype.kind not in "biufcV":
        raise ValueError(f"dtype must be a number or bool type (got {value!r})")
    return dtype


@stored("pad")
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
        overflow: What happens to a list that is too long: ``"truncate"`` keeps its start,
            ``"truncate_left"`` its end, and ``"error"`` refuses it.
        side: Where the padding goes on every axis, ``"right"`` or ``"left"``.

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

    def _arguments(self) -> dict[str, Any]:
        return given(self)


def given(options: Any) -> dict[str, Any]:
    """The options of an attrs instance, without those that are still a :class:`DefaultStr`."""
    values = attrs.asdict(options, recurse=False)
    return {name: value for name, value in values.items() if not isinstance(value, DefaultStr)}
