"""Values that point at other entries of their row, such as the heads of a dependency tree."""

from typing import Any, final

import numpy as np

from text2array_jax._src.core.pickling import _restore, restores
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData


def repointed(
    field: FieldData[Ragged], starts: Array, sizes: Array, moved_to: Array | int = 0
) -> FieldData[Ragged]:
    """``field``, whose values are parts of longer lists, with each pointing where it did.

    Part ``i`` was the ``sizes[i]`` entries from ``starts[i]``, and now begins at ``moved_to[i]``
    in its row. A value that pointed outside its part becomes missing.
    """
    inside = field.values.values - starts.repeat(sizes)
    missing = (inside < 0) | (inside >= sizes.repeat(sizes))
    if field.missing is not None:
        missing |= field.missing.values
    moved = inside + np.broadcast_to(moved_to, sizes.shape).repeat(sizes)
    values, offsets = np.where(missing, 0, moved).astype(field.values.dtype), field.values.offsets
    return field.replace(values=Ragged(values, offsets), missing=Ragged(missing, offsets))


@final
class RowPart(np.ndarray[Any, Any]):
    """Integers that were cut out of a batch, and remember where each stood.

    Without that, a predicted position could not be told from the padding and samples before it.
    """

    #: ``[entries, 2]``: each entry's position in its padded row, and in its sample.
    places: Array | None = None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, RowPart) and source.shape == self.shape:
            self.places = source.places

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return array[()] if scalar else array  # what is computed from positions is not one

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _restore, ("row part", {"values": np.asarray(self), "places": self.places})


@restores("row part")
def with_places(values: Any, places: Array | None) -> Any:
    """``values`` as a :class:`RowPart`, if they are an integer for each of ``places``."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iu" or values.ndim != 1:
        return values
    part = values.view(RowPart)
    part.places = places
    return part
