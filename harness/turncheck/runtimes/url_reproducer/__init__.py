"""Reproducers for a server that already runs. `driver.py` is copied into each."""
