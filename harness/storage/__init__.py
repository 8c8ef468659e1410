"""turncheck's cache on disk, and the data that it ships."""
