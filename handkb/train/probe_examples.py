"""What the probes learn from: the landmark network's readings of photos that were altered on purpose."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from scipy.special import logit

from handkb.detect.palms import PalmDetector
from handkb.imaging.crop import Crop, Image, silhouette
from handkb.imaging.exposure import brightened
from handkb.runtime import probes
from handkb.runtime.mediapipe import LandmarkNetwork, Landmarks
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, random_background, replace_green_screen
from handkb.train.data.foreign_labels import BoxedPhoto
from handkb.train.data.labels import LabelledHand
from handkb.train.data.views import random_occlusion

NEW_BACKGROUND, RELIT, GLOVED, SECOND_HAND, OCCLUDED, CUT, GREY, TINTED = 0.8, 0.6, 0.2, 0.14, 0.33, 0.17, 0.12, 0.12
"""How often each change is made to a photo."""
PALM_JITTER = (0.3, 0.15, 0.12, 0.12)
"""How far the palm detector's crop is from the hand's own: in radians, in log width, and in x and y."""
MIN_PALM_SCORE, MIN_BOX_OVERLAP, SURE_SIDE = 0.1, 0.3, 5.0
MISREAD, LOST = 0.12, 0.3
"""Mean misses of the keypoints, over the crop's width. A misread hand does not teach what a hand looks like."""
MAX_PX = 448
_UNKNOWN = np.full(21, np.nan)
_NO_HAND = [0, np.nan, np.nan, np.nan]


class ProbeExample(NamedTuple):
    whole: Float[np.ndarray, " channels"]
    along: Float[np.ndarray, "5 8 channels"]
    """Both are as `probes.inputs` gives them."""
    truth: Float[np.ndarray, "4"]
    """For each of `probes.QUESTIONS`."""
    hidden: Float[np.ndarray, "21"]
    """Both are 0, 1, or NaN where it is not known."""


class Collector:
    """`other_hand` draws a labelled green-screen photo, to paste across another."""

    def __init__(
        self,
        seed: int,
        backgrounds: Backgrounds,
        other_hand: Callable[[np.random.Generator], tuple[Image, LabelledHand]],
    ) -> None:
        self._full, self._lite, self._palms = LandmarkNetwork(), LandmarkNetwork(lite=True), PalmDetector()
        self.random, self._backgrounds, self._other_hand = np.random.default_rng(seed), backgrounds, other_hand

    def of_hand(self, image: Image, label: LabelledHand) -> Iterator[ProbeExample]:
        """An altered copy, read both ways round. The label must have all its keypoints."""
        random, (image, scale) = self.random, _shrunk(image)
        points_px, hidden, occluded, crowded = scale * label.keypoints_px, np.zeros(21), 0.0, 0.0
        share = alterations.hand_share(image, points_px)
        image, wears_glove = self._backed(image), share is not None and self._chance(GLOVED)
        if share is not None and wears_glove:
            image = alterations.gloved(image, share, random)
        elif self._chance(SECOND_HAND):
            other, other_label = self._other_hand(random)
            pasted, _, cover = alterations.with_second_hand(image, points_px, other, other_label.keypoints_px, random)
            if share is not None and self._chance(0.4):  # It lies behind.
                image = cv2.blendLinear(image, pasted, share, 1 - share)
            else:
                image, hidden = pasted, _at(cover, points_px).round()
            occluded, crowded = np.nan, 1.0 if _at(cover, points_px).sum() >= 2 else np.nan
        if self._chance(CUT):
            image, points_px, lost = alterations.cut_off(image, points_px, random)
            hidden, occluded = np.maximum(hidden, lost), 1.0
        elif self._chance(OCCLUDED):
            occlusion = random_occlusion(random, int(random.integers(2**31)))
            image, points_px, lost = occlusion.apply(image, points_px, "probe")
            hidden = np.maximum(hidden, lost)
            occluded = np.nan if occlusion.kind == "erase" and not lost.any() else 1.0
        image, tinted = self._coloured(image, 0.7 if wears_glove else TINTED)
        region = replace(Crop.around(points_px, self._chance(0.5)), tinted=tinted)
        turn, zoom, x, y = random.normal(0, PALM_JITTER)
        view = self._straightened(image, region.moved(turn, np.exp(zoom), (x, y)))
        for crop in (view, view.flipped()):
            reading = self._full(crop.cut(image))
            miss = np.linalg.norm(crop.to_photo(reading.keypoints) - points_px, axis=-1).mean() / region.size_px
            if miss < LOST:
                right, is_hand = crop.mirrored == (label.side == "left"), 1 if miss < MISREAD else np.nan
                yield _example(reading, [is_hand, right, occluded, crowded], hidden if right else _UNKNOWN)

    def of_bare_hand(self, image: Image, photo: BoxedPhoto, copies: int) -> Iterator[ProbeExample]:
        """Where both of the landmark network's readings are sure of a boxed hand, they are its label."""
        image = _shrunk(image)[0]
        for view in self._proposals(image, Crop.whole(image))[:1]:
            plain, mirrored = (self._full(crop.cut(image)) for crop in (view, view.flipped()))
            odds, points_px = logit(plain.right) - logit(mirrored.right), view.to_photo(plain.keypoints)
            if abs(odds) > SURE_SIDE and photo.overlap(points_px, image.shape) > MIN_BOX_OVERLAP:
                for _ in range(copies):
                    yield from self.of_hand(image, LabelledHand("right" if odds > 0 else "left", points_px))

    def of_glove(self, image: Image, photo: BoxedPhoto) -> Iterator[ProbeExample]:
        """The readings that fill one of the photo's boxes. Their side is not known."""
        image, tinted = self._coloured(_shrunk(image)[0], 0.75)
        for view in self._proposals(image, self._any_view(image, tinted))[:2]:
            for crop in (view, view.flipped()):
                reading = self._full(crop.cut(image))
                if photo.overlap(crop.to_photo(reading.keypoints), image.shape) > MIN_BOX_OVERLAP:
                    yield _example(reading, [1, np.nan, np.nan, 0 if len(photo.boxes) == 1 else np.nan], _UNKNOWN)

    def of_foot(self, image: Image) -> Iterator[ProbeExample]:
        image = _shrunk(image)[0]
        if self._chance(0.6):
            image = alterations.on_new_floor(image, self._backgrounds, self.random)
        if self._chance(0.3):
            image = cv2.GaussianBlur(image, (0, 0), self.random.uniform(0.5, 2.5))
        yield from self.of_no_hand(image, [])

    def of_no_hand(self, image: Image, hands: list[LabelledHand]) -> Iterator[ProbeExample]:
        """Whatever the palm detector proposes. Any `hands` are painted over first, which leaves arms and scene."""
        image, scale = _shrunk(image)
        image = self._backed(image).copy()
        for hand in hands:
            mask = silhouette(scale * hand.keypoints_px, image.shape, 0.3) > 0
            image[mask] = cv2.resize(self._backgrounds(self.random, 128), mask.shape[::-1])[mask]
        image, tinted = self._coloured(image, 0.35)
        for view in self._proposals(image, self._any_view(image, tinted))[:2]:
            yield _example(self._full((view.flipped() if self._chance(0.5) else view).cut(image)), _NO_HAND, _UNKNOWN)

    def of_nothing(self, image: Image) -> ProbeExample:
        """Any part of a picture without a hand, or of a plain one. A tracker looks there after a hand has left."""
        if self._chance(0.3):
            image = cv2.blur(random_background(self.random, 128), (int(self.random.choice([1, 30, 500])),) * 2)
        turn, zoom, x, y = self.random.uniform([-np.pi, 0.1, -0.8, -0.8], [np.pi, 1, 0.8, 0.8])
        view = replace(Crop.whole(image).moved(turn, zoom, (x, y)), tinted=self._chance(0.3))
        return _example(self._full(view.cut(image)), _NO_HAND, _UNKNOWN)

    def _proposals(self, image: Image, view: Crop) -> list[Crop]:
        return [self._straightened(image, crop) for crop, _ in self._palms(image, view, MIN_PALM_SCORE, 128)[:2]]

    def _straightened(self, image: Image, crop: Crop) -> Crop:
        return replace(Crop.around(crop.to_photo(self._lite(crop.cut(image)).keypoints)), tinted=crop.tinted)

    def _any_view(self, image: Image, tinted: bool) -> Crop:
        view = Crop.whole(image).moved(self.random.uniform(-np.pi, np.pi), self.random.uniform(0.8, 1.8))
        return replace(view, mirrored=self._chance(0.5), tinted=tinted)

    def _coloured(self, image: Image, tinted_share: float) -> tuple[Image, bool]:
        """The picture as the detector would get it, and whether to read it tinted."""
        image = alterations.relit(image, self.random) if self._chance(RELIT) else image
        image = brightened(image)
        return (alterations.grey(image), True) if self._chance(GREY) else (image, self._chance(tinted_share))

    def _backed(self, image: Image) -> Image:
        """A green screen would give the hand away."""
        if image.shape[0] == image.shape[1] and self._chance(NEW_BACKGROUND):
            return replace_green_screen(image, self.random, self._backgrounds)
        return image

    def _chance(self, share: float) -> bool:
        return bool(self.random.random() < share)


def _shrunk(image: Image) -> tuple[Image, float]:
    scale = min(MAX_PX / max(image.shape), 1)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


def _at(values: np.ndarray, points_px: np.ndarray) -> np.ndarray:
    x, y = np.clip(points_px.round().astype(int), 0, np.array(values.shape[::-1]) - 1).T
    return np.asarray(values[y, x])


def _example(reading: Landmarks, truth: list[float], hidden: np.ndarray) -> ProbeExample:
    whole, along = (part.astype(np.float16) for part in probes.inputs(reading))
    return ProbeExample(whole, along, np.array(truth, np.float32), hidden.astype(np.float32))
