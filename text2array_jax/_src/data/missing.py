"""Keeping a field's missing values apart from its real zeros, through joins and users' edits."""

import numpy as np

from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.data.columns import scan


def none_missing(values: Column) -> Ragged:
    """The side column ``missing`` of ``values`` that are all there."""
    parts = [values] if isinstance(values, Ragged) else scan(values)
    return Ragged.concat([Ragged(np.zeros(len(p.values), bool), p.offsets) for p in parts])


def still_missing(missing: Column, values: Ragged, name: str) -> Ragged:
    """The side column ``missing``, for ``values`` that a user may have edited."""
    before = missing.take(np.arange(len(missing)))
    if not before.values.any():
        return none_missing(values)
    same_nesting = before.depth == values.depth and all(
        map(np.array_equal, before.offsets, values.offsets)
    )
    if not same_nesting or values.values[before.values].any():
        raise edit_error(name)
    return before


def edit_error(name: str) -> ValueError:
    """The error for an edit after which it is unclear what is missing."""
    return ValueError(
        f"field '{name}' has missing values, and an edit moved them or changed their 0: to fill "
        "them in, give the new values another name; otherwise edit the samples before encoding"
    )
