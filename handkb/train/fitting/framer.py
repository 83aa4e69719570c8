"""Training the framer: from a rough crop of an altered photo to the landmark network's keypoints and the side."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from handkb.core.task import Tensors
from handkb.imaging.crop import Crop, Image
from handkb.networks.detector import Framer
from handkb.runtime.architecture import FRAMER_SIZE, FRAMER_ZOOM
from handkb.runtime.downloads import LANDMARK
from handkb.runtime.graphs import ImageNetwork
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, replace_green_screen
from handkb.train.fitting.cover_examples import read_crop
from handkb.train.fitting.descent import descend
from handkb.train.fitting.examples import Example, LabelledPhotos
from handkb.train.fitting.finding_examples import MISREAD, PALM_JITTER

KEPT_PX, KEPT_ZOOM = 160, 1.35
"""Each hand is held in memory as an upright crop with this margin."""
BATCH, RATE, SIDE_WEIGHT, SCENES = 48, 1e-3, 0.4, 1000
POINT_WEIGHTS = torch.tensor([3.0, 1, 1, 1, 0.3, *[2, 1, 0.3, 0.3] * 4])
"""The wrist and the knuckles decide a crop's turn, and the first joints its width."""
PAINTED, GLOVED, SECOND_HAND, CUT, GREY, TINTED = 0.12, 0.15, 0.15, 0.25, 0.06, 0.08
"""How often each change is made to a photo."""


class FramerExamples:
    """Right hands with the full landmark network's keypoints. A reading that contradicts its label is left out."""

    def __init__(self, photos: LabelledPhotos) -> None:
        self._photos, self._network = photos, ImageNetwork(LANDMARK, 1)

    def __call__(self, number: int, random: np.random.Generator) -> Iterator[Example]:
        image, (hand, *_) = self._photos(random)
        seen_px, _ = read_crop(self._network, image, crop := Crop.around(hand.keypoints_px, hand.side == "left"))
        if np.linalg.norm(seen_px - hand.keypoints_px, axis=-1).mean() < MISREAD * crop.size_px:
            kept = crop.moved(zoom=KEPT_ZOOM)
            yield {"pixels": kept.cut(image, KEPT_PX), "points_px": (kept.from_photo(seen_px) + 1) * KEPT_PX / 2 - 0.5}


def train_framer(framer: Framer, hands: Tensors, backgrounds: Backgrounds, steps: int, pace: float) -> None:
    random = np.random.default_rng(0)
    scenes = [backgrounds(random, KEPT_PX) for _ in range(min(SCENES, steps))]

    def any_hand() -> tuple[Image, np.ndarray]:
        number = random.integers(len(hands["pixels"]))
        return hands["pixels"][number].numpy(), hands["points_px"][number].numpy()

    def altered(pixels: Image, points_px: np.ndarray) -> tuple[Image, np.ndarray]:
        share = alterations.hand_share(pixels, points_px) if (chance := random.random()) < PAINTED + GLOVED else None
        if random.random() < 0.8:
            pixels = replace_green_screen(pixels, random, lambda *_: scenes[random.integers(len(scenes))])
        if chance < PAINTED:
            pixels = alterations.painted(pixels, points_px, share, random)
        elif share is not None:
            pixels = alterations.gloved(pixels, share, random)
        if random.random() < SECOND_HAND:
            pixels, *_ = alterations.with_second_hand(pixels, points_px, *any_hand(), random)
        if random.random() < CUT:
            pixels, points_px, _ = alterations.cut_off(pixels, points_px, random)
        pixels = alterations.relit(pixels, random)
        return alterations.grey(pixels) if random.random() < GREY else pixels, points_px

    def as_a_palms_crop() -> tuple[np.ndarray, np.ndarray, bool]:
        (turn, zoom, x, y), (pixels, points_px) = random.normal(0, PALM_JITTER), altered(*any_hand())
        crop = Crop.around(points_px, random.random() < 0.5).moved(turn, FRAMER_ZOOM * np.exp(zoom), (x, y))
        crop = replace(crop, tinted=random.random() < TINTED)
        return crop.cut(pixels, FRAMER_SIZE), crop.from_photo(points_px), not crop.mirrored

    def loss() -> Tensor:
        columns = zip(*(as_a_palms_crop() for _ in range(BATCH)), strict=True)
        pixels, truth, right = (torch.from_numpy(np.stack(column)).float() for column in columns)
        keypoints, odds = framer(pixels.permute(0, 3, 1, 2) / 255)
        misses = (keypoints - truth).norm(dim=-1) @ POINT_WEIGHTS / POINT_WEIGHTS.sum()
        return misses.mean() + SIDE_WEIGHT * binary_cross_entropy_with_logits(odds, right)

    descend("Training the framer", framer, loss, steps, RATE * pace, 0.0)
