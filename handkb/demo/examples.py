"""The demo's example pictures: synthetic hands, rendered when it starts."""

from pathlib import Path

import numpy as np
import PIL.Image

from handkb.hand.camera import Camera
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.train.rendering.synthetic import Scene, photograph, stage, turned

SIZE = 560
EXAMPLES = (
    ("spread", (10, -5, 10), 0.15, (70, 92, 120)),
    ("victory", (-12, 0, -15), 0.75, (205, 212, 216)),
    ("pinch", (5, 0, -65), 0.35, (78, 110, 104)),
    ("relaxed", (-20, 10, 150), 0.55, (196, 205, 222)),
)
"""A gesture; roll, tilt and turn in degrees; a skin tone; a background."""


def write_examples(folder: Path) -> list[Path]:
    model, paths = OpenRig(), []
    for name, angles_deg, tone, colour in EXAMPLES:
        rotation = turned(*np.radians(angles_deg))
        hand = stage(model, gesture(name), np.zeros(10), rotation, np.array([0, 0, 0.7]))
        scene = Scene(hand, Camera(3 * SIZE, 3 * SIZE, SIZE / 2, SIZE / 2), SIZE)
        image = photograph(scene, np.random.default_rng(0), np.full((SIZE, SIZE, 3), colour, np.uint8), tone)
        paths.append(folder / f"{name}.jpg")
        PIL.Image.fromarray(image).save(paths[-1], quality=92)
    return paths
