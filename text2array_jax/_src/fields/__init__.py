"""The kinds of field that a Schema declares, one to a file."""
