"""Argument checks shared by the kernels. They read shapes and dtypes, so they work under jit."""

import math
import numbers
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.export
import jax.numpy as jnp
import numpy as np

ArrayLike: TypeAlias = jax.typing.ArrayLike | Sequence[Any]


def static_int(name: str, value: Any, minimum: int) -> int:
    """``value`` as a Python int, for an argument that decides a shape or a table."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{name} must be a Python int (got a traced value): take it from a shape, or name it "
            "in jit's static_argnames"
        )
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an int (got {value!r})")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum} (got {value})")
    return int(value)


def axis_size(size: Any) -> Any:
    """The argument ``size``: an int, or a symbolic size of ``jax.export``."""
    return size if jax.export.is_symbolic_dim(size) else static_int("size", size, 0)


def integers(xp: ModuleType, name: str, value: ArrayLike, *, bools: bool = False) -> Any:
    """``value`` as an array of the namespace ``xp`` that holds integers, or bools if allowed."""
    array = xp.asarray(value)
    if array.dtype.kind in ("iub" if bools else "iu"):
        return array
    if array.size == 0:  # an empty list has no dtype of its own
        return array.astype(xp.int32)
    kinds = "integers or bools" if bools else "integers"
    raise TypeError(f"{name} must hold {kinds} (got {array.dtype}): convert it with astype")


def sequences(xp: ModuleType, name: str, value: ArrayLike, *, bools: bool = False) -> Any:
    """Like :func:`integers`, for an array whose last axis is a sequence."""
    array = integers(xp, name, value, bools=bools)
    if array.ndim == 0:
        raise ValueError(f"{name} must have shape [..., T], one entry per token (got a scalar)")
    return array


def cells(xp: ModuleType, name: str, value: ArrayLike, like: str, shape: tuple[int, ...]) -> Any:
    """``value`` as integers or bools, one for each cell of the array called ``like``."""
    array = integers(xp, name, value, bools=True)
    same_shape(name, array, like, shape)
    return array


def same_shape(name: str, array: Any, like: str, shape: tuple[int, ...]) -> None:
    """Check that ``array`` has the ``shape`` of the array called ``like``."""
    if array.shape != shape:
        raise ValueError(
            f"{name} must have the shape of {like}, {shape} (got {array.shape}): take both from "
            "the same field"
        )


def spreads_over(sizes: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """Whether ``sizes`` are the leading axes of ``shape``, of which any may be 1."""
    pairs = zip(sizes, shape, strict=False)
    return len(sizes) <= len(shape) and all(size in (1, full) for size, full in pairs)


def check_scalar(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Check that ``value`` is one number and, unless it is traced, lies in ``[low, high]``."""
    if not isinstance(value, numbers.Real) and getattr(value, "shape", None) != ():
        raise TypeError(f"{name} must be one number (got {value!r})")
    if not isinstance(value, jax.core.Tracer) and not low <= np.asarray(value).item() <= high:
        bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {bounds} (got {value})")


def token_id(name: str, value: Any, ids: jax.Array) -> jax.Array:
    """``value``, which may be traced, as one id in the dtype of ``ids``."""
    check_scalar(name, value, -math.inf)
    if not isinstance(value, jax.core.Tracer):
        limits = np.iinfo(ids.dtype)
        if static_int(name, value, limits.min) > limits.max:
            raise OverflowError(
                f"{name} does not fit {ids.dtype} ids (got {value}): widen the ids with astype"
            )
    return jnp.asarray(value, ids.dtype)
