"""Errors, files, progress, threads and devices."""
