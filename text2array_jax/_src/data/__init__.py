"""The Dataset, its storage and its transforms."""
