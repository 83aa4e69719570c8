"""What the finding head learns from: the landmark network's readings of altered hands, and of what is no hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from handkb.detect.detector import HandDetector
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop, Image, silhouette
from handkb.imaging.photo import brightened, read_photo
from handkb.runtime.downloads import LANDMARK
from handkb.runtime.graphs import ImageNetwork
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, random_background
from handkb.train.data.labels import LabelledHand
from handkb.train.data.views import random_occlusion
from handkb.train.fitting.boxed import BARE_CLASS, ReadBoxes
from handkb.train.fitting.cover_examples import LOST, dressed, read_crop
from handkb.train.fitting.examples import Example, LabelledPhotos, shrunk

RELIT, SECOND_HAND, OCCLUDED, CUT, GREY = 0.6, 0.14, 0.33, 0.17, 0.12
"""How often each change is made to a photo."""
FEET, BOXED, ERASED, THINGS, NOTHING = 0.1, 0.25, 0.06, 0.9, 0.05
"""Pictures of each other kind, for each photo of a labelled hand."""
PALM_JITTER = (0.3, 0.15, 0.12, 0.12)
"""How far the palm network's crop is from the hand's own: in radians, in log width, and in x and y."""
LEAST_PALM, MIN_BOX_OVERLAP = -3.0, 0.4
STRAY_PALM = 1.5
"""Above these log odds, a palm in a picture that should have none may be real: some portraits show fingers."""
MISREAD = 0.12
"""A hand whose keypoints miss by this share of the crop on average does not teach what a hand looks like."""
_NO_HAND = [0, np.nan, np.nan, np.nan]


class FindingExamples:
    """An example's truth answers each of the head's questions: 0, 1, or NaN where it is not known."""

    def __init__(
        self,
        detector: HandDetector,
        photos: LabelledPhotos,
        scenery: Backgrounds,
        boxed: Sequence[Sequence[ReadBoxes]],
        no_hands: Sequence[Path],
        feet: Path | None,
    ) -> None:
        self._full, self._detector = ImageNetwork(LANDMARK, 1), detector
        self._photos, self._scenery, self._boxed = photos, scenery, [read for each in boxed for read in each]
        self._feet = [feet / name for name in Album(feet).names()] if feet else []
        self._things = [(album, album.names()) for album in map(Album, no_hands)]

    def __call__(self, number: int, random: Generator) -> Iterator[Example]:
        image, hands = self._photos(random)
        yield from self._of_hand(image := dressed(image, hands[0].keypoints_px, self._scenery, random), hands, random)
        if random.random() < ERASED:  # That leaves the arms and the scene.
            mask = np.any([silhouette(hand.keypoints_px, image.shape, 0.3) for hand in hands], 0)[..., None]
            yield from self._of_no_hand(
                np.where(mask, cv2.resize(self._scenery(random, 128), mask.shape[1::-1]), image), random
            )
        if self._feet and random.random() < FEET:
            image = shrunk(read_photo(self._feet[random.integers(len(self._feet))]).pixels)[0]
            image = alterations.on_new_floor(image, self._scenery, random) if random.random() < 0.6 else image
            yield from self._of_no_hand(image, random)
        if self._boxed and random.random() < BOXED:
            yield from self._of_boxes(self._boxed[random.integers(len(self._boxed))], random)
        if random.random() < THINGS:
            album, names = self._things[random.integers(len(self._things))]
            yield from self._of_no_hand(shrunk(album.read(names[random.integers(len(names))]).pixels)[0], random)
        if random.random() < NOTHING:  # A tracker looks at a plain wall after a hand has left.
            image = cv2.blur(random_background(random, 128), (int(random.choice([1, 30, 500])),) * 2)
            yield _example(read_crop(self._full, image, _any_crop(image, random.random() < 0.3, random))[1], _NO_HAND)

    def _of_hand(self, image: Image, hands: Sequence[LabelledHand], random: Generator) -> Iterator[Example]:
        """The first hand in an altered copy, read both ways round."""
        points_px, occluded, crowded = hands[0].keypoints_px, 0.0, np.nan if hands[1:] else 0.0
        if random.random() < SECOND_HAND:
            other, (its, *_) = self._photos(random)
            image, _, cover = alterations.with_second_hand(image, points_px, other, its.keypoints_px, random)
            x, y = np.clip(points_px.round().astype(int), 0, np.array(cover.shape[::-1]) - 1).T
            occluded, crowded = np.nan, 1.0 if cover[y, x].sum() >= 2 else np.nan
        if random.random() < CUT:
            (image, points_px, _), occluded = alterations.cut_off(image, points_px, random), 1.0
        elif random.random() < OCCLUDED:
            occlusion = random_occlusion(random, int(random.integers(2**31)))
            image, points_px, lost = occlusion.apply(image, points_px, "")
            occluded = np.nan if occlusion.kind == "erase" and not lost.any() else 1.0
        image, tinted = _coloured(image, 0.2, random)
        region = replace(Crop.around(points_px, random.random() < 0.5), tinted=tinted)
        turn, zoom, x, y = random.normal(0, PALM_JITTER)
        upright = self._detector.straightened(image, region.moved(turn, np.exp(zoom), (x, y)))[0]
        for crop in (upright, upright.flipped()):
            seen_px, example = read_crop(self._full, image, crop)
            if (miss := np.linalg.norm(seen_px - points_px, axis=-1).mean() / region.size_px) < LOST:
                right = crop.mirrored == (hands[0].side == "left")
                yield _example(example, [1 if miss < MISREAD else np.nan, right, occluded, crowded])

    def _of_boxes(self, read: ReadBoxes, random: Generator) -> Iterator[Example]:
        """A reading that fills the box of a known hand is a hand, of either side. One far from all boxes is none."""
        image, tinted = _coloured(shrunk(read_photo(read.photo.path).pixels)[0], 0.3, random)
        known = np.isfinite(read.keypoints[:, 0, 0]) | np.equal(read.photo.classes, BARE_CLASS)
        hands = read.photo._replace(boxes=read.photo.boxes[known])
        for crop in self._proposals(image, replace(Crop.whole(image), tinted=tinted), 3, np.inf, random):
            seen_px, example = read_crop(self._full, image, crop)
            if hands.overlap(seen_px, image.shape) > MIN_BOX_OVERLAP:
                yield _example(example, [1, np.nan, np.nan, np.nan])
            elif not read.photo.overlap(
                crop.to_photo(np.array([[-0.7, -0.7], [0.7, 0.7], [0.7, -0.7], [-0.7, 0.7]])), image.shape
            ):
                yield _example(example, _NO_HAND)

    def _of_no_hand(self, image: Image, random: Generator) -> Iterator[Example]:
        image, tinted = _coloured(image, 0.3, random)
        for crop in self._proposals(image, _any_crop(image, tinted, random), 2, STRAY_PALM, random):
            yield _example(read_crop(self._full, image, crop)[1], _NO_HAND)

    def _proposals(self, image: Image, view: Crop, count: int, below: float, random: Generator) -> list[Crop]:
        palms = self._detector.palms(image, replace(view, tinted=False), 128, LEAST_PALM)[:count]
        crops = (replace(palm.crop, tinted=view.tinted) for palm in palms if palm.odds < below)
        return [replace(self._detector.straightened(image, crop)[0], mirrored=random.random() < 0.5) for crop in crops]


def _any_crop(image: Image, tinted: bool, random: Generator) -> Crop:
    crop = Crop.whole(image).moved(random.uniform(-np.pi, np.pi), random.uniform(0.8, 1.8))
    return replace(crop, mirrored=random.random() < 0.5, tinted=tinted)


def _coloured(image: Image, tinted_share: float, random: Generator) -> tuple[Image, bool]:
    """The picture as the detector would get it, and whether to read it tinted."""
    image = brightened(alterations.relit(image, random) if random.random() < RELIT else image)
    return alterations.grey(image) if random.random() < GREY else image, random.random() < tinted_share


def _example(samples: Example, truth: list[float]) -> Example:
    return samples | {"truth": np.array(truth, np.float32)}
