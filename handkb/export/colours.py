"""The one colour scale for uncertainty, and its legend. It is fixed, so that any two results can be compared."""

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
from jaxtyping import Float

STOPS_MM = (0, 10, 20, 30, 40)
_COLOURS = np.array([(38, 70, 160), (80, 160, 215), (250, 240, 175), (245, 135, 65), (180, 15, 40)])


def radius_colours(radius_mm: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n 3"]:
    """RGB from 0 to 255: blue is sure, red is not."""
    return np.stack([np.interp(radius_mm, STOPS_MM, channel) for channel in _COLOURS.T], -1)


def legend(width: int, calibrated: bool) -> PIL.Image.Image:
    unit = max(width, 720) // 72
    picture = PIL.Image.new("RGB", (72 * unit, 18 * unit), "white")
    bar = radius_colours(np.linspace(STOPS_MM[0], STOPS_MM[-1], 60 * unit)).astype(np.uint8)
    picture.paste(PIL.Image.fromarray(np.tile(bar, (4 * unit, 1, 1))), (5 * unit, 7 * unit))
    draw, font = PIL.ImageDraw.Draw(picture), PIL.ImageFont.load_default(4.6 * unit)
    title = "90 % error radius, mm" if calibrated else "uncalibrated error radius, mm"
    draw.text((35 * unit, 3.5 * unit), title, "black", font, anchor="mm")
    for stop in STOPS_MM:
        text = f"{stop}+" if stop == STOPS_MM[-1] else str(stop)
        draw.text(((5 + 60 * stop / STOPS_MM[-1]) * unit, 14.5 * unit), text, "black", font, anchor="mm")
    return picture.resize((width, width // 4), PIL.Image.Resampling.LANCZOS)
