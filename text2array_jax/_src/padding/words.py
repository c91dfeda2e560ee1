"""Which word each cell of a padded field belongs to, in NumPy on the host and else in JAX."""

from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from text2array_jax._src.kernels.modes import any_mode
from text2array_jax._src.kernels.segments import starts_at_in


def namespace(*arrays: Any) -> ModuleType:
    """NumPy if all ``arrays`` are its own, else ``jax.numpy``."""
    return np if all(isinstance(array, np.ndarray) for array in arrays) else jnp


@any_mode("sizes")
def flat_starts(sizes: Any, width: int, side: str) -> Any:
    """Where words of these ``sizes`` start, when they lie end to end in rows of ``width``."""
    starts = sizes.cumsum(axis=-1, dtype=np.int32) - sizes
    if side == "left":
        starts += width - sizes.sum(axis=-1, keepdims=True, dtype=np.int32)
    return starts


@any_mode("array")
def subword_numbers(array: Any, starts: Any, real: Any, ordinary: Any) -> Any:
    """For each cell of ``array``, how many words have started; 0 for one that is in no word.

    Those are the cells that are not ``real``, and those that are neither ``ordinary`` nor a start.
    """
    started = starts_at_in(namespace(starts), starts, array.shape[-1])
    return started.cumsum(axis=-1, dtype=np.int32) * (real & (ordinary | (started > 0)))


@any_mode("numbers")
def spread(per_word: Any, numbers: Any) -> Any:
    """The entry of ``per_word`` for each cell, given its word's number; 0 where that is 0."""
    xp = namespace(per_word, numbers)
    return xp.take_along_axis(xp.pad(per_word, ((0, 0), (1, 0))), numbers, axis=-1)
