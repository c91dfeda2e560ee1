"""Files and synthetic corpora as samples."""
