"""Rendered hands before a camera, and sheets of captioned panels."""

from collections.abc import Mapping

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from handkb import Camera, HandMesh
from handkb.hand.rig import MEAN_SHAPE, OpenRig
from handkb.imaging.crop import Image
from handkb.train.rendering.synthetic import Scene, photograph, stage, turned

SIZE_PX, PANEL_PX, CAPTION_PX = 560, 400, 44
LENS, CENTRE_M = Camera(3 * SIZE_PX, 3 * SIZE_PX, SIZE_PX / 2, SIZE_PX / 2), np.array([0, 0, 0.7])
RIG = OpenRig()


def staged(pose: np.ndarray, turn_deg: float = 0) -> HandMesh:
    """A right hand before `LENS`. It shows its palm at 0°, and the side of its thumb at 90°."""
    return stage(RIG, pose, MEAN_SHAPE, turned(0, 0, np.radians(turn_deg)), CENTRE_M)


def photo_of(hand: HandMesh, background: tuple[int, int, int] = (205, 212, 216)) -> Image:
    plain = np.full((SIZE_PX, SIZE_PX, 3), background, np.uint8)
    return photograph(Scene(hand, LENS, SIZE_PX), np.random.default_rng(0), plain, 0.35)


def sheet(panels: Mapping[str, PIL.Image.Image]) -> PIL.Image.Image:
    """Square pictures in a row, each over its caption."""
    picture = PIL.Image.new("RGB", (len(panels) * PANEL_PX, PANEL_PX + CAPTION_PX), "white")
    draw, font = PIL.ImageDraw.Draw(picture), PIL.ImageFont.load_default(26)
    for number, (caption, panel) in enumerate(panels.items()):
        picture.paste(panel.resize((PANEL_PX, PANEL_PX), PIL.Image.Resampling.LANCZOS), (number * PANEL_PX, 0))
        draw.text(((number + 0.5) * PANEL_PX, PANEL_PX + CAPTION_PX / 2), caption, "black", font, anchor="mm")
    return picture
