"""A list of samples that can be padded."""

from collections import UserList
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.chunks import Chunk, check_samples
from text2array_jax._src.core.pad import NO_PAD, Pad, check_pad
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array, Sample, iterate, numbered
from text2array_jax._src.data.dataset import Dataset, as_items, table_of
from text2array_jax._src.data.inference import infer_shared_axes
from text2array_jax._src.data.missing import none_missing
from text2array_jax._src.data.rows import Row, from_samples, to_samples
from text2array_jax._src.data.table import FieldData, FieldTable
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.assemble import Frame, assemble
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.padding.gather import gather
from text2array_jax._src.padding.resolve import resolve_padding
from text2array_jax._src.padding.shapes import Shape, check_shapes, choose_shape, leaders_by_shapes

MAX_BYTES = 2**31


class Batch(UserList[Sample]):
    """A list of samples.

    A batch from a :class:`Dataset` makes no dicts until its samples are looked at.

    Example:
        >>> t2a.Batch([{"cs": [[1], [2, 3]]}, {"cs": [[4]]}]).to_array(pad_with=-1)["cs"].tolist()
        [[[1, -1], [2, 3]], [[4, -1], [-1, -1]]]
    """

    #: The table and the rows that the batch was made of. ``data`` is made on first use.
    _lazy: tuple[FieldTable[Column], Array] | None = None

    def __init__(self, samples: Iterable[Sample] | None = None) -> None:
        if type(samples) is list:
            self.data = samples[:]
        elif isinstance(items := as_items(samples), Dataset):
            self._lazy = table_of(items), np.arange(len(items))
        else:
            self.data = [] if items is None else list(iterate(items))

    @classmethod
    def _of(cls, table: FieldTable[Column], rows: Array) -> Self:
        batch = cls.__new__(cls)
        batch._lazy = table, rows
        return batch

    def __getattr__(self, name: str) -> Any:
        if name != "data" or self._lazy is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.data = list(to_samples(*self._lazy))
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
        shapes: Sequence[Shape] | None = None,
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
            shapes: A loader's :attr:`~DataLoader.shapes`. The batch takes the smallest that holds
                it, and its rows unless ``rows`` is given. If none does, the axes that are too
                long go up to a power of two, with a warning.

        Notes:
            - One scalar ``pad_with`` applies to numeric sequences only: bools get False and strings
              ``""``. A pad value that the dtype cannot hold is an error.
            - Python ints and floats become int64 and float64, and arrays keep their dtype. JAX
              narrows to 32 bits unless ``jax_enable_x64`` is on, and a value that would not survive
              that is an ``OverflowError``.
            - The spec of a sharding is cut to each array's rank. If it spans processes, they
              compare a checksum, so all must make the call, and samples that differ are a
              ``ValueError``. Outside the main thread that comparison could hang, so a warning takes
              its place. A :class:`DataLoader` needs no such communication.
            - ``shapes`` also serve after a trip through JSON, and never cut anything. With the same
              ``pad``, the batch suits a function that was compiled for that loader. To compile
              ahead for requests, use a loader of rows like theirs: not packed, and with only the
              fields that they have.
        """
        if not self:
            return Arrays()
        options: Any = pad_with, pad, rows, device, max_bytes, shapes
        if self._lazy and "data" not in vars(self):
            return pad_table(self._lazy[0], self._lazy[1], *options, gathered=False)
        # It is quicker to narrow ints for the device before they are padded than after.
        may_narrow = device is not False and not pad and pad_with is None
        narrow = may_narrow and jax.dtypes.canonicalize_dtype(np.int64) == np.int32
        return pad_table(from_samples(Chunk(self.data), max_bytes, narrow), self._index(), *options)


def pad_table(
    table: FieldTable[Any],
    index: Array,
    pad_with: Any = None,
    pad: Mapping[str, Pad] | None = None,
    rows: int | None = None,
    device: Any = False,
    max_bytes: int = MAX_BYTES,
    shapes: Sequence[Shape] | None = None,
    *,
    gathered: bool = True,
) -> Arrays:
    """One batch of the samples ``index``. If they are ``gathered``, the table holds just them."""
    size = len(index) if rows is None else check_int("rows", rows, len(index))
    pad, max_bytes = check_pad(pad), check_int("max_bytes", max_bytes)
    placement = None if device is False else Placement(device)
    shapes = None if shapes is None else check_shapes(shapes)
    fields = table.with_hidden()
    for name, field in table.items():
        if isinstance(field.values, Ragged) and not len(field.values.values):
            fill = pad_with.get(name) if hasattr(pad_with, "keys") else pad_with
            rank = len(shapes[0].get(name, ())) if shapes else 0
            fields[name] = _suit_options(field, pad.get(name, NO_PAD), fill, rank)
    at, leaders = None if gathered else index, None
    if shapes and pad:  # as in the loader, equally long fields share their options
        leaders = leaders_by_shapes(fields, infer_shared_axes(fields, at), pad, shapes)
    pads = resolve_padding(fields, pad, pad_with, rows is not None or bool(shapes), leaders)
    if not gathered or any(each.overflows for each in pads.values()):
        fields = gather(fields, pads, np.arange(len(index)) if at is None else at, numbered(index))
    frame = Frame(index, [len(index)], [size], sharded=bool(placement and placement.parts(1) > 1))
    if shapes is not None:
        size, widths = choose_shape(fields, pads, shapes, len(index), rows and size)
        one_batch = {name: [[width] for width in sizes] for name, sizes in widths.items()}
        frame = frame._replace(rows=[size], widths=one_batch)
    [batch] = assemble(fields, pads, frame, max_bytes)
    return batch if placement is None else placement.put(batch)


def _suit_options(
    field: FieldData[Ragged], pad: Pad, pad_with: Any, rank: int
) -> FieldData[Ragged]:
    """A field of only empty lists, with the depth and dtype that its options suggest.

    ``rank`` is the number of axes that the given shapes have for it, or 0.
    """
    sizes = pad.max_len, pad.length, pad.multiple_of
    depth = max(rank, 2) if pad.flat and field.word_starts is None else rank - 1
    column = field.values.deepened(max(depth, *(len(s) for s in sizes if isinstance(s, tuple)), 0))
    dtype = np.asarray(pad_with if pad.value is None else pad.value).dtype
    if column.dtype == np.int64 and dtype.kind in "fU":
        column = Ragged(np.empty(0, object if dtype.kind == "U" else dtype), column.offsets)
    missing = None if field.missing is None else none_missing(column)
    return field.replace(values=column, missing=missing)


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

    Notes:
        - The samples of a Dataset are padded as it would pad them: with its pad ids and sides, and
          with the segments of packed rows. Samples with other ids or padding in one batch are an
          error.
        - A sample that is copied into a new dict, as by ``{**row, "w": 1}``, forgets its pad ids. A
          packed value keeps them and its segments until you take ``list(value)``.
        - Each batch is padded to its own maximum unless ``shapes`` or a :class:`Pad` says
          otherwise. Bind options with ``functools.partial``. Grain's workers drop string fields.

    Example:
        >>> t2a.collate([([4, 5], 1), ([6], 0)], names=("ws", "label"))["ws"].tolist()
        [[4, 5], [6, 0]]
    """
    check_samples(samples)
    if names is not None:
        samples = Chunk(list(iterate(samples)), names=names).data
    return (samples if isinstance(samples, Batch) else Batch(samples)).to_array(pad_with, **options)
