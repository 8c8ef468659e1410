"""Generates conversations, searches them for findings, and shrinks what it finds."""
