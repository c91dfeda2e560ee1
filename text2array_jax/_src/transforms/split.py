"""Choosing the two parts of a split."""

from typing import Any

import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.ragged import Column, offsets_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import scan
from text2array_jax._src.data.extracting import values_of
from text2array_jax._src.data.table import WINDOW_FIELDS, FieldTable


def first_part(
    table: FieldTable[Column], fraction: float, seed: int, stratify: Any, group: Any
) -> Array:
    """For each sample, whether it is in the part that has ``fraction`` of them."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be between 0 and 1 (got {fraction!r})")
    if isinstance(stratify, str) and table[stratify].values.depth:
        raise ValueError(
            f"field '{stratify}' holds several values per sample, but stratify needs one: "
            "name a scalar field, or pass an array with each sample's class"
        )
    classes = (
        np.zeros(table.size, int) if stratify is None else _numbered(table, stratify, "stratify")
    )
    if group is None:
        chosen = _chosen(classes, np.ones_like(classes), fraction, seed)
        _warn_of_parted_windows(table, chosen)
        return chosen
    groups = _numbered(table, group, "group")
    return np.asarray(_chosen(_usual(classes, groups), np.bincount(groups), fraction, seed)[groups])


def _warn_of_parted_windows(table: FieldTable[Column], chosen: Array) -> None:
    sources = table.get(WINDOW_FIELDS[0])
    if sources and sources.info.windowed_samples and not sources.values.depth:
        samples = values_of(sources.values)
        if parted := len(np.intersect1d(samples[chosen], samples[~chosen])):
            warn(
                f"split puts windows of {parted:,} samples into both parts: to keep each sample's "
                f"windows together, pass group={WINDOW_FIELDS[0]!r}"
            )


def _chosen(classes: Array, sizes: Array, fraction: float, seed: int) -> Array:
    """Of some groups with these ``classes`` and ``sizes``, those that fill each class's quota."""
    order = seeds.permutation(len(sizes), seed, "split")
    order = order[np.argsort(classes[order], kind="stable")]
    totals = np.bincount(classes, sizes).astype(np.int64)
    ends = offsets_of(totals)[:-1] + _quotas(totals, fraction, round(fraction * sizes.sum()), seed)
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    chosen = np.empty(len(sizes), bool)
    chosen[order] = middles < ends[classes[order]]
    return chosen


def _usual(classes: Array, groups: Array) -> Array:
    """The most common class in each group."""
    pairs, counts = np.unique(np.column_stack([groups, classes]), axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs[:, 0]))]
    return np.asarray(pairs[np.unique(pairs[:, 0], return_index=True)[1], 1])


def _numbered(table: FieldTable[Column], given: Any, option: str) -> Array:
    """A number from 0 for each sample's value, given a field's name or the values themselves."""
    if not isinstance(given, str):
        values = np.asarray(given)
        if values.shape != (table.size,):
            what = "class" if option == "stratify" else "value"
            raise ValueError(
                f"{option} must name a field, or give one {what} for each of the {table.size:,} "
                f"samples (got the shape {values.shape})"
            )
    elif (field := table[given]).values.depth:
        values = np.array([digest(row) for part in scan(field.values) for row in part.tolist()])
    else:
        values = np.unique(values_of(field.values), return_inverse=True)[1]
        values = values if field.missing is None else np.where(values_of(field.missing), -1, values)
    return np.unique(values, return_inverse=True)[1]


def _quotas(sizes: Array, fraction: float, total: int, seed: int) -> Array:
    """Each class's share, rounded down or up so that the shares add up to ``total``."""
    exact = sizes * float(fraction)
    quotas = exact.astype(np.int64)
    tie_breaks = seeds.random_bits(len(sizes), seed, "stratify")
    largest_remainder_first = np.lexsort((tie_breaks, quotas - exact))
    quotas[largest_remainder_first[: total - quotas.sum()]] += 1
    return quotas
