"""Expected return less risk less costs, within limits."""
