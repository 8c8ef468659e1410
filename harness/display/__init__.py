"""Makes text safe to show, and shows progress."""
