"""This machine: its processes, its container engine, and what it can do."""
