"""Turn mapping samples into padded arrays on a JAX device."""

__version__ = "0.1.0"
