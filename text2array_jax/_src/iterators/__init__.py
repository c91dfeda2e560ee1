"""The three iterators of text2array."""
