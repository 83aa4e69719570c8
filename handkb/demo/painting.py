"""Hide a finger. The page draws strokes over a close-up of one hand, and sends their points in the photo's pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import PIL.Image
import PIL.ImageDraw

from handkb.demo.pictures import Parts, html, meshed
from handkb.demo.tables import tip_table, verdicts
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import DIGITS
from handkb.estimate.hand import Hand
from handkb.imaging.photo import Photo
from handkb.imaging.strokes import stroke

Strokes = Sequence[Sequence[tuple[float, float]]]
PAINT = (122, 79, 208)
ZOOM, BRUSH = 1.35, 0.16
"""The widths of the close-up and of a stroke, over that of the hand."""
GROWN = 1.2
"""A fingertip's radius that grows by less is not marked."""
CLOSE_UP_PX = 640


def paint(estimator: HandEstimator, photo: Photo, hands: Sequence[Hand], number: int, strokes: Strokes) -> Parts:
    """`hands` are the Photo tab's. The chosen one is read again in its place, so that paint cannot make it vanish."""
    before = after = hands[number := min(number, len(hands) - 1)]
    low, high = before.keypoints_px.min(0) - 1, before.keypoints_px.max(0) + 1
    size_px = float((high - low).max())
    covered = _painted(photo, strokes, brush_px := max(round(BRUSH * size_px), 1))
    if strokes:
        (after,) = estimator.predict(covered, box=[*low, *high], side=before.side)
    side_px = round(ZOOM * size_px)
    spare_px = np.subtract(photo.pixels.shape[1::-1], side_px)  # The close-up stays within the photo, if it fits.
    corner_px = ((low + high - side_px) / 2).clip(np.minimum(spare_px, 0), np.maximum(spare_px, 0))
    left, top = corner_px.round().astype(int).tolist()

    def close_up(picture: PIL.Image.Image) -> PIL.Image.Image:
        square = picture.convert("RGBA").crop((left, top, left + side_px, top + side_px))
        backed = PIL.Image.alpha_composite(PIL.Image.new("RGBA", square.size, "#2b303a"), square)
        return backed.convert("RGB").resize((CLOSE_UP_PX, CLOSE_UP_PX))

    growths = after.joint_radius_mm[4::4] / before.joint_radius_mm[4::4]
    marked = int(growths.argmax()) if growths.max() >= GROWN else None
    box, ring, news = (left, top, side_px), None, "No fingertip's error bar grew much." if strokes else ""
    if marked is not None:
        ring = [*after.keypoints_px[4 + 4 * marked].tolist(), f"{growths[marked]:.1f}×"]
        news = f"The {DIGITS[marked]}'s error bar grew {growths[marked]:.1f} times."
    clean = close_up(PIL.Image.fromarray(photo.pixels))
    return {
        "message": f"<p><b>{news}</b></p>" * bool(news) + verdicts([after]),
        "sheet": html("results.sheet", picture=clean, box=box, colour=PAINT, brush_px=brush_px),
        "painted": html("results.painted", picture=close_up(meshed(covered.pixels, [after])), box=box, ring=ring),
        "fingers": html("results.fingers", hands=hands, number=number),
        "legend": html("results.legend", calibrated=after.calibrated),
        "growth": tip_table(before, after, marked),
    }


def _painted(photo: Photo, strokes: Strokes, brush_px: int) -> Photo:
    picture = PIL.Image.fromarray(photo.pixels)
    draw, far_px = PIL.ImageDraw.Draw(mask := PIL.Image.new("1", picture.size)), max(picture.size)
    for points in strokes:
        stroke(draw, np.reshape(points, (-1, 2)).clip(-far_px, 2 * far_px), brush_px, 1)
    picture.paste(PAINT, mask=mask)
    return replace(photo, pixels=np.array(picture))
