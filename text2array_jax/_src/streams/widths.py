"""The widths of a Stream's batches, which every host must choose alike from the rows' lengths."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np

from text2array_jax._src.core.ragged import Column
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import AllFields, Hidden
from text2array_jax._src.loading.options import MAX_SHAPES, Options
from text2array_jax._src.padding.gather import gather
from text2array_jax._src.padding.resolve import Pads, ResolvedPad
from text2array_jax._src.padding.shapes import choose_shape

#: For each field, the width of each padded axis.
Box: TypeAlias = dict[Any, list[int]]


@final
class Widths:
    """Chooses a box for each batch: a given shape, or else powers of two where none is fixed."""

    def __init__(self, first: AllFields[Column], pads: Pads, options: Options) -> None:
        """``first`` are the fields of the sources' first buffers."""
        self._pads, self._shapes = pads, options.shapes
        self._rounds = options.shapes is None and options.max_shapes is not None
        self._examples = {}
        if self._shapes is not None:  # they show which fields count the words of a flat one
            rows = np.arange(min(64, len(next(iter(first.values())).values)))
            self._examples = gather(first, pads, rows, lambda _: "a row")
        self._names = [name for name, pad in pads.items() if not isinstance(name, Hidden)]
        #: The widths that every batch has, with None for the others.
        self._fixed = {name: _fixed_widths(first[name].values, pads[name]) for name in self._names}
        #: The fields whose widths depend on the rows.
        self.varying = [name for name in self._names if None in self._fixed[name]]
        if options.max_shapes not in (None, MAX_SHAPES):
            self.known("max_shapes")

    def measure(self, fields: AllFields[Column]) -> dict[str, Array]:
        """For each varying field of a buffer, ``[rows, axes]``: the widths that each row needs."""
        extents = {name: _extents(fields[name].values, self._pads[name]) for name in self.varying}
        return {name: _rounded(e) for name, e in extents.items()} if self._rounds else extents

    def choose(self, longest: Mapping[str, Sequence[int]]) -> Box:
        """The box of a batch whose varying fields need these widths."""
        return self._needs(longest) if self._shapes is None else self._among(self._shapes, longest)

    def known(self, purpose: str) -> list[Box]:
        """All boxes, if they are known beforehand."""
        if self._shapes is not None:
            return [self._among([shape], {}) for shape in self._shapes]
        if self.varying:
            name = self.varying[0]
            raise ValueError(
                f"{purpose} needs the shapes beforehand, but the width of field '{name}' depends "
                "on rows that the Stream has not read: fix it with pack, or give the loader "
                f"pad={{'{name}': Pad(length=...)}} or shapes"
            )
        return [self._needs({})]

    def _needs(self, longest: Mapping[str, Sequence[int]]) -> Box:
        box = {}
        for name, fixed in self._fixed.items():
            axes, sizes = self._pads[name].padded_axes, longest.get(name) or [0] * len(fixed)
            each = zip(fixed, axes, sizes, strict=True)
            box[name] = [int(axis.width(n)) if width is None else width for width, axis, n in each]
        return box

    def _among(self, shapes: Sequence[Any], longest: Mapping[str, Sequence[int]]) -> Box:
        needs = {n: [0] * len(pad.limits) for n, pad in self._pads.items()} | self._needs(longest)
        _, box = choose_shape(self._examples, self._pads, shapes, 1, 1, needs)
        return {name: box[name] for name in self._names}


def _rounded(extents: Array) -> Array:
    """Powers of two; but an axis that is equally long wherever it is used, as a vector's, stays."""
    powers = 1 << np.arange(62)
    is_even = ((extents == extents.max(axis=0)) | (extents == 0)).all(axis=0)
    return np.where(is_even, extents, powers[powers.searchsorted(extents)])


def _extents(column: Column, pad: ResolvedPad) -> Array:
    if column.depth == 1:  # which may be a few rows of a Dataset too large to measure
        return np.minimum(column.lengths(), np.int64(pad.limits[0].cap or 2**62))[:, None]
    return column.measure(lambda part: pad.extents(pad.truncate(part)))


def _fixed_widths(column: Column, pad: ResolvedPad) -> list[int | None]:
    """Each axis's length, if it has one; or its width, if it holds classes or a vector."""
    widths = [axis.length and int(axis.width(0)) for axis in pad.padded_axes]
    for number, axis in enumerate(pad.field.axes[: len(widths)]):
        if axis.fixed and not widths[number] and not pad.is_flat:
            widest = int(_extents(column, pad)[:, number].max())
            widths[number] = pad.shown(number, int(pad.limits[number].width(widest))) or None
    return widths
