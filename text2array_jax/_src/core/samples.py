"""What a sample is, and how a source of samples is read."""

import collections
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import NDArray

FieldName: TypeAlias = str
FieldValue: TypeAlias = Union[float, int, bool, str, NDArray[Any], Sequence["FieldValue"]]  # noqa: UP007
Sample: TypeAlias = Mapping[FieldName, FieldValue]

Array: TypeAlias = NDArray[Any]
#: Turns a position among the values at hand into words for an error: "sample 7".
Where: TypeAlias = Callable[[int], str]

T = TypeVar("T")


def sample_number(position: int) -> str:
    """The plainest :data:`Where`."""
    return f"sample {position}"


def numbered(samples: Array) -> Where:
    """The :data:`Where` for the samples with these numbers."""
    return lambda position: sample_number(samples[position])


def is_instance(value: object, *classes: str) -> bool:
    """``isinstance`` for classes such as ``"pandas.DataFrame"``, without importing the package."""
    paths = (path.split(".") for path in classes)
    return any(isinstance(value, getattr(sys.modules.get(m), name, ())) for m, name in paths)


def is_indexable(source: object) -> bool:
    """Whether ``source`` has a length and can be indexed by position."""
    if isinstance(source, Mapping) or is_instance(source, "datasets.IterableDataset"):
        return False
    return hasattr(type(source), "__len__") and hasattr(type(source), "__getitem__")


def to_python(value: Any) -> Any:
    """An array or array scalar as Python values; anything else as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def by_row(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Columns of equal length as samples."""
    lists = map(to_python, columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


class ForeignTable(Sequence[dict[str, Any]]):
    """A pandas, Polars, Arrow or Hugging Face table, read by column or as samples."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    def columns(self, start: int, stop: int) -> dict[str, Any]:
        """Rows ``start`` to ``stop`` as one list, or one numeric array, per column."""
        frame = is_instance(self.table, "pandas.DataFrame")
        part = (self.table.iloc if frame else self.table)[start:stop]
        if is_instance(part, "pandas.DataFrame"):
            return {name: _pandas_values(column) for name, column in part.items()}
        if is_instance(part, "polars.DataFrame"):
            return dict(part.to_dict(as_series=False))
        if isinstance(part, Mapping):
            return dict(part)
        return dict(zip(part.column_names, map(arrow_values, part.columns), strict=True))

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[i] for i in at]
        return by_row(self.columns(at, at + 1))[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self), 1024):
            yield from by_row(self.columns(start, start + 1024))


def _pandas_values(column: Any) -> Any:
    """A numeric array, or else a list in which pandas' ``NA`` is None."""
    if getattr(column.dtype, "na_value", None) is sys.modules["pandas"].NA and column.hasnans:
        return column.to_numpy(object, na_value=None).tolist()
    values = column.to_numpy()
    return values if values.dtype.kind in "biuf" else values.tolist()


def tensor_order(kind: Any) -> Array:
    """For each cell of an Arrow tensor of the type ``kind``, its place among the stored values."""
    return np.arange(math.prod(kind.shape)).reshape(kind.shape).transpose(kind.permutation)


def arrow_values(column: Any) -> list[Any]:
    """An Arrow column as Python values. A tensor is a flat list, its last axis varying fastest."""
    values: list[Any] = column.to_pylist()
    if not getattr(column.type, "permutation", None):
        return values
    order = tensor_order(column.type).ravel().tolist()
    return [stored and [stored[at] for at in order] for stored in values]


def check_one_table(source: Any) -> None:
    """Refuse several splits of a Hugging Face dataset, and two columns of one name."""
    if is_instance(source, "datasets.DatasetDict", "datasets.IterableDatasetDict"):
        raise TypeError(
            f"this {type(source).__name__} holds the splits {list(source)}: choose a split, as in "
            f"dataset[{next(iter(source), 'train')!r}]"
        )
    names = []
    if is_instance(source, "pandas.DataFrame"):
        names = list(source.columns)
    elif is_instance(source, "pyarrow.Table", "pyarrow.RecordBatch"):
        names = source.column_names
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ValueError(f"two columns give the field '{repeated[0]}': rename one of them")


def class_names(source: Any) -> dict[str, list[str]]:
    """The names of the classes in each ``ClassLabel`` column of a Hugging Face dataset."""

    def within(feature: Any, path: str) -> Iterator[tuple[str, list[str]]]:
        if isinstance(feature, Mapping):
            for key, inner in feature.items():
                yield from within(inner, f"{path}.{key}" if path else key)
        elif is_instance(feature, "datasets.ClassLabel"):
            yield path, feature.names
        elif isinstance(feature, list) or hasattr(feature, "feature"):
            yield from within(feature[0] if isinstance(feature, list) else feature.feature, path)

    has_features = is_instance(source, "datasets.Dataset", "datasets.IterableDataset")
    return dict(within(source.features, "")) if has_features else {}


def as_samples(source: Any) -> Any:
    """``source``, or a :class:`ForeignTable` over it if it is a table of another library."""
    if isinstance(source, list):
        return source
    check_one_table(source)
    frames = "pandas.DataFrame", "polars.DataFrame", "datasets.Dataset"
    foreign = is_instance(source, *frames, "pyarrow.Table", "pyarrow.RecordBatch")
    return ForeignTable(source) if foreign else source


def iterate(source: Any) -> Iterator[Any]:
    """The items of an iterable, a table, or an object with ``__len__`` and ``__getitem__``."""
    source = as_samples(source)
    if not isinstance(source, Iterable) and is_indexable(source):
        return map(source.__getitem__, range(len(source)))
    stream: Iterator[Any] = iter(source)
    return stream


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Consecutive lists of ``size`` items; the last may be shorter."""
    iterator = iter(items)
    while block := list(itertools.islice(iterator, size)):
        yield block


def named(sample: Any, names: Sequence[str] | None, place: str) -> Sample:
    """``sample`` as a mapping: a tuple takes ``names``."""
    if hasattr(sample, "keys"):
        return sample  # type: ignore[no-any-return]
    if names is None or not isinstance(sample, tuple | list):
        raise TypeError(
            f"{place} must be a mapping of field names to values (got {type(sample).__name__}): "
            "pass a list of dicts, or tuples with names=(...)"
        )
    if len(sample) != len(names):
        raise ValueError(f"{place} has {len(sample)} values, but names= has {len(names)}: {names}")
    return dict(zip(names, sample, strict=True))
