"""The names that text2array has in its module ``batches``."""

from text2array_jax import Batch

__all__ = ["Batch"]
