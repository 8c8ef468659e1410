"""Searches generated conversations for findings, and shrinks what it finds."""
