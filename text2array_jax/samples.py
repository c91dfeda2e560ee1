"""The names that text2array has in its module ``samples``."""

from text2array_jax import FieldName, FieldValue, Sample

__all__ = ["FieldName", "FieldValue", "Sample"]
