"""Long samples as windows."""

from collections.abc import Mapping

import numpy as np

from text2array_jax._src.core.checks import check_optional_int, warn
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.columns import select
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.data.table import WINDOW_FIELDS, FieldData
from text2array_jax._src.plans import packing
from text2array_jax._src.transforms.row_lengths import RowLengths


def windows(
    data: Dataset, length: int | Mapping[str, int | None], stride: int | None = None
) -> Dataset:
    """Cut long samples into windows of ``length``, one every ``stride`` entries.

    A sample's last window may be short; batches are padded to ``length``. The new fields
    ``window_source`` and ``window_start`` say which sample a window is from, and where in it.
    Fields of equal length are cut in step and scalars are repeated. If sequences differ in
    length, ``length={"context": 384}`` names the one to cut, and the others are repeated whole.
    ``None`` as a length repeats a field even where its lengths happen to be the same.

    ``stride`` is not that of transformers, which is what windows share: ``length - stride``.

    Example:
        >>> list(t2a.windows(t2a.Dataset.from_arrays(ids=[[1, 2, 3, 4, 5]]), 3, stride=2))[1]
        {'ids': [3, 4, 5], 'window_source': 0, 'window_start': 2}
    """
    groups = RowLengths.of(table_of(data), length, "windows")
    fix = "name the field to cut, as in length={name: 128}"
    groups.require_one("windows cuts samples", fix, repeat=True)
    size = groups.limits[0]
    stride = check_optional_int("stride", stride) or size
    if stride > size:
        raise ValueError(f"stride must be at most {size}, or tokens are lost (got {stride})")
    pieces = packing.split(groups.uncut(), size, stride)
    if len(pieces.samples) > groups.table.size:
        _warn_of_pairs(groups)
    repeated = [Axis() for _ in groups.names[1:]]
    table = groups.cut(pieces, None, [Axis(length=size, window_margins=(0, 0)), *repeated])
    if (sources := groups.table.source_index) is not None:
        table.source_index = select(sources, pieces.samples)
    starts = _fit_for_device(pieces.starts[:, 0])
    for name, values in zip(WINDOW_FIELDS, (pieces.samples, starts), strict=True):
        if name in table:
            raise ValueError(f"the data already has a field '{name}': take windows only once")
        table[name] = FieldData(Ragged(values.copy())).with_info(windowed_samples=groups.table.size)
    return Dataset(table)


def _warn_of_pairs(groups: RowLengths) -> None:
    for name, field in groups.table.items():
        if field.info.paired and field.values.depth == 1 and name in groups.names[0]:
            warn(
                f"windows cuts the pairs of field '{name}' like one text, so later windows lack "
                'the first text and its special tokens: give the Pair overflow="window" instead'
            )


def _fit_for_device(starts: Array) -> Array:
    """``starts`` in a dtype that JAX keeps, since it narrows int64 to int32 by default."""
    last = starts.max(initial=0)
    if last >= 2**32:
        warn(
            f"window_start reaches {last:,}, which needs 64 bits: enable jax_enable_x64 before "
            "putting these windows on a device, or cut the sample into shorter ones first"
        )
    return starts.astype(np.uint32) if 2**31 <= last < 2**32 else starts
