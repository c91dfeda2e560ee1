"""An immutable sequence of samples, held as columns."""

import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, final, overload

import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.checks import suggest, whole
from text2array_jax._src.core.chunks import chunks
from text2array_jax._src.core.dtypes import cast, is_text
from text2array_jax._src.core.files import PathLike
from text2array_jax._src.core.nested import to_ragged
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array, Sample, Where, sample_number
from text2array_jax._src.data import arrow, storage
from text2array_jax._src.data.building import (
    Origin,
    Row,
    columns_of,
    concatenated,
    origin_of,
    plain_traits,
)
from text2array_jax._src.data.columns import select
from text2array_jax._src.data.stats import Stats, describe
from text2array_jax._src.data.traits import (
    PLAIN,
    Skipped,
    Traits,
    id_traits,
    skipped_by,
    special_ids,
    verified,
)
from text2array_jax._src.tokens.counting import lookup
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocab import Vocab


@stored("dataset")
@final
class Dataset(Sequence[Sample]):
    """An immutable sequence of samples, held as flat columns that remember their padding.

    Make one with :meth:`Schema.encode`, :meth:`from_samples`, :meth:`from_arrays`,
    :meth:`from_arrow` or :meth:`load`. An int index gives a sample as a dict. A slice, an index
    array or a boolean mask gives a Dataset that shares the values.

    Example:
        >>> data = t2a.Dataset.from_samples([{"ws": [4, 5]}, {"ws": [6]}, {"ws": [7, 8, 9]}])
        >>> data[1]
        {'ws': [6]}
        >>> list(data[data.lengths("ws") > 1])
        [{'ws': [4, 5]}, {'ws': [7, 8, 9]}]
    """

    def __init__(
        self,
        _columns: Mapping[str, Column],
        _traits: Mapping[str, Traits] | None = None,
        _skipped: Skipped | int = 0,
    ) -> None:
        if not isinstance(_columns, dict) or not all(
            isinstance(column, Column) for column in _columns.values()
        ):
            raise TypeError("make a Dataset with Dataset.from_samples() or Dataset.from_arrays()")
        self._columns: dict[str, Column] = _columns
        self._traits = {name: (_traits or {}).get(name, PLAIN) for name in _columns}
        self._skipped = skipped_by(_columns, _skipped) if isinstance(_skipped, int) else _skipped

    def _arguments(self) -> dict[str, Any]:
        return {"_columns": self._columns, "_traits": self._traits, "_skipped": self._skipped}

    @classmethod
    def from_samples(
        cls,
        samples: Iterable[Any],
        vocab: Mapping[str, StringStore] | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> "Dataset":
        """Turn samples into columns, in one pass.

        Args:
            samples: Mappings, a pandas DataFrame or a Hugging Face dataset.
            vocab: Turns the strings of its fields into int32 ids.
            names: The field names of tuple samples.
        """
        stores = Vocab(vocab or {})
        parts: dict[str, list[Ragged]] = {}
        traits: dict[str, Traits] = {}
        places: list[object] = []
        for chunk in chunks(samples, names):
            columns, found = columns_of(chunk)
            for name in columns.keys() ^ parts.keys() if places else ():
                raise chunk.missing(name, 0 if name in parts else -chunk.first)
            traits = found | {name: own for name, own in traits.items() if own is not PLAIN}
            for name, column in columns.items():
                if name in stores:
                    column = _encoded(column, stores[name], name, chunk.where)
                parts.setdefault(name, []).append(column)
            places.append(chunk.place(0))
        joined = {name: concatenated(part, name, places) for name, part in parts.items()}
        for name in stores.keys() & joined.keys():
            traits[name] = id_traits(special_ids(stores[name]), stores[name])
        return cls(joined, verified(joined, traits))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any] | None = None, /, **named: Any) -> "Dataset":
        """Make a Dataset from one array, or one list of values, per field.

        An array is copied unless it is read-only or memory-mapped.
        """
        columns: dict[str, Column] = {}
        traits = {}
        for name, values in {**(arrays or {}), **named}.items():
            if hasattr(values, "__array__"):
                shared = isinstance(values, np.memmap) or not np.asarray(values).flags.writeable
                values = np.asarray(values) if shared else np.array(values, order="C")
            if isinstance(values, str | Mapping) or not np.iterable(values):
                raise TypeError(
                    f"field '{name}' must have one value per sample (got {values!r:.40})"
                )
            values = values if isinstance(values, np.ndarray) else list(values)
            columns[name] = column = to_ragged(values, name, sample_number).compact()
            traits[name] = plain_traits(values, column)
        sizes = {name: len(column) for name, column in columns.items()}
        if len(set(sizes.values())) > 1:
            raise ValueError(f"every field must have the same number of samples (got {sizes})")
        return cls(columns, traits)

    @classmethod
    def from_arrow(cls, table: Any) -> "Dataset":
        """Make a Dataset that shares the memory of an Arrow table or a Hugging Face dataset.

        The fields of a struct get dotted names. A null is an error that names its row.
        """
        return cls(*arrow.from_table(table))

    def to_arrow(self) -> Any:
        """An Arrow table from which :meth:`from_arrow` gives this Dataset back."""
        return arrow.to_table(self._columns, self._traits, self._skipped)

    def save(self, path: PathLike) -> None:
        """Write the Dataset to a folder. One already there stays whole until this one is."""
        storage.save(path, self._columns, self._traits, self._skipped)

    @classmethod
    def load(cls, path: PathLike, *, verify: bool = False) -> "Dataset":
        """Open a saved Dataset, memory-mapped. Only ``verify`` reads it, to compare checksums."""
        return cls(*storage.load(path, verify))

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields."""
        return tuple(name for name, traits in self._traits.items() if not traits.hidden)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} samples, fields={list(self.fields)})"

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array) -> "Dataset": ...
    def __getitem__(self, index: Any) -> Any:
        size = len(self)
        if hasattr(index, "__index__") and np.ndim(index) == 0:
            return self._rows(_positions([operator.index(index)], size))[0]
        rows = (
            np.arange(*index.indices(size)) if isinstance(index, slice) else _positions(index, size)
        )
        columns = {name: select(column, rows) for name, column in self._columns.items()}
        return Dataset(columns, self._traits, self._skipped)

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, len(self), 128):
            yield from self._rows(np.arange(start, min(start + 128, len(self))))

    def split(self, fraction: float, *, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """A random ``fraction`` of the samples, and the rest, each in the present order."""
        if not 0 <= fraction <= 1:
            raise ValueError(f"fraction must be between 0 and 1 (got {fraction!r})")
        order = seeds.permutation(len(self), whole("seed", seed, None), "split")
        cut = round(fraction * len(self))
        return self[np.sort(order[:cut])], self[np.sort(order[cut:])]

    def lengths(self, name: str) -> Array:
        """Each sample's length on the first axis of the field ``name``: int32, if all fit."""
        lengths = self._sequence(name).lengths()
        return lengths.astype(np.int32, copy=False) if lengths.max(initial=0) < 2**31 else lengths

    def stats(self) -> Stats:
        """Lengths, token counts, unknown rates and what was truncated, for each field."""
        return describe(self._columns, self._traits, len(self), sum(self._skipped.values()))

    def _sequence(self, name: str) -> Column:
        """The column of a field that has a length."""
        if name not in self.fields:
            raise KeyError(f"the data has no field '{name}': {suggest(name, self.fields)}")
        if not self._columns[name].blank().depth:
            raise ValueError(f"field '{name}' holds scalars, which have no length: name a sequence")
        return self._columns[name]

    @functools.cached_property
    def _origin(self) -> Origin:
        return origin_of(self._columns, self._traits)

    @functools.cached_property
    def _longest(self) -> Array:
        """Each sample's greatest first-axis length, over all fields."""
        sequences = [name for name in self.fields if self._columns[name].blank().depth]
        return functools.reduce(np.maximum, map(self.lengths, sequences), np.ones(len(self), int))

    def _take(self, rows: Array) -> dict[str, Ragged]:
        return {name: column.take(rows) for name, column in self._columns.items()}

    def _rows(self, rows: Array) -> list[Row]:
        lists = {name: column.tolist() for name, column in self._take(rows).items()}
        hidden = {name: lists.pop(name) for name in list(lists) if self._traits[name].hidden}
        return [
            Row(
                {name: values[i] for name, values in lists.items()},
                index,
                self._origin,
                {name: values[i] for name, values in hidden.items()},
            )
            for i, index in enumerate(rows.tolist())
        ]


def _positions(index: Any, size: int) -> Array:
    """An index array or a boolean mask as positions from 0."""
    rows = np.asarray(index)
    if rows.dtype == bool and rows.shape == (size,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError(
            f"index a Dataset with an int, a slice, a list of ints or {size} bools "
            f"(got {index!r:.60})"
        )
    outside = (rows < -size) | (rows >= size)
    if outside.any():
        raise IndexError(f"index {rows[outside][0]} is out of range for {size:,} samples")
    rows = rows.astype(np.int64)
    return np.where(rows < 0, rows + size, rows)


def _encoded(column: Ragged, store: StringStore, name: str, where: Where) -> Ragged:
    if is_text(column.values):
        ids = lookup(store, column.values.tolist(), column.offsets, name, where)
        return Ragged(ids, column.offsets)
    ids, lost = cast(column.values, np.int32)
    return Ragged(ids, column.offsets) if lost is None else column
