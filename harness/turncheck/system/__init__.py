"""This machine: its processes, containers, files and terminal."""
