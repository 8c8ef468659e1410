"""Moved."""

from turncheck.runtimes.templates import Survey

__all__ = ["Survey"]
