"""The columns of some samples, those inside nested records included."""

from collections.abc import Iterator
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import flatten, joined
from text2array_jax._src.core.ragged import row_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.schema.sources import fetch

_DEEPEST = 8


def sources(records: list[Any], prefix: str = "", depth: int = 0) -> Iterator[str]:
    """The dotted path of each column. A list that always holds one record is entered by index."""
    columns: dict[str, list[Any]] = {}
    for record in records:
        for key, value in record.items():
            columns.setdefault(key, []).append(value)
    for key, values in columns.items():
        path = f"{prefix}{key}"
        lists = [value for value in values if isinstance(value, list)]
        inner = [value for value in joined([values, *lists]) if isinstance(value, dict) and value]
        if inner and depth < _DEEPEST:
            single = set(map(len, lists)) == {1}
            yield from sources(inner, f"{path}.0." if single else f"{path}.", depth + 1)
        else:
            yield path


@final
@attrs.frozen(eq=False)
class Column:
    """The values of one source, flat, and the offsets of each level of lists."""

    source: str
    leaves: list[Any]
    offsets: tuple[Array, ...]
    chunk: Chunk

    @classmethod
    def of(cls, chunk: Chunk, source: str) -> "Column":
        """Raises as a Schema would if a sample lacks ``source`` or nests it another way."""
        leaves, offsets = flatten(fetch(chunk, source, source), source, chunk.where)
        return cls(source, list(leaves), offsets, chunk)

    def where(self, leaf: int) -> str:
        """The place of the sample that holds a leaf."""
        return self.chunk.where(row_of(self.offsets, leaf))

    def follows(self, other: "Column") -> bool:
        """Whether both are flat lists, equally long in every sample."""
        flat = len(self.offsets) == len(other.offsets) == 1
        return flat and np.array_equal(self.offsets[0], other.offsets[0])
