"""A point-in-time factor model of risk, and what is measured with it."""
