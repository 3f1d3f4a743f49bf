"""Least squares, penalised regression and logistic regression."""
