"""What the iterators draw from: any items, or the row numbers of a Dataset."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.nested import is_nested
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.samples import Array, batched, iterate
from text2array_jax._src.data.dataset import Dataset, as_items, table_of
from text2array_jax._src.data.rows import to_samples
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.padding.batch import Batch


@stored("source", "items gave")
@final
@attrs.define(eq=False)
class Items:
    """What an iterator draws from.

    Iterators shuffle and batch *handles*. A handle is an item itself or, so that no sample is
    built before it is needed, a row number of a Dataset.
    """

    items: Any = attrs.field(converter=as_items)
    #: Whether a pass has given items, so that an empty one means a used-up generator.
    gave: bool = False

    @property
    def dataset(self) -> Dataset | None:
        """The Dataset whose rows the handles are, if there is one."""
        return self.items if type(self.items) is Dataset else getattr(self.items, "_dataset", None)

    @property
    def reshuffles(self) -> bool:
        """Whether this is, or wraps, one of the shuffling iterators."""
        return getattr(self.items, "_reshuffles", False)

    def handles(self) -> Iterator[Any]:
        """The handles of one pass over the items."""
        if self.dataset is None:
            return self._checked(iterate(self.items))
        return iter(range(len(self.items)) if self.dataset is self.items else self.items._handles())

    def _checked(self, stream: Iterator[Any]) -> Iterator[Any]:
        first = list(itertools.islice(stream, 1))
        if self.gave and not first and not hasattr(self.items, "__getitem__"):
            raise RuntimeError(
                "the samples come from a generator that an earlier epoch used up: pass a list, or "
                "make a new generator and iterator for each epoch"
            )
        self.gave = bool(first) or self.gave
        return itertools.chain(first, stream)

    def samples(self, handles: Iterable[Any]) -> Iterator[Any]:
        """The items of ``handles``."""
        if (data := self.dataset) is None:
            return iter(handles)
        blocks = map(np.array, batched(handles, 128))
        return (row for rows in blocks for row in to_samples(table_of(data), rows))

    def keys(self, key: Callable[[Any], Any], handles: list[Any]) -> list[Any]:
        """``key`` of each item. Of a Dataset, only the fields that it looks at are read."""
        if (data := self.dataset) is None:
            return list(map(key, handles))
        blocks = (_Block(table_of(data), np.array(rows)) for rows in batched(handles, 512))
        return [key(_LazyRow(block, i)) for block in blocks for i in range(len(block.rows))]

    def batch(self, handles: list[Any]) -> Batch:
        """The batch of ``handles``."""
        data = self.dataset
        return Batch(handles) if data is None else Batch._of(table_of(data), np.array(handles))

    def with_lengths(self, handles: Iterable[Any], max_tokens: int) -> Iterator[tuple[Any, int]]:
        """Each handle, and the length of its sample's longest sequence."""
        longest = None if self.dataset is None else table_of(self.dataset).longest
        for number, handle in enumerate(handles):
            if longest is None:
                length = max((len(v) for v in handle.values() if is_nested(v)), default=1)
            else:
                number, length = handle, int(longest[handle])
            if length > max_tokens:
                raise ValueError(
                    f"sample {number} has length {length}, more than max_tokens={max_tokens}: "
                    "raise max_tokens, or shorten the sample"
                )
            yield handle, length


class _Block(dict[str, list[Any]]):
    """Some rows of a Dataset, whose columns are read when first asked for."""

    def __init__(self, table: FieldTable[Any], rows: Array) -> None:
        self.table, self.rows = table, rows

    def __missing__(self, name: str) -> list[Any]:
        return self.setdefault(name, self.table[name].values.take(self.rows).tolist())


@attrs.define(eq=False)
class _LazyRow(Mapping[str, Any]):
    block: _Block
    row: int

    def __getitem__(self, name: str) -> Any:
        return self.block[name][self.row]

    def __iter__(self) -> Iterator[str]:
        return iter(self.block.table)

    def __len__(self) -> int:
        return len(self.block.table)
