"""From a source and patches to a cached build."""
