"""The names that text2array has in its module ``vocab``."""

from text2array_jax import StringStore, Vocab

__all__ = ["StringStore", "Vocab"]
