"""Datasets made of other Datasets, one file for each operation."""
