"""Fits, the trainer, prediction sets and populations."""
