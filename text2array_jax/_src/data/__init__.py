"""The Dataset, its table, axes and columns."""
