"""Reads the files that users write or paste."""
