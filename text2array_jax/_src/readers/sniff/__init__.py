"""All guessing about what a file holds."""
