"""What the probes learn from: the finder's own looks at photos that were mirrored and occluded on purpose."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from handkb.data.backgrounds import random_background, replace_green_screen
from handkb.data.labels import HandLabel
from handkb.data.views import random_occlusion
from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop, Image
from handkb.inference.finder import QUICK_SIZE, HandFinder
from handkb.inference.palms import PalmDetector
from handkb.inference.sighting import Sighting, log_odds
from handkb.network.probes import along_digits

OCCLUDED, NEW_BACKGROUND, MIN_SCORE = 0.65, 0.7, 0.15
_UNKNOWN = np.full(21, np.nan)


class ProbeExample(NamedTuple):
    features: Float[np.ndarray, "1152"]
    along: Float[np.ndarray, "5 8 channels"]
    own: Float[np.ndarray, "2"]
    """The landmark network's log odds of a hand, and of a right one in the crop."""
    truth: Float[np.ndarray, "2"]
    hidden: Float[np.ndarray, "21"]
    """Both are 0, 1, or NaN where it is not known."""


class Collector:
    def __init__(self, seed: int) -> None:
        self._finder, self._palms, self.random = HandFinder(), PalmDetector(), np.random.default_rng(seed)

    def of_hand(self, image: Image, side: Side, label: HandLabel | None) -> Iterator[ProbeExample]:
        """Both ways round. Without a label, the hand is taken to lie in the middle."""
        image, points_px, hidden = self._backed(image), None, _UNKNOWN
        if label is not None and np.isfinite(label.keypoints_px).all():
            points_px, hidden = label.keypoints_px, np.zeros(21)
            if self.random.random() < OCCLUDED:
                occlusion = random_occlusion(self.random, int(self.random.integers(2**31)))
                image, points_px, hidden = occlusion.apply(image, points_px, "probe")
        region = Crop.whole(image).moved(zoom=0.7) if points_px is None else Crop.around(points_px)
        near = [
            crop for crop in self._proposals(image) if np.abs(region.from_photo(np.array(crop.centre_px))).max() < 0.6
        ]
        if near or points_px is not None:
            view = self._finder.look(image, (near or [region])[0], lite=True).crop()
            for crop in (view, view.flipped()):
                sighting = self._finder.look(image, crop)
                if sighting.covers(region.centre_px):
                    right = crop.mirrored == (side == "left")
                    yield _example(sighting, [1, right], hidden if right else _UNKNOWN)

    def of_no_hand(self, image: Image, hands: list[HandLabel]) -> Iterator[ProbeExample]:
        """Any `hands` are painted over first, which leaves their arms and their scene."""
        image = self._backed(image).copy()
        for hand in hands:
            points = hand.keypoints_px[np.isfinite(hand.keypoints_px).all(-1)]
            mask, hull = np.zeros(image.shape[:2], np.uint8), cv2.convexHull(points.astype(np.int32))
            cv2.polylines(
                cv2.fillConvexPoly(mask, hull, 1), [hull], True, 1, int(0.4 * np.ptp(points, axis=0).max()) + 1
            )
            image[mask > 0] = cv2.resize(random_background(self.random, 128), mask.shape[::-1])[mask > 0]
        for crop in self._proposals(image, self.random.uniform(-np.pi, np.pi), self.random.uniform(0.7, 2))[:2]:
            view = self._finder.look(image, crop, lite=True).crop()
            yield _example(self._finder.look(image, view), [0, np.nan], _UNKNOWN)

    def of_nothing(self, image: Image) -> ProbeExample:
        """Any part of a picture without a hand, or of a plain one. A tracker looks there after a hand has left."""
        if self.random.random() < 0.3:
            image = cv2.blur(random_background(self.random, 128), (int(self.random.choice([1, 30, 500])),) * 2)
        turn, zoom, x, y = self.random.uniform([-np.pi, 0.1, -0.8, -0.8], [np.pi, 1, 0.8, 0.8])
        return _example(self._finder.look(image, Crop.whole(image).moved(turn, zoom, (x, y))), [0, np.nan], _UNKNOWN)

    def _proposals(self, image: Image, turn_rad: float = 0.0, zoom: float = 1.0) -> list[Crop]:
        return [crop for crop, _ in self._palms(image, Crop.whole(image).moved(turn_rad, zoom), MIN_SCORE, QUICK_SIZE)]

    def _backed(self, image: Image) -> Image:
        """A green screen would give the hand away."""
        if image.shape[0] == image.shape[1] and self.random.random() < NEW_BACKGROUND:
            return replace_green_screen(image, self.random)
        return image


def _example(sighting: Sighting, truth: list[float], hidden: np.ndarray) -> ProbeExample:
    assert sighting.reading is not None
    reading = sighting.reading
    along = along_digits(reading.maps, reading.keypoints).astype(np.float16)
    own = np.array([log_odds(reading.presence), log_odds(reading.right)])
    return ProbeExample(reading.features.astype(np.float16), along, own, np.array(truth, float), hidden.astype(float))
