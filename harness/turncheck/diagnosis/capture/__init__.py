"""A real client's requests, turned into a scenario."""
