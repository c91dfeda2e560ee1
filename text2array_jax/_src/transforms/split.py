"""Choosing the two parts of a split."""

from typing import Any

import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.ragged import Column, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.extracting import field_named, values_of
from text2array_jax._src.data.table import FieldTable


def first_part(table: FieldTable[Column], fraction: float, seed: int, stratify: Any) -> Array:
    """For each sample, whether it is in the part that has ``fraction`` of them."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be between 0 and 1 (got {fraction!r})")
    order = seeds.permutation(table.size, seed, "split")
    wanted = round(fraction * table.size)
    chosen = np.zeros(table.size, bool)
    if stratify is None:
        chosen[order[:wanted]] = True
        return chosen
    _, classes, sizes = np.unique(
        _classes(table, stratify), return_inverse=True, return_counts=True
    )
    by_class = order[np.argsort(classes[order], kind="stable")]
    chosen[by_class] = ranges(0, sizes) < _quotas(sizes, fraction, wanted, seed).repeat(sizes)
    return chosen


def _classes(table: FieldTable[Column], stratify: Any) -> Array:
    """Each sample's class, from a field's name or from the classes themselves."""
    if isinstance(stratify, str):
        field = field_named(table, stratify)
        if field.values.depth:
            raise ValueError(
                f"field '{stratify}' holds several values per sample, but stratify needs one: "
                "name a scalar field, or pass an array with each sample's class"
            )
        classes = np.asarray(values_of(field.values))
        if field.missing is None:
            return classes
        return np.where(values_of(field.missing), -1, np.unique(classes, return_inverse=True)[1])
    classes = np.asarray(stratify)
    if classes.shape != (table.size,):
        raise ValueError(
            f"stratify must name a field, or give one class for each of the {table.size:,} "
            f"samples (got the shape {classes.shape})"
        )
    return classes


def _quotas(sizes: Array, fraction: float, total: int, seed: int) -> Array:
    """Each class's share, rounded down or up so that the shares add up to ``total``."""
    exact = sizes * float(fraction)
    quotas = exact.astype(np.int64)
    tie_breaks = seeds.random_bits(len(sizes), seed, "stratify")
    largest_remainder_first = np.lexsort((tie_breaks, quotas - exact))
    quotas[largest_remainder_first[: total - quotas.sum()]] += 1
    return quotas
