"""The manual's pictures. `tools/draw_pictures.py` writes them."""
