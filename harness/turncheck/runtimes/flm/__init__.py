"""FastFlowLM's `flm serve`."""
