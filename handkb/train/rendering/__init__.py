"""Rendered hands with exact 3D truth."""
