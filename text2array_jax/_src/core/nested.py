"""Nested Python values to :class:`Ragged`, a whole level at a time."""

import functools
import numbers
import operator
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from text2array_jax._src.core.dtypes import as_objects
from text2array_jax._src.core.ragged import Ragged, offsets_of, row_of
from text2array_jax._src.core.samples import Array, Where

MAX_DEPTH = 63  # NumPy allows 64 axes, and the batch takes one
_PLAIN = frozenset((list, tuple))
_INTS: dict[str, np.dtype[Any]] = {"q": np.dtype(np.int64), "i": np.dtype(np.int32)}
_SCALARS = (str, int, float, np.generic)


def is_nested(value: Any) -> bool:
    """Whether ``value`` is a sequence or an array, and not a string."""
    if isinstance(value, _SCALARS):
        return False
    return isinstance(value, Sequence) or (hasattr(value, "__array__") and np.ndim(value) > 0)


def entries(value: Any) -> Sequence[Any]:
    """The entries of a nested ``value``, those of an array as Python values."""
    return value if isinstance(value, Sequence) else np.asarray(value).tolist()


def joined(lists: Sequence[Any]) -> list[Any]:
    """The entries of all ``lists`` in one list."""
    return functools.reduce(operator.iadd, lists, [])


def all_strings(values: list[Any]) -> bool:
    """Whether every one of ``values`` is a string."""
    try:
        "".join(values)  # the quickest test of their types
    except TypeError:
        return False
    return True


def int_array(ints: Sequence[int], code: str = "q") -> Array:
    """Python ints as a read-only array of int64, or of the ``struct`` type ``code``.

    This is by far the quickest way, and it checks their type and range.
    """
    return np.frombuffer(struct.Struct(f"{len(ints)}{code}").pack(*ints), _INTS[code])


def offsets_for(items: Sequence[Any]) -> Array:
    """The offsets of ``items`` laid end to end."""
    if len(items) == 1:  # as in a single request, where NumPy's cost for each call counts
        return np.array([0, len(items[0])], np.int64)
    return offsets_of(np.fromiter(map(len, items), np.int64, len(items)))


def check_depth(value: Any, name: str, place: str) -> None:
    """Refuse a value that nests too deeply, visiting a shared list once per level."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        lists = {id(v): v for v in level if is_nested(v) and getattr(v, "dtype", object) == object}  # noqa: E721
        if not lists:
            return
        level = [entry for each in lists.values() for entry in each]
    raise ValueError(
        f"field '{name}' of {place} has nesting deeper than {MAX_DEPTH} levels, the most that an "
        "array can hold: does a list contain itself?"
    )


def flatten(
    values: Any, name: str, where: Where, max_bytes: int | None = None
) -> tuple[list[Any] | Array, tuple[Array, ...]]:
    """The leaves of ``values``, one value per sample, and the offsets of each level.

    A level whose first entry is a leaf is taken for leaves; :func:`refuse` explains the others.
    """
    if isinstance(values, np.ndarray) and values.dtype != object:
        dense = Ragged.from_dense(values)
        return dense.values, dense.offsets
    items = values if isinstance(values, list) else list(values)
    offsets: list[Array] = []
    while items and (type(items[0]) is list or is_nested(items[0])):
        if not set(map(type, items)) <= _PLAIN:
            if not all(map(is_nested, items)):
                at = next(i for i, item in enumerate(items) if not is_nested(item))
                raise refuse(items, at, offsets, name, where, "a list")
            items = [item if isinstance(item, Sequence) else np.asarray(item) for item in items]
            if stacked := _from_arrays(items):
                return stacked.values, (*offsets, *stacked.offsets)
            items = [item if type(item) is list else list(item) for item in items]
        level = offsets_for(items)
        shared = level.item(-1) > 1 << 20 and len(set(map(id, items))) < len(items)
        if shared or len(offsets) == 8:  # a cycle would otherwise grow without bound
            for row, value in enumerate(values):
                check_depth(value, name, where(row))
            if shared and max_bytes is not None and 8 * int(level[-1]) > max_bytes:
                row = row_of(offsets, int(np.diff(level).argmax()))
                raise ValueError(
                    f"field '{name}' holds {level[-1]:,} entries, too many for max_bytes="
                    f"{max_bytes:,}; {where(row)} is the longest: cut it to a max_len before "
                    "batching, or raise max_bytes"
                )
        offsets.append(level)
        items = joined(items)
    return items, tuple(offsets)


def _from_arrays(items: list[Any]) -> Ragged | None:
    """``items`` joined with no work per value, if all are plain arrays of one rank and kind."""
    first = next((item for item in items if isinstance(item, np.ndarray)), None)
    if first is not None:  # an empty list beside arrays is one more such array
        empty = np.empty((0,) * first.ndim, first.dtype)
        items = [item if len(item) or isinstance(item, np.ndarray) else empty for item in items]
    if not all(isinstance(item, np.ndarray) and item.dtype != object for item in items):
        return None
    filled = [item for item in items if item.size] or items
    if len({item.ndim for item in items}) > 1 or len({item.dtype.kind for item in filled}) > 1:
        return None
    shapes = np.array([item.shape for item in items], np.int64)
    repeats = np.cumprod(shapes, axis=1)
    lengths = [shapes[:, 0], *map(np.repeat, shapes.T[1:], repeats.T)]
    values = np.concatenate([item.reshape(-1) for item in filled])
    return Ragged(values, tuple(map(offsets_of, lengths)))


def refuse(
    items: Sequence[Any],
    at: int,
    offsets: Sequence[Array],
    name: str,
    where: Where,
    wanted: str,
    fix: str = "mend or drop that sample",
) -> Exception:
    """The error for ``items[at]``, which stands where ``wanted`` was expected."""
    item, place = items[at], where(row_of(offsets, at))
    for position in (at, 0):
        check_depth(items[position], name, where(row_of(offsets, position)))
    found = "None" if item is None else f"{type(item).__name__} {item!r:.40}"
    if is_nested(item) or (wanted == "a list" and isinstance(item, _SCALARS)):
        return ValueError(
            f"field '{name}' has inconsistent nesting depth: {place} has {found} where "
            f"{where(row_of(offsets, 0))} has {wanted}; nest every value equally deep"
        )
    return TypeError(f"field '{name}' of {place} holds {found} where {wanted} was expected: {fix}")


def to_ragged(
    values: Any, name: str, where: Where, max_bytes: int | None = None, narrow: bool = False
) -> Ragged:
    """One value per sample as a column. Python floats become float64, and ints int64.

    With ``narrow``, ints become int32 if all of them fit.
    """
    leaves, offsets = flatten(values, name, where, max_bytes)
    if not isinstance(leaves, list):
        if leaves.dtype.kind in "mMS" or leaves.dtype.fields:
            raise refuse(leaves, 0, offsets, name, where, "a number or a string")  # type: ignore[arg-type]
        return Ragged(leaves.astype(object) if leaves.dtype.kind in "UT" else leaves, offsets)
    if not leaves or type(leaves[0]) is int:
        for code in "iq" if narrow else "q":
            try:
                return Ragged(int_array(leaves, code), offsets)
            except (struct.error, TypeError):
                pass
    if isinstance(leaves[0], str):
        return Ragged(as_objects(strings(leaves, offsets, name, where)), offsets)
    return Ragged(_numbers(leaves, offsets, name, where), offsets)


def strings(leaves: Any, offsets: Sequence[Array], name: str, where: Where) -> list[str]:
    """``leaves`` as a list, all of which must be strings."""
    items: list[Any] = leaves if isinstance(leaves, list) else leaves.tolist()
    if not all_strings(items):
        at = next(i for i, item in enumerate(items) if not isinstance(item, str))
        raise refuse(items, at, offsets, name, where, "a string")
    return items


def _numbers(leaves: list[Any], offsets: Sequence[Array], name: str, where: Where) -> Array:
    """``leaves`` as one array, which must hold every integer among them exactly."""
    kinds = set(map(type, leaves))
    if kinds <= {float} or kinds <= {bool}:
        return np.array(leaves)
    if not all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        for at, leaf in enumerate(leaves):
            if not _is_number(leaf):
                raise refuse(leaves, at, offsets, name, where, "a number")
        leaves = [leaf if isinstance(leaf, int) else np.asarray(leaf)[()] for leaf in leaves]
    array = np.array(leaves)
    if array.dtype.kind not in "bi":  # NumPy hides a large int in a float, a uint64 or an object
        for at, leaf in enumerate(leaves):
            large = isinstance(leaf, int) and not -(2**63) <= leaf < 2**63
            if large or (isinstance(leaf, numbers.Integral) and _rounded(array[at], leaf)):
                raise OverflowError(
                    f"field '{name}' of {where(row_of(offsets, at))} holds {leaf}, which does "
                    f"not fit {'int64' if large else array.dtype}: store it as a string"
                )
    return array


def _rounded(stored: Any, number: Any) -> bool:
    return not isinstance(stored, int) and int(stored.real) != int(number)


def _is_number(leaf: Any) -> bool:
    if hasattr(leaf, "__array__"):
        return not is_nested(leaf) and np.asarray(leaf).dtype.kind not in "OUSmM"
    return isinstance(leaf, int | float | complex)
