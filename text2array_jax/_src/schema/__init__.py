"""The Schema: what concerns several fields at once."""
