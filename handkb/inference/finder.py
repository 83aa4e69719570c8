"""Finding hands: from a photo to an upright crop and a side for each.

The palm detector proposes crops. The lite landmark network straightens each, and the full one reads it. A plain hand
costs those three passes; every further look is taken only where there is a doubt.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop, Image
from handkb.inference.palms import PalmDetector
from handkb.inference.sighting import Sighting, log_odds, probability
from handkb.network import probes
from handkb.network.mediapipe import PALM_SIZE, LandmarkNetwork

QUICK_SIZE = 128
"""The detector first sees the photo this wide, which takes under half the time of its own size."""
MIN_PALM_SCORE, SURE_PALM = 0.2, 0.5
"""A proposal that is not sure is dropped if it lies on a hand that has been found."""
PALM_WEIGHT = 0.8
MIN_GLANCE = 0.02
MIN_PRESENCE = 0.5
FIRST_EVIDENCE, LATER_EVIDENCE = 3.0, 4.5
"""What a proposal needs, in log odds. Later views need more, since each is another chance to be wrong."""
SURE_SIDE = 5.0
"""The two networks' log odds of a side, added. Below this the hand is read both ways."""
CONVINCING = 0.8
"""A reading of a known hand that is at least this good ends the search for a better one."""
REFRAMED_QUALITY = 0.8
"""A better framed reading replaces the first unless its quality falls below this share."""
SECOND_VIEWS = ((np.pi, 1.7), (-np.pi / 2, 1.0), (0.0, 2.4), (np.pi / 4, 1.25))
"""Turns and widths of a photo that showed no hand at first. The wide ones give a tight crop a margin."""
MIN_TILED_PX = 600
LARGE_HAND = 0.35
"""If every hand's crop is at least this share of the photo, the quick look was enough."""
SMALL_HAND = 0.15
"""If every hand's crop is below this share of the photo, smaller ones may have been missed."""


class HandFinder:
    """Its networks run in ONNX Runtime, or in torch on a `device` that is named."""

    def __init__(self, device: str | None = None) -> None:
        self._palms = PalmDetector(device)
        self.landmarks, self._lite = LandmarkNetwork(device), LandmarkNetwork(device, lite=True)

    def look(self, image: Image, crop: Crop, lite: bool = False) -> Sighting:
        reading = (self._lite if lite else self.landmarks)(crop.cut(image))
        odds = np.array([log_odds(reading.presence), log_odds(reading.right)])
        if not lite:
            odds += probes.whole_hand(probes.shipped(), reading.features)
        presence, right = probability(odds * [1, -1 if crop.mirrored else 1]).tolist()
        return Sighting(crop.to_photo(reading.keypoints), presence, right, crop, reading.features, None, reading)

    def find_all(self, image: Image, side: Side | None = None) -> list[Sighting]:
        """Every hand of a photo, best first."""
        whole = Crop.whole(image)
        found = self._search(image, whole, side, [], FIRST_EVIDENCE, QUICK_SIZE)
        if not found or any(s.view.size_px < LARGE_HAND * whole.size_px for s in found):
            found = self._search(image, whole, side, found, FIRST_EVIDENCE)
        for turn, zoom in SECOND_VIEWS:
            found = found or self._search(image, whole.moved(turn, zoom), side, [], LATER_EVIDENCE)
        if whole.size_px >= MIN_TILED_PX and all(s.view.size_px < SMALL_HAND * whole.size_px for s in found):
            for tile in tiles(image):
                found = self._search(image, tile, side, found, LATER_EVIDENCE)
        return sorted(found, key=lambda sighting: -sighting.presence)

    def find_more(self, image: Image, known: list[Sighting], side: Side | None = None) -> list[Sighting]:
        """One look for hands beside those that are being followed."""
        needed = LATER_EVIDENCE if known else FIRST_EVIDENCE
        return self._search(image, Crop.whole(image), side, known, needed, sure=np.inf)[len(known) :]

    def find_at(self, image: Image, crop: Crop) -> Sighting:
        """A hand of either side, whose upright crop is known."""
        return self._settle(image, self.look(image, crop, lite=True), None)

    def follow(self, image: Image, last: Sighting, side: Side) -> Sighting:
        """A hand of a known side, read where it was in the frame before."""
        return self._settle(image, last, side)

    def find_one(self, image: Image, region: Crop, side: Side | None = None) -> Sighting:
        """The best reading of the one hand that `region` is known to hold. There is always one."""
        if side == "left":
            region = region.flipped()
        candidates = []
        for zoom, size in ((1.0, QUICK_SIZE), (1.8, PALM_SIZE)):  # A tight crop lacks the margin that palms need.
            for crop, _ in self._palms(image, region.moved(zoom=zoom), 0.2, size)[:2]:
                glance = self.look(image, crop.flipped() if region.mirrored else crop, lite=True)
                sighting = self._settle(image, glance, side)
                if np.abs(region.from_photo(sighting.keypoints_px.mean(0))).max() < 1:
                    candidates.append(sighting)
                    if sighting.quality(side) >= CONVINCING:
                        return sighting
        turn = -np.pi / 2 if region.mirrored else np.pi / 2
        sweep = [self.look(image, region.moved(turn * n, zoom)) for zoom in (0.7, 1.2) for n in range(4)]
        sweep.sort(key=lambda sighting: -sighting.quality(side))
        candidates += [self._settle(image, sighting, side) for sighting in sweep[:2]]
        return max(candidates, key=lambda sighting: sighting.quality(side))

    def _search(
        self,
        image: Image,
        view: Crop,
        side: Side | None,
        known: list[Sighting],
        needed: float,
        size: int = PALM_SIZE,
        sure: float = SURE_PALM,
    ) -> list[Sighting]:
        """`known`, and the other hands that the detector sees through `view`. Only a `sure` one may lie on another."""
        found = list(known)
        for crop, score in self._palms(image, view, MIN_PALM_SCORE, size):
            if score < sure and any(sighting.covers(crop.centre_px) for sighting in found):
                continue
            if (glance := self.look(image, crop, lite=True)).presence < MIN_GLANCE:
                continue
            sighting = self._settle(image, glance, side)
            presences = [log_odds(look.presence) for look in (glance, sighting, sighting.rival) if look is not None]
            evidence = PALM_WEIGHT * log_odds(score) + np.mean(presences)
            if evidence >= needed and sighting.presence >= MIN_PRESENCE and not any(map(sighting.is_same_hand, found)):
                found.append(sighting)
        return found

    def _settle(self, image: Image, first: Sighting, side: Side | None) -> Sighting:
        """A reading through the crop that `first` implies. It can be read as its own side, or as `side`."""
        sighting = self.look(image, first.crop(side))
        if not sighting.is_framed():
            again = self.look(image, sighting.crop(side))
            sighting = again if again.quality(side) >= REFRAMED_QUALITY * sighting.quality(side) else sighting
        lean = (log_odds(first.right) + log_odds(sighting.right)) * (-1 if sighting.view.mirrored else 1)
        if side is None and (lean < SURE_SIDE or sighting.read_as(sighting.side()) is None):
            return replace(sighting, rival=self.look(image, sighting.view.flipped()))
        return sighting


def tiles(image: Image) -> Iterator[Crop]:
    """Squares a third as wide as the photo, which overlap by a third of themselves or more."""
    extent = np.array(image.shape[1::-1])
    size = extent.max() / 3
    counts = np.ceil((extent - size).clip(0) / (size * 2 / 3) - 1e-9).astype(int) + 1
    xs, ys = (np.linspace(min(size, e) / 2, e - min(size, e) / 2, n) for e, n in zip(extent, counts, strict=True))
    return (Crop((float(x), float(y)), float(size)) for y in ys for x in xs)
