"""Augmented 224² views of examples. A view depends on its example and its draw alone."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float

from handkb.core.task import Batch
from handkb.hand.conventions import joint_map
from handkb.hand.skeleton import KEYPOINT_PARENTS
from handkb.imaging.crop import CROP_SIZE, Crop, Image
from handkb.runtime.architecture import Framing
from handkb.train.data.backgrounds import Backgrounds, replace_green_screen
from handkb.train.data.examples import Examples
from handkb.train.data.occlusion import Kind, Occlusion
from handkb.train.data.outlines import POINTS, moved_with, outline_of

UPRIGHT_TURN_RAD = 0.14
UPRIGHT_ZOOM = 0.08
UPRIGHT_SHIFT = 0.05
"""Standard deviations of the jitter that stands in for the hand detector's errors."""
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
"""The detector frames a hidden hand less well."""
KEYPOINT_JITTER = 0.015
"""As a share of the crop. The detector's keypoints are off by about this, which swings a foreshortened hand's crop."""
MISFRAMED_SHARE, MISFRAMED_JITTER = 0.08, 2.5
"""Now and then the detector's crop is far off."""


@dataclass(frozen=True)
class View:
    pixels: Image
    keypoints: Float[np.ndarray, "21 2"]
    """In crop coordinates; NaN where missing."""
    left: bool
    """The pixels show a left hand."""
    depths: Float[np.ndarray, "21"] | None = None
    joints: Float[np.ndarray, "21 3"] | None = None
    """A 3D label, in the units of `keypoints`; NaN if this example has none."""
    source: int | None = None
    """Which of the examples' `sources` made the label."""
    outline: Float[np.ndarray, "points 4"] | None = None
    """See `outline_of`, but in crop coordinates."""
    forearm: Float[np.ndarray, "3"] | None = None


class Views:
    """`upright`: a jittered right-hand crop with changed light and erased patches. `whole`: H.2.5's scale and flip.

    The share `occluded` of upright views is first spoiled by an `Occlusion`. Their labels stay the clean photo's.
    """

    def __init__(
        self,
        examples: Examples,
        framing: Framing,
        zoom: float = 1.0,
        occluded: float = 0.0,
        backgrounds: Backgrounds | None = None,
    ) -> None:
        os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
        import albumentations

        self.examples, self.framing, self.zoom, self.occluded = examples, framing, zoom, occluded
        self.backgrounds = backgrounds
        upright = framing == "upright"
        self._transform = _appearance(albumentations, not occluded) if upright else _scale_and_flip(albumentations)

    def __len__(self) -> int:
        return len(self.examples)

    def view(self, index: int, draw: int) -> View:
        random = np.random.default_rng([draw, index])
        self._transform.set_random_seed(int(random.integers(2**31)))
        examples, joints_px = self.examples, self.examples.joints_px
        solid = joints_px is not None and np.isfinite(joints_px[index]).all()
        points_px = joints_px[index, :, :2] if joints_px is not None and solid else examples.keypoints_px[index]
        image = examples.image(index)
        if self.framing == "whole":
            view, crop = self._whole(image, points_px, bool(examples.left[index]))
        else:
            view, crop = self._upright(index, image, points_px, random, draw)
        if joints_px is not None:
            view = replace(view, joints=np.column_stack([view.keypoints, joints_px[index, :, 2] / (crop.size_px / 2)]))
        if examples.masks is not None:
            outline, seen_px = np.full((POINTS, 4), np.nan), filled(examples.keypoints_px[index])
            if (mask := examples.mask(index, image)) is not None:
                outline = moved_with(outline_of(mask, seen_px, random), seen_px, filled(points_px))
            view = replace(view, outline=np.hstack([crop.from_photo(outline[:, :2]), outline[:, 2:] @ crop.axes]))
        if examples.forearms is not None:
            view = replace(view, forearm=examples.forearms[index])
        return replace(view, source=int(examples.album[index])) if examples.sources else view

    def batch(self, indices: Sequence[int], draw: int) -> Batch:
        return as_batch([self.view(index, draw) for index in indices])

    def _upright(
        self, index: int, image: Image, points_px: np.ndarray, random: np.random.Generator, draw: int
    ) -> tuple[View, Crop]:
        """The view, and where it lies in the photo."""
        left, cut_px = bool(self.examples.left[index]), np.zeros(2)
        jitter = np.array([UPRIGHT_TURN_RAD, UPRIGHT_ZOOM, UPRIGHT_SHIFT, UPRIGHT_SHIFT])
        kind = None
        if self.occluded and random.random() < self.occluded:
            occlusion = random_occlusion(random, draw)
            kind = occlusion.kind
            image, moved_px, _ = occlusion.apply(image, filled(points_px), f"training view {index}")
            cut_px = filled(points_px)[0] - moved_px[0]
            points_px, jitter = np.where(np.isnan(points_px), np.nan, moved_px), OCCLUDED_JITTER * jitter
        turn, zoom, x, y = random.normal(0, jitter)
        found_px = filled(points_px)
        if self.examples.sources and (convention := self.examples.sources[self.examples.album[index]].convention):
            # The detector frames a hand by MediaPipe's keypoints, with errors that a true label lacks.
            found_px = joint_map(convention, "mediapipe") @ found_px
            found_px += random.normal(0, KEYPOINT_JITTER * Crop.around(found_px).size_px, (21, 2))
            if random.random() < MISFRAMED_SHARE:
                turn, zoom, x, y = MISFRAMED_JITTER * np.array([turn, zoom, x, y])
        crop = Crop.around(found_px, mirrored=left).moved(turn, self.zoom * np.exp(zoom), (x, y))
        pixels = crop.cut(image)
        if random.random() < NEW_BACKGROUND:
            pixels = replace_green_screen(pixels, random, self.backgrounds or Backgrounds())
        depths = None if self.examples.depths_px is None else self.examples.depths_px[index] / (crop.size_px / 2)
        if kind != "dark":  # A change of brightness would leave nothing of it.
            pixels = self._transform(image=pixels)["image"]
        return View(pixels, crop.from_photo(points_px), False, depths), replace(
            crop, centre_px=tuple(crop.centre_px + cut_px)
        )

    def _whole(self, image: Image, points_px: np.ndarray, left: bool) -> tuple[View, Crop]:
        crop = Crop.whole(image)
        points = (crop.from_photo(points_px) + 1) * (CROP_SIZE / 2) - 0.5
        # Two markers ride along with the keypoints. If they change places, the picture was flipped.
        markers = [[0.0, 0.0], [1.0, 0.0]]
        result = self._transform(image=crop.cut(image), keypoints=np.vstack([np.nan_to_num(points), markers]))
        moved = np.asarray(result["keypoints"])
        flipped = bool(moved[-1, 0] < moved[-2, 0])
        keypoints = np.where(np.isnan(points), np.nan, (moved[:21] + 0.5) / (CROP_SIZE / 2) - 1)
        shown = Crop((0.0, 0.0), crop.size_px / abs(moved[-1, 0] - moved[-2, 0]), mirrored=flipped)
        first, was = ((marker + 0.5) / (CROP_SIZE / 2) - 1 for marker in (moved[-2], np.zeros(2)))
        shown = replace(shown, centre_px=tuple(crop.to_photo(was) - shown.to_photo(first)))
        return View(result["image"], keypoints, left != flipped), shown


def random_occlusion(random: np.random.Generator, seed: int) -> Occlusion:
    kind = list(OCCLUSION_ODDS)[random.choice(len(OCCLUSION_ODDS), p=list(OCCLUSION_ODDS.values()))]
    return Occlusion(kind, int(random.integers(1, 4)), seed=seed)


def as_batch(views: Sequence[View]) -> Batch:
    labels = {"left": torch.tensor([view.left for view in views])}
    if views[0].source is not None:
        labels["source"] = torch.tensor([view.source for view in views])
    for name in ("keypoints", "depths", "joints", "outline", "forearm"):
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
