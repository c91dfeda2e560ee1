"""Declared fields, fitted and encoded."""
