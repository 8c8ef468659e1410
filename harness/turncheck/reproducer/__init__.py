"""Writes a folder that shows a bug to someone who does not have turncheck. `standalone/` is copied into it."""
