"""Finding hands: from a photo to an upright crop and a side for each.

The palm detector proposes crops. The landmark network checks each one, and its keypoints straighten the crop.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop, Image
from handkb.inference.palms import PalmDetector
from handkb.network.mediapipe import LandmarkNetwork

MIN_PALM_SCORE = 0.5
MIN_PRESENCE = 0.5
CONVINCING = 0.8
"""A reading of a known hand that is at least this good ends the search for a better one."""


@dataclass(frozen=True)
class Sighting:
    """The landmark network's reading of one crop, in the photo's terms."""

    keypoints_px: Float[np.ndarray, "21 2"]
    presence: float
    right: float

    def side(self, known: Side | None = None) -> Side:
        return known or ("right" if self.right >= 0.5 else "left")

    def crop(self, known: Side | None = None) -> Crop:
        """Upright, and showing a right hand."""
        return Crop.around(self.keypoints_px, mirrored=self.side(known) == "left")

    def quality(self, known: Side | None) -> float:
        """A reading that takes the hand for the other side has usually confused palm and back."""
        agreement = 1.0 if known is None else self.right if known == "right" else 1 - self.right
        return self.presence * (0.2 + 0.8 * agreement)

    def is_same_hand(self, other: "Sighting") -> bool:
        apart = np.linalg.norm(self.keypoints_px - other.keypoints_px, axis=-1).mean()
        return bool(apart < 0.15 * max(self.crop().size_px, other.crop().size_px))


class HandFinder:
    def __init__(self) -> None:
        self._palms = PalmDetector()
        self._landmarks = LandmarkNetwork()

    def look(self, image: Image, crop: Crop) -> Sighting:
        reading = self._landmarks(crop.cut(image))
        right = 1 - reading.right if crop.mirrored else reading.right
        return Sighting(crop.to_photo(reading.keypoints), reading.presence, right)

    def find_all(self, image: Image, side: Side | None = None) -> list[Sighting]:
        """Every hand of a photo, best first."""
        found: list[Sighting] = []
        for crop, _ in self._palms(image, Crop.whole(image), MIN_PALM_SCORE):
            sighting = self._settle(image, self.look(image, crop), side)
            if sighting.presence >= MIN_PRESENCE and not any(map(sighting.is_same_hand, found)):
                found.append(sighting)
        return sorted(found, key=lambda sighting: -sighting.presence)

    def find_one(self, image: Image, region: Crop, side: Side | None = None) -> Sighting:
        """The best reading of the one hand that `region` is known to hold. There is always one."""
        if side == "left":
            region = region.flipped()
        candidates = []
        for zoom in (1.0, 1.8):  # The detector expects a margin, which a tight crop lacks.
            for crop, _ in self._palms(image, region.moved(zoom=zoom), min_score=0.2)[:2]:
                sighting = self._settle(image, self.look(image, crop.flipped() if region.mirrored else crop), side)
                if np.abs(region.from_photo(sighting.keypoints_px.mean(0))).max() < 1:
                    candidates.append(sighting)
                    if sighting.quality(side) >= CONVINCING:
                        return sighting
        turn = -np.pi / 2 if region.mirrored else np.pi / 2
        sweep = [self.look(image, region.moved(turn * n, zoom)) for zoom in (0.7, 1.2) for n in range(4)]
        sweep.sort(key=lambda sighting: -sighting.quality(side))
        candidates += [self._settle(image, sighting, side) for sighting in sweep[:2]]
        return max(candidates, key=lambda sighting: sighting.quality(side))

    def _settle(self, image: Image, first: Sighting, side: Side | None) -> Sighting:
        """Look again, through the crop that the first reading implies."""
        second = self.look(image, first.crop(side))
        return second if second.quality(side) >= 0.8 * first.quality(side) else first
