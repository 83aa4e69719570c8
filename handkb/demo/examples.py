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
VIEW_TURNS_DEG = {"front": -10, "side": -70}


def write_examples(folder: Path) -> list[Path]:
    """One picture of each gesture, named after it."""
    return [_write(folder / f"{example[0]}.jpg", *example) for example in EXAMPLES]


def write_example_views(folder: Path) -> list[Path]:
    """One pose from two sides."""
    return [
        _write(folder / f"{name}.jpg", "pinch", (0, 0, turn_deg), 0.35, (78, 110, 104))
        for name, turn_deg in VIEW_TURNS_DEG.items()
    ]


def _write(path: Path, name: str, angles_deg: tuple[int, ...], tone: float, colour: tuple[int, ...]) -> Path:
    hand = stage(OpenRig(), gesture(name), np.zeros(10), turned(*np.radians(angles_deg)), np.array([0, 0, 0.7]))
    scene = Scene(hand, Camera(3 * SIZE, 3 * SIZE, SIZE / 2, SIZE / 2), SIZE)
    image = photograph(scene, np.random.default_rng(0), np.full((SIZE, SIZE, 3), colour, np.uint8), tone)
    PIL.Image.fromarray(image).save(path, quality=92)
    return path
