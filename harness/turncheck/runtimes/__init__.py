"""The kinds of server. This package is the only place that knows one from another."""
