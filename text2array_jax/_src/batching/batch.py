"""A list of samples that can be padded."""

from collections import UserList
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from text2array_jax._src.batching.arrays import Arrays
from text2array_jax._src.batching.assemble import Frame, assemble
from text2array_jax._src.batching.device import Placement
from text2array_jax._src.batching.rules import checked, completed, settle
from text2array_jax._src.core.checks import whole
from text2array_jax._src.core.chunks import Chunk, check_source
from text2array_jax._src.core.pad import Pad
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array, Sample, iterate
from text2array_jax._src.data.building import Row, columns_of
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.traits import Traits

MAX_BYTES = 2**31


class Batch(UserList[Sample]):
    """A list of samples.

    A batch from a :class:`Dataset` makes no dicts until its samples are looked at.

    Example:
        >>> t2a.Batch([{"cs": [[1], [2, 3]]}, {"cs": [[4]]}]).to_array(pad_with=-1)["cs"].tolist()
        [[[1, -1], [2, 3]], [[4, -1], [-1, -1]]]
    """

    #: The Dataset and the rows that the batch was made of. ``data`` is made on first use.
    _lazy: tuple[Dataset, Array] | None = None

    def __init__(self, samples: Iterable[Sample] | None = None) -> None:
        if type(samples) is list:
            self.data = samples[:]
        elif isinstance(samples, Dataset):
            self._lazy = samples, np.arange(len(samples))
        else:
            self.data = [] if samples is None else list(iterate(samples))

    @classmethod
    def _of(cls, data: Dataset, rows: Array) -> Self:
        batch = cls.__new__(cls)
        batch._lazy = data, rows
        return batch

    def __getattr__(self, name: str) -> Any:
        if name != "data" or self._lazy is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.data = list(self._lazy[0]._rows(self._lazy[1]))
        return self.data

    def __len__(self) -> int:
        return len(self._lazy[1]) if self._lazy and "data" not in vars(self) else len(self.data)

    def __iter__(self) -> Any:
        return iter(self.data)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "data": self.data, "_lazy": None}

    def __copy__(self) -> Self:
        copied = type(self).__new__(type(self))
        vars(copied).update(self.__getstate__(), data=self.data[:])
        return copied

    def _index(self) -> Array:
        """Each sample's index in its Dataset if all are known, else its row number."""
        if self._lazy and len(self._lazy[1]) == len(self.data):  # a replacement takes its place
            pairs = zip(self.data, self._lazy[1], strict=True)
            return np.array([row.index if isinstance(row, Row) else at for row, at in pairs])
        if isinstance(self.data[0], Row) and all(isinstance(row, Row) for row in self.data):
            return np.array([row.index for row in self.data])  # type: ignore[attr-defined]
        return np.arange(len(self.data))

    def to_array(
        self,
        pad_with: Any = None,
        *,
        pad: Mapping[str, Pad] | None = None,
        rows: int | None = None,
        device: Any = False,
        max_bytes: int = MAX_BYTES,
    ) -> Arrays:
        """Pad every field to an array with one row per sample.

        The pad value is ``Pad.value``, else ``pad_with``, else the Dataset column's own, else 0.

        Args:
            pad_with: A value for each field by name, or one for all numeric sequences.
            pad: A :class:`Pad` for each field by name.
            rows: Add filler rows up to this number.
            device: False for NumPy arrays, True for the default JAX device, or a ``jax.Device``
                or ``NamedSharding``. If that spans processes, each must pass the same samples,
                the whole batch, and keeps the rows of its own devices. A value that does not
                survive narrowing is an error.
            max_bytes: The largest array to allow.
        """
        if not self:
            return Arrays()
        if self._lazy and "data" not in vars(self):
            data, index = self._lazy
            columns, traits = data._take(index), data._traits
        else:
            columns, traits = columns_of(Chunk(self.data), max_bytes)
            index = self._index()
        return pad_columns(
            columns, traits, index, pad_with, pad=pad, rows=rows, device=device, max_bytes=max_bytes
        )


def pad_columns(
    columns: dict[str, Ragged],
    traits: Mapping[str, Traits],
    index: Array,
    pad_with: Any = None,
    *,
    pad: Mapping[str, Pad] | None = None,
    rows: int | None = None,
    device: Any = False,
    max_bytes: int = MAX_BYTES,
) -> Arrays:
    """One batch from the ``columns`` of the samples ``index``."""
    size = len(index) if rows is None else whole("rows", rows, len(index))
    pad, max_bytes = checked(pad), whole("max_bytes", max_bytes)
    for name, column in columns.items():
        if not len(column.values):
            fill = pad_with.get(name) if hasattr(pad_with, "keys") else pad_with
            columns[name] = completed(column, pad.get(name), fill)
    rules = settle(columns, traits, pad, pad_with, filler=rows is not None)
    [batch] = assemble(columns, rules, Frame(index, [len(index)], [size]), max_bytes)
    return batch if device is False else Placement(device).put(batch)


def collate(
    samples: Iterable[Any],
    pad_with: Any = None,
    *,
    names: Sequence[str] | None = None,
    **options: Any,
) -> Arrays:
    """Pad ``samples``, with the options of :meth:`Batch.to_array`.

    This is a ``batch_fn`` for Grain and a ``collate_fn`` for PyTorch. ``names`` gives the field
    names of tuple samples.

    Example:
        >>> t2a.collate([([4, 5], 1), ([6], 0)], names=("ws", "label"))["ws"].tolist()
        [[4, 5], [6, 0]]
    """
    check_source(samples)
    if names is not None:
        samples = Chunk(list(iterate(samples)), names=names).data
    return (samples if isinstance(samples, Batch) else Batch(samples)).to_array(pad_with, **options)
