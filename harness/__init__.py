"""turncheck: replay conversations on a local LLM server, and judge its prompt cache."""

__version__ = "0.1.0"
