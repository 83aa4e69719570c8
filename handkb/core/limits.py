"""How large an input may be. Each is checked from a header or a file's size, before memory is spent on it."""

from handkb.core.errors import InputError

MAX_PHOTO_PIXELS, MAX_FRAME_PIXELS = 500_000_000, 140_000_000
MAX_SIDE_PX = 65_500
"""JPEG's, which the overlay is written in."""
MAX_FRAMES = 2_000_000
MAX_PHOTO_BYTES, MAX_LABEL_BYTES = 4_000_000_000, 2_000_000_000
MAX_RECORD_BYTES = 16_000_000
"""One photo's labels, a camera, a manifest, or a run's settings."""


def check_bytes(name: object, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{name}: {size / 1e6:,.0f} MB is over the limit of {most / 1e6:,.0f} MB")


def check_pixels(name: object, width: int, height: int, most: int) -> None:
    if width * height > most or max(width, height) > MAX_SIDE_PX:
        limit = f"{most / 1e6:.0f} megapixels and {MAX_SIDE_PX:,} a side"
        raise InputError(f"{name}: {width} x {height} pixels is over the limit of {limit}")
