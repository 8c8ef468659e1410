"""Tiny generated models, which take the same cache paths as real ones."""
