"""Photos of hand shapes, each from several sides and with no truth: do the views of one shape agree?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
from jaxtyping import Float

from handkb.estimate.hand import Hand
from handkb.hand.skeleton import bone_length_m
from handkb.imaging.album import Album
from handkb.support.errors import InputError
from handkb.train.evaluation.metrics import aligned_errors_mm

LENGTH_M = 0.18
STRAIGHT_MIDDLE_FINGERS = ("01-04-004_3", "01-05-015_3", "01-05-020_3", "01-05-023_3")
"""The shapes of SignWriting's ISWA 2010 whose middle finger is straight, in the view from the back."""


@dataclass(frozen=True)
class SixViews:
    photos: list[Path]
    """Each is named `<shape>_<view>`."""

    @classmethod
    def read(cls, folder: Path) -> "SixViews":
        photos = [folder / name for name in Album(folder).names() if re.fullmatch(r".+_\d+", Path(name).stem)]
        if not (views := cls(photos)).pairs():
            raise InputError(f"{folder}: holds no two photos of one shape, named as in shape_1.jpg and shape_2.jpg")
        return views

    def pairs(self) -> list[tuple[int, int]]:
        shapes = [photo.stem.rpartition("_")[0] for photo in self.photos]
        return [(one, other) for one, other in permutations(range(len(shapes)), 2) if shapes[one] == shapes[other]]

    def distance_mm(self, joints_m: Float[np.ndarray, "photos 21 3"]) -> float:
        """The aligned joint distance over all pairs of views, with each hand 18 cm long. NaN leaves a photo out."""
        lengths_m = bone_length_m(joints_m)
        pairs = (joints_m * LENGTH_M / lengths_m[:, None, None])[np.array(self.pairs())]
        pairs = pairs[np.isfinite(pairs).all((1, 2, 3))]
        return float(aligned_errors_mm(pairs[:, 0], pairs[:, 1]).mean()) if len(pairs) else np.nan

    def straight_bend_deg(self, hands: Sequence[Hand]) -> float:
        """The three flexions of a straight middle finger, added without their signs. NaN if no such photo is there."""
        sums = [
            sum(abs(hand.angles_deg[f"middle_{joint}_flexion"].value) for joint in ("mcp", "pip", "dip"))
            for photo, hand in zip(self.photos, hands, strict=True)
            if photo.stem in STRAIGHT_MIDDLE_FINGERS
        ]
        return float(np.mean(sums)) if sums else np.nan
