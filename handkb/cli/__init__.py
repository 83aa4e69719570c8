"""The handkb command."""
