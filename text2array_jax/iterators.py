"""The names that text2array has in its module ``iterators``."""

from text2array_jax import BatchIterator, BucketIterator, ShuffleIterator

__all__ = ["BatchIterator", "BucketIterator", "ShuffleIterator"]
