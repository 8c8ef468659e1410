"""Run folders: what is stored, and what is concluded from it."""
