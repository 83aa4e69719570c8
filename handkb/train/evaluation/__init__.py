"""Scoring and calibrating against 3D truth."""
