"""Writes a folder that shows a bug to someone who does not have turncheck. `script.py` is copied into it."""
