"""Preparing a fold's features and labels for a model."""
