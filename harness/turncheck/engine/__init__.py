"""The two sides of a change: chooses their scenarios, runs them and records what happens."""
