"""Batches, iterators and the DataLoader."""
