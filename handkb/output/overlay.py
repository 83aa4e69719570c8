"""The photo with each hand's mesh over it, coloured by uncertainty."""

from collections.abc import Sequence
from functools import lru_cache

import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from handkb.imaging.crop import Image
from handkb.imaging.raster import Light, draw_mesh, shade, vertex_normals
from handkb.inference.result import Hand
from handkb.output.colours import legend, radius_colours

OPACITY = 0.85
MIN_CAPTIONED_PX = 200
_legend = lru_cache(4)(legend)


def overlay(image: Image, hands: Sequence[Hand], numbers: Sequence[int] = ()) -> PIL.Image.Image:
    """The same size as the photo, so `keypoints_px` holds in it too. `numbers` stand beside the hands."""
    for hand in sorted(hands, key=lambda hand: -hand.joints_m[:, 2].mean()):
        colours = shade(radius_colours(hand.vertex_radius_mm), vertex_normals(hand.vertices_m, hand.faces), Light())
        points_px = hand.camera.project(hand.vertices_m)
        image = draw_mesh(image, points_px, hand.vertices_m[:, 2], hand.faces, colours, OPACITY)
    picture = PIL.Image.fromarray(image)
    if hands and min(picture.size) >= MIN_CAPTIONED_PX:
        _caption(picture, hands, numbers or range(1, len(hands) + 1))
    return picture


def _caption(picture: PIL.Image.Image, hands: Sequence[Hand], numbers: Sequence[int]) -> None:
    short = min(picture.size)
    key, margin = _legend(max(110, round(0.32 * short))), short // 60
    picture.paste(key, (margin, picture.height - key.height - margin))
    size = max(11, short // 34)
    draw, font = PIL.ImageDraw.Draw(picture), PIL.ImageFont.load_default(size)
    for number, hand in zip(numbers, hands, strict=True):
        x, y = hand.keypoints_px[0].clip([2 * size, size], [picture.width - 2 * size, picture.height - size])
        text = f"{number} {hand.side}" if max(numbers) > 1 else hand.side
        draw.text((x, y), text, "white", font, anchor="mm", stroke_width=max(1, size // 10), stroke_fill="black")
