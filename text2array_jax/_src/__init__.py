"""The implementation. Nothing under this package is public."""
