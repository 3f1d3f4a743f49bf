"""Backtests, selection, costs and the holdout."""
