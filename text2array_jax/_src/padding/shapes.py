"""Padding one batch to one of a loader's shapes."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.pad import Pad
from text2array_jax._src.core.pickling import _restore, restores
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.data.inference import InStep
from text2array_jax._src.data.table import AllFields, Hidden
from text2array_jax._src.padding.leaders import Leaders, inferred_leaders
from text2array_jax._src.padding.resolve import Pads, is_flat

Shape: TypeAlias = Mapping[Any, Sequence[int]]


@restores("shapes")
class Shapes(list[Any]):
    """A loader's distinct shapes, which know the fields that it padded alike."""

    def __init__(self, shapes: Iterable[Shape] = (), leaders: Leaders | None = None) -> None:
        super().__init__(shapes)
        self.leaders = leaders or {}
        #: The shapes as the loader planned them, which its oldest states stand for.
        self.with_repeats: Sequence[Shape] = ()

    def __reduce__(self) -> Any:
        def plain(key: Any) -> Any:
            return tuple(key) if isinstance(key, Hidden) else key  # which is equal to it

        leaders = {plain(name): plain(leader) for name, leader in self.leaders.items()}
        return _restore, ("shapes", {"shapes": list(self), "leaders": leaders})


def words_key(name: str) -> str:
    """Where a shape has the words of a flat field, if no array shows how many they are."""
    return f"{name}#words"


def check_shapes(shapes: Any) -> Shapes:
    """The ``shapes`` argument."""

    def is_shape(shape: Any) -> bool:
        return isinstance(shape, Mapping) and all(isinstance(it, Sized) for it in shape.values())

    if not isinstance(shapes, Collection) or not all(map(is_shape, shapes)):
        raise TypeError(f"shapes must be another loader's shapes (got {shapes!r:.80})")
    return shapes if isinstance(shapes, Shapes) else Shapes(shapes)


def with_words_of(shapes: Any, name: str, other: str) -> Shapes:
    """``shapes``, with room for as many words of ``name`` as the field ``other`` has entries."""
    shapes = check_shapes(shapes)
    roomy = ({words_key(name): shape.get(other, ()), **shape} for shape in shapes)
    return Shapes(roomy, shapes.leaders)


def widths_on(shapes: Sequence[Shape], name: Any, axis: int) -> tuple[tuple[int, ...], ...]:
    """What each of ``shapes`` gives a field's ragged ``axis``: one width, or none."""
    return tuple(tuple(shape.get(name, ()))[axis + 1 : axis + 2] for shape in shapes)


def leaders_by_shapes(
    fields: AllFields[Column], groups: list[InStep], pad: Mapping[str, Pad], shapes: Shapes
) -> Leaders:
    """Equally long fields are padded alike, unless the loader that made ``shapes`` parted them.

    Shapes that no longer know that, as after JSON, show it by giving them different widths.
    """

    def tag(name: Any) -> Hashable | None:
        if isinstance(name, Hidden) or is_flat(name, fields, pad):  # no array has their length
            return shapes.leaders.get(name)
        return shapes.leaders.get(name, widths_on(shapes, name, 0))

    return inferred_leaders(fields, groups, tag)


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
    fields: AllFields[Ragged],
    pads: Pads,
    shapes: Sequence[Shape],
    samples: int,
    rows: int | None,
    needs: Mapping[Any, list[int]] | None = None,
) -> tuple[int, dict[Any, list[int]]]:
    """The rows, and the width of each ragged axis, of the smallest shape that holds ``fields``.

    With ``needs``, the least widths of each field, it holds those instead.
    """
    if not shapes:
        raise ValueError("shapes is empty: take them from a loader that has batches")
    needs = needs or {name: pads[name].needs(field.values) for name, field in fields.items()}
    word_keys = {name: _word_keys(name, fields, pads) for name in fields}

    def widths_of(name: Any, shape: Shape) -> list[int] | None:
        axes = len(needs[name]) - pads[name].is_flat
        words = [shape[key][axes] for key in word_keys[name] if len(shape.get(key, ())) > axes]
        if isinstance(name, Hidden):
            return [*needs[name][:-1], words[0]] if words else None
        widths = given_widths(shape, name, axes)
        return [*widths[:-1], [*words, widths[-1]][0], widths[-1]] if pads[name].is_flat else widths

    def choice(shape: Shape) -> _Choice:
        given = {name: sizes for name in fields if (sizes := widths_of(name, shape)) is not None}
        widths = {name: list(map(_at_least, sizes, needs[name])) for name, sizes in given.items()}
        full = max((dims[0] for dims in shape.values() if len(dims)), default=samples)
        size = _at_least(full, samples) if rows is None else rows
        cells = sum(math.prod(pads[name].array_widths(sizes)) for name, sizes in widths.items())
        grown = widths != given or (rows is None and size > full)
        return _Choice(grown, size * cells, size, widths)

    best = min(map(choice, shapes), key=lambda choice: choice[:3])
    if best.grown:
        shown = {
            name: (best.rows, *pads[name].array_widths(widths))
            for name, widths in best.widths.items()
            if not isinstance(name, Hidden)
        }
        warn(
            f"none of the given shapes holds this batch, so it is padded to {shown}: nothing is "
            "cut, and a jitted function compiles once more"
        )
    return best.rows, best.widths


def _at_least(width: int, need: int) -> int:
    """``width`` if that is enough, else the first power of two that is."""
    return int(width) if need <= width else 1 << (need - 1).bit_length()


def _word_keys(name: Any, fields: AllFields[Ragged], pads: Pads) -> list[str]:
    """For a flat field or word starts, the keys of a shape that may count its words.

    Its own key comes first, then the fields on the axis of its words, then equally long ones.
    """
    flat, column = pads[name].is_flat, fields[name].values
    if not flat and not isinstance(name, Hidden):
        return []
    axis = column.depth - 1 - flat
    declared, equal = [words_key(name if flat else name.of)], []
    for other, field in fields.items():
        if not isinstance(other, Hidden) and axis < field.values.depth - pads[other].is_flat:
            key = words_key(other) if pads[other].is_flat else other
            if pads[name].field.shares(pads[other].field, axis + 1):
                declared.append(key)
            elif flat and np.array_equal(field.values.offsets[axis], column.offsets[axis]):
                equal.append(key)
    return declared + equal
