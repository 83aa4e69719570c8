"""Thick lines with round ends. The centre of the top-left pixel is (0, 0)."""

from collections.abc import Iterable

import numpy as np
import PIL.Image
import PIL.ImageDraw
from jaxtyping import Float

from handkb.imaging.pixels import Image

Line = Float[np.ndarray, "points 2"]
_OVERSAMPLING = 4


def stroke(draw: PIL.ImageDraw.ImageDraw, points_px: Line, width_px: int, fill: int) -> None:
    """Draws a line through the points, with hard edges. One point gives a disc."""
    points, radius = [(x, y) for x, y in points_px.round().tolist()], (width_px - 1) / 2
    draw.line(points, fill, width_px)
    for x, y in points:
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill)


def with_lines(image: Image, lines: Iterable[Line], colour: tuple[int, int, int], width_px: float) -> Image:
    """Returns a copy of the picture with antialiased lines on it. A line of one point is a disc of that width."""
    picture = PIL.Image.fromarray(image)
    draw = PIL.ImageDraw.Draw(mask := PIL.Image.new("L", [_OVERSAMPLING * side for side in picture.size]))
    for line in lines:
        stroke(draw, (line + 0.5) * _OVERSAMPLING - 0.5, round(width_px * _OVERSAMPLING), 255)
    picture.paste(colour, mask=mask.reduce(_OVERSAMPLING))
    return np.array(picture)
