"""Samples drawn from several Datasets."""

from collections.abc import Sequence

import numpy as np

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import select
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.plans import packing
from text2array_jax._src.transforms.concatenate import end_to_end, tables_of


def mix(
    datasets: Sequence[Dataset],
    weights: Sequence[float] | Array,
    *,
    size: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Draw from several Datasets in the shares ``weights``, in a seeded random order.

    No sample is repeated until all of its Dataset's samples are used. ``size`` defaults to the
    Datasets' total length. Samples that are never drawn count as ``stats().skipped``. To draw
    anew in each epoch, give a DataLoader ``lambda epoch: mix(..., seed=epoch)``.

    Example:
        >>> small, large = t2a.Dataset.from_arrays(x=[1]), t2a.Dataset.from_arrays(x=[2] * 7)
        >>> sorted(sample["x"] for sample in t2a.mix([small, large], [1, 1], size=4))
        [1, 1, 2, 2]
    """
    parts = tables_of(datasets)
    shares, sizes = np.asarray(weights, np.float64), [part.size for part in parts]
    usable = np.isfinite(shares).all() and (shares >= 0).all() and shares.sum() > 0
    if shares.shape != (len(parts),) or not usable:
        raise ValueError(
            f"weights must be {len(parts)} numbers, one per dataset, none negative and not all 0 "
            f"(got {weights!r})"
        )
    for number, count in enumerate(sizes):
        if shares[number] and not count:
            raise ValueError(f"dataset {number} is empty: leave it out, or give it the weight 0")
    size = sum(sizes) if size is None else check_int("size", size, 0)
    rows = packing.mixture(sizes, shares, size, check_int("seed", seed, None))
    table = end_to_end(parts).map(lambda column: select(column, rows))
    table.count_skipped(sum(sizes) - len(np.unique(rows)))
    return Dataset(table)
