"""HTTP: sends requests, and reads responses whatever their shape."""
