"""Encoders, the iterative regressor, and the files that hold their weights."""
