"""Plugins on the core."""
