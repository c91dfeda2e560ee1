"""Casts that never change a value unnoticed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from text2array_jax._src.core.samples import Array


def as_objects(strings: Sequence[Any]) -> Array:
    """A one-dimensional object array of ``strings``."""
    return np.fromiter(strings, object, len(strings))


def is_text(array: Any) -> bool:
    """Whether ``array`` is a NumPy array of strings or other objects, which JAX cannot hold."""
    return isinstance(array, np.ndarray) and array.dtype.kind in "OUST"


def cast(values: Array, dtype: Any) -> tuple[Array, int | None]:
    """``values`` as ``dtype``, and the flat position of the first that it cannot hold, if any.

    A float type may round a value, but not make a finite one infinite.
    """
    if values.dtype == dtype:
        return values, None
    to_real = values.dtype.kind == "c" and np.dtype(dtype).kind != "c"
    with np.errstate(all="ignore"):
        converted = (values.real if to_real else values).astype(dtype)
        exact = to_real or converted.dtype.kind in "biu"
        lost = converted != values if exact else np.isfinite(converted) != np.isfinite(values)
    return converted, int(lost.argmax()) if lost.any() else None
