"""NumPy building blocks."""
