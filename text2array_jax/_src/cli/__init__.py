"""The text2array-jax command."""
