"""Files and synthetic corpora as samples."""

import text2array_jax._src.readers.legacy  # noqa: F401  (lets old pickles load)
