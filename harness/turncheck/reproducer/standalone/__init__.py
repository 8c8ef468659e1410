"""Plays the requests of a reproducer on a llama-server, and judges what comes back.

This package is copied into every reproducer. It needs Python 3.9 or later, and only the standard library.
"""
