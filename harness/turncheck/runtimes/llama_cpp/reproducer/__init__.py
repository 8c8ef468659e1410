"""llama-server's part of a reproducer. `driver.py` is copied into it."""
