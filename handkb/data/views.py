"""Augmented 224² views of examples. A view depends on its example and its draw alone."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float

from handkb.core.task import Batch
from handkb.data.backgrounds import replace_green_screen
from handkb.data.examples import Examples
from handkb.data.occlusion import Kind, Occlusion
from handkb.hand.skeleton import KEYPOINT_PARENTS
from handkb.imaging.crop import CROP_SIZE, Crop, Image
from handkb.network.architecture import Framing

UPRIGHT_TURN_RAD = 0.14
UPRIGHT_ZOOM = 0.08
UPRIGHT_SHIFT = 0.05
"""Standard deviations of the jitter that stands in for the hand finder's errors."""
NEW_BACKGROUND = 0.6
"""How often a green screen is replaced."""
OCCLUSION_ODDS: dict[Kind, float] = {
    "erase": 0.3,
    "finger": 0.3,
    "texture": 0.18,
    "truncate": 0.1,
    "blur": 0.06,
    "dark": 0.06,
}
OCCLUDED_JITTER = 1.4
"""The finder frames a hidden hand less well."""


@dataclass(frozen=True)
class View:
    pixels: Image
    keypoints: Float[np.ndarray, "21 2"]
    """In crop coordinates; NaN where missing."""
    left: bool
    """The pixels show a left hand."""
    depths: Float[np.ndarray, "21"] | None = None


class Views:
    """`upright`: a jittered right-hand crop with changed light and erased patches. `whole`: H.2.5's scale and flip.

    The share `occluded` of upright views is first spoiled by an `Occlusion`. Their labels stay the clean photo's.
    """

    def __init__(self, examples: Examples, framing: Framing, zoom: float = 1.0, occluded: float = 0.0) -> None:
        os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
        import albumentations

        self.examples, self.framing, self.zoom, self.occluded = examples, framing, zoom, occluded
        upright = framing == "upright"
        self._transform = _appearance(albumentations, not occluded) if upright else _scale_and_flip(albumentations)

    def __len__(self) -> int:
        return len(self.examples)

    def view(self, index: int, draw: int) -> View:
        random = np.random.default_rng([draw, index])
        self._transform.set_random_seed(int(random.integers(2**31)))
        image, points_px = self.examples.image(index), self.examples.keypoints_px[index]
        left = bool(self.examples.left[index])
        if self.framing == "whole":
            return self._whole(image, points_px, left)
        jitter = np.array([UPRIGHT_TURN_RAD, UPRIGHT_ZOOM, UPRIGHT_SHIFT, UPRIGHT_SHIFT])
        kind = None
        if self.occluded and random.random() < self.occluded:
            occlusion = random_occlusion(random, draw)
            kind = occlusion.kind
            image, moved_px, _ = occlusion.apply(image, filled(points_px), f"training view {index}")
            points_px, jitter = np.where(np.isnan(points_px), np.nan, moved_px), OCCLUDED_JITTER * jitter
        turn, zoom, x, y = random.normal(0, jitter)
        crop = Crop.around(filled(points_px), mirrored=left).moved(turn, self.zoom * np.exp(zoom), (x, y))
        pixels = crop.cut(image)
        if random.random() < NEW_BACKGROUND:
            pixels = replace_green_screen(pixels, random)
        depths = None if self.examples.depths_px is None else self.examples.depths_px[index] / (crop.size_px / 2)
        if kind != "dark":  # A change of brightness would leave nothing of it.
            pixels = self._transform(image=pixels)["image"]
        return View(pixels, crop.from_photo(points_px), False, depths)

    def batch(self, indices: Sequence[int], draw: int) -> Batch:
        return as_batch([self.view(index, draw) for index in indices])

    def _whole(self, image: Image, points_px: np.ndarray, left: bool) -> View:
        crop = Crop.whole(image)
        points = (crop.from_photo(points_px) + 1) * (CROP_SIZE / 2) - 0.5
        # Two markers ride along with the keypoints. If they change places, the picture was flipped.
        markers = [[0.0, 0.0], [1.0, 0.0]]
        result = self._transform(image=crop.cut(image), keypoints=np.vstack([np.nan_to_num(points), markers]))
        moved = np.asarray(result["keypoints"])
        flipped = bool(moved[-1, 0] < moved[-2, 0])
        keypoints = np.where(np.isnan(points), np.nan, (moved[:21] + 0.5) / (CROP_SIZE / 2) - 1)
        return View(result["image"], keypoints, left != flipped)


def random_occlusion(random: np.random.Generator, seed: int) -> Occlusion:
    kind = list(OCCLUSION_ODDS)[random.choice(len(OCCLUSION_ODDS), p=list(OCCLUSION_ODDS.values()))]
    return Occlusion(kind, int(random.integers(1, 4)), seed=seed)


def as_batch(views: Sequence[View]) -> Batch:
    labels = {"left": torch.tensor([view.left for view in views])}
    for name in ("keypoints", "depths"):
        if getattr(views[0], name) is not None:
            labels[name] = torch.from_numpy(np.stack([getattr(view, name) for view in views])).float()
    return Batch({"crops": torch.from_numpy(np.stack([view.pixels for view in views]))}, labels)


def filled(points_px: np.ndarray) -> np.ndarray:
    """Enough to place a crop: a missing point stands in at its parent, and a missing wrist behind the knuckles."""
    points = points_px.astype(float)
    if np.isnan(points[0]).any():
        centre, bases = np.nanmean(points, 0), points[[1, 5, 9, 13, 17]]
        points[0] = centre if np.isnan(bases).all() else centre + 3 * (np.nanmean(bases, 0) - centre)
    for index in np.flatnonzero(np.isnan(points).any(-1)):
        points[index] = points[KEYPOINT_PARENTS[index]]
    return points


def _appearance(a: Any, patches: bool = True) -> Any:
    return a.Compose(
        [
            a.RandomBrightnessContrast(0.15, 0.25, p=0.6),
            a.RandomGamma((65, 160), p=0.4),
            a.HueSaturationValue(8, 30, 0, p=0.5),
            a.ToGray(p=0.04),
            a.GaussianBlur(sigma_limit=(0.5, 2.0), p=0.15),
            a.CoarseDropout((1, 2), (0.15, 0.4), (0.15, 0.4), fill="random_uniform", p=0.2 * patches),
        ]
    )


def _scale_and_flip(a: Any) -> Any:
    return a.Compose(
        [a.Affine(scale=(0.8, 1.2), keep_ratio=True, border_mode=cv2.BORDER_REPLICATE, p=1), a.HorizontalFlip(p=0.5)],
        keypoint_params=a.KeypointParams("xy", remove_invisible=False),
    )
