"""What a log alone shows: findings, likely causes, and a scenario of the same shape."""
