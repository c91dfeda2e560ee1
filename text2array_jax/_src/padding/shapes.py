"""Padding one batch to one of a loader's shapes."""

import math
from collections.abc import Collection, Mapping, Sequence, Sized
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.data.table import Fields, WordStarts
from text2array_jax._src.padding.resolve import Pads

Shape: TypeAlias = Mapping[Any, Sequence[int]]


def words_key(name: str) -> str:
    """Where a shape has the words of a flat field, if no array shows how many they are."""
    return f"{name}#words"


def check_shapes(shapes: Any) -> Sequence[Shape]:
    """The ``shapes`` argument."""

    def is_shape(shape: Any) -> bool:
        return isinstance(shape, Mapping) and all(isinstance(own, Sized) for own in shape.values())

    if not isinstance(shapes, Collection) or not all(map(is_shape, shapes)):
        raise TypeError(f"shapes must be another loader's shapes (got {shapes!r:.80})")
    return list(shapes)


def with_words_of(shapes: Any, name: str, other: str) -> list[Shape]:
    """``shapes``, with room for as many words of ``name`` as the field ``other`` has entries."""
    return [{words_key(name): own.get(other, ()), **own} for own in check_shapes(shapes)]


def given_widths(shape: Shape, name: str, axes: int) -> list[int]:
    """The widths that ``shape`` gives the array of a field, which has ``axes`` after its rows."""
    widths = list(shape.get(name, ())[1:])
    if axes and len(widths) != axes:
        raise ValueError(
            f"each of shapes must give field '{name}' a shape with {1 + axes} axes, as "
            f"loader.shapes does (got {shape!r})"
        )
    return widths[:axes]


class _Choice(NamedTuple):
    """A shape, grown as far as a batch needs. Tuples compare as choices do: the least is best."""

    grown: bool
    cells: int
    rows: int
    widths: dict[Any, list[int]]


def choose_shape(
    fields: Fields[Ragged], pads: Pads, shapes: Sequence[Shape], samples: int, rows: int | None
) -> tuple[int, dict[Any, list[int]]]:
    """The rows, and the width of each ragged axis, of the smallest shape that holds ``fields``."""
    if not shapes:
        raise ValueError("shapes is empty: take them from a loader that has batches")
    needs = {name: pads[name].needs(field.values) for name, field in fields.items()}
    followed = {name: _followed(name, fields, pads) for name in fields}

    def widths_of(name: Any, shape: Shape) -> list[int] | None:
        if isinstance(name, WordStarts):
            return words_of(name, words_key(name.of), shape)
        widths = given_widths(shape, name, len(needs[name]) - pads[name].is_flat)
        if not pads[name].is_flat:
            return widths
        words = words_of(name, words_key(name), shape) or [widths[-1]]
        return [*widths[:-1], words[-1], widths[-1]]

    def words_of(name: Any, key: Any, shape: Shape) -> list[int] | None:
        axis = len(needs[name]) - pads[name].is_flat
        known = (shape[own] for own in (key, *followed[name]) if own in shape)
        return next(([own[axis]] for own in known if len(own) > axis), None)

    def choice(shape: Shape) -> _Choice:
        given = {name: own for name in fields if (own := widths_of(name, shape)) is not None}
        widths = {name: list(map(_at_least, own, needs[name])) for name, own in given.items()}
        full = max((own[0] for own in shape.values() if len(own)), default=samples)
        size = _at_least(full, samples) if rows is None else rows
        cells = sum(math.prod(pads[name].array_widths(own)) for name, own in widths.items())
        return _Choice(
            widths != given or (rows is None and size > full), size * cells, size, widths
        )

    best = min(map(choice, shapes), key=lambda own: own[:3])
    if best.grown:
        shown = {
            name: (best.rows, *pads[name].array_widths(own))
            for name, own in best.widths.items()
            if not isinstance(name, WordStarts)
        }
        warn(
            f"none of the given shapes holds this batch, so it is padded to {shown}: nothing is "
            "cut, and a jitted function compiles once more"
        )
    return best.rows, best.widths


def _at_least(width: int, need: int) -> int:
    """``width`` if that is enough, else the first power of two that is."""
    return int(width) if need <= width else 1 << (need - 1).bit_length()


def _followed(name: Any, fields: Fields[Ragged], pads: Pads) -> list[str]:
    """For a flat field or word starts, the keys of a shape that may count its words.

    Fields that were declared aligned come before those that are just equally long.
    """
    flat, own = pads[name].is_flat, fields[name]
    if not flat and not isinstance(name, WordStarts):
        return []
    axis = own.values.depth - 1 - flat
    declared, equal = [], []
    for other, field in fields.items():
        if not isinstance(other, WordStarts) and axis < field.values.depth - pads[other].is_flat:
            key = words_key(other) if pads[other].is_flat else other
            if own.info.aligned[axis:] and own.info.aligned[axis] in field.info.aligned[axis:]:
                declared.append(key)
            elif flat and np.array_equal(field.values.offsets[axis], own.values.offsets[axis]):
                equal.append(key)
    return declared + equal
