"""Draw docs/picture.jpg from the demo's synthetic hands, as the default checkpoint reads them."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from handkb import Hand, HandEstimator
from handkb.demo.examples import write_examples
from handkb.export.overlay import overlay
from handkb.hand.camera import Camera
from handkb.imaging.photo import read_photo
from handkb.train.data.occlusion import Occlusion
from handkb.train.rendering.synthetic import turned

PANEL_PX, CAPTION_PX = 400, 44


def from_the_side(hand: Hand, size_px: int) -> PIL.Image.Image:
    centre_m, lens = hand.joints_m.mean(0), Camera(3 * size_px, 3 * size_px, size_px / 2, size_px / 2)
    joints_m, vertices_m = ((p - centre_m) @ turned(0, 0, -1.2) + [0, 0, 0.7] for p in (hand.joints_m, hand.vertices_m))
    moved = replace(hand, joints_m=joints_m, vertices_m=vertices_m, keypoints_px=lens.project(joints_m), camera=lens)
    return overlay(np.full((size_px, size_px, 3), (51, 56, 64), np.uint8), [moved])


def main() -> None:
    estimator = HandEstimator()
    with tempfile.TemporaryDirectory() as folder:
        spread, victory, *_ = (read_photo(path).pixels for path in write_examples(Path(folder)))
    (hand,) = estimator.predict(victory)
    covered = Occlusion.parse("index-3").apply(spread, estimator.predict(spread)[0].keypoints_px, "readme").pixels
    panels = {
        "One photo": PIL.Image.fromarray(victory),
        "Its mesh and error bars": overlay(victory, [hand]),
        "From the side": from_the_side(hand, len(victory)),
        "Partly covered, it is less sure": overlay(covered, estimator.predict(covered)),
    }
    picture = PIL.Image.new("RGB", (len(panels) * PANEL_PX, PANEL_PX + CAPTION_PX), "white")
    draw, font = PIL.ImageDraw.Draw(picture), PIL.ImageFont.load_default(26)
    for number, (caption, panel) in enumerate(panels.items()):
        picture.paste(panel.resize((PANEL_PX, PANEL_PX), PIL.Image.Resampling.LANCZOS), (number * PANEL_PX, 0))
        draw.text(((number + 0.5) * PANEL_PX, PANEL_PX + CAPTION_PX / 2), caption, "black", font, anchor="mm")
    picture.save(Path(__file__).parents[1] / "docs/picture.jpg", quality=88)


if __name__ == "__main__":
    main()
