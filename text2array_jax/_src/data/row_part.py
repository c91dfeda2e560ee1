"""Results that remember where they stood in a batch."""

from typing import Any, final

import numpy as np

from text2array_jax._src.core.pickling import _restore, restores
from text2array_jax._src.core.samples import Array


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
