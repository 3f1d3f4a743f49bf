"""Formulas written as text: their syntax, their operators, and the names that they may read."""
