"""The column that says where each sample stood among those that a Dataset was made from."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged, Span
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import Measure, concat, valueless


class _Numbers(Column):
    """An int64 for each row, which is worked out when it is read."""

    __slots__ = ()

    def blank(self) -> Ragged:
        return Ragged(np.empty(0, np.int64))

    def measure(self, function: Measure) -> Array:
        return function(valueless((), len(self)))

    def lengths(self, rows: Array | None = None) -> Array:
        raise TypeError("scalars have no lengths")


@stored("numbering", "size first base")
@final
@attrs.frozen(eq=False)
class Numbering(_Numbers):
    """``first`` plus each row's number, which takes no memory; or plus its value in ``base``."""

    size: int
    first: int = 0
    base: Column | None = None

    def __len__(self) -> int:
        return self.size

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        numbers = rows if self.base is None else self.base.take(rows).values
        return Ragged(numbers.astype(np.int64) + self.first)


@stored("numbering by part", "base bounds firsts")
@final
@attrs.frozen(eq=False)
class NumberingByPart(_Numbers):
    """The values of ``base``, plus ``firsts[p]`` in the rows ``bounds[p]`` to ``bounds[p + 1]``."""

    base: Column
    bounds: Array
    firsts: Array

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def take(self, rows: Array, span: Span | None = None) -> Ragged:
        parts = self.bounds.searchsorted(rows, side="right") - 1
        return Ragged(self.base.take(rows).values.astype(np.int64) + self.firsts[parts])


def is_row_number(index: Column | None) -> bool:
    """Whether a source ``index`` counts the rows from 0, so that nothing needs to be stored."""
    return isinstance(index, Numbering) and index.first == 0 and index.base is None


def chain_source_indices(parts: Sequence[Column | None]) -> Column | None:
    """The source index of tables laid end to end; None unless all of them have one."""
    known = tuple(part for part in parts if part is not None)
    if len(known) < len(parts):
        return None
    return known[0] if len(known) == 1 else concat(known, Numbering(0).blank())
