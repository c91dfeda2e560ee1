"""Pure functions from lengths and a seed to indices."""
