"""Training the parts of a checkpoint's detector: its framer, its finding head and its cover head."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from handkb.core.task import Tensors
from handkb.imaging.crop import Crop
from handkb.networks.detector import QUESTIONS, CoverHead, Detector, FindingHead, Framer, Samples
from handkb.runtime.architecture import FRAMER_SIZE, FRAMER_ZOOM
from handkb.runtime.downloads import LANDMARK
from handkb.runtime.graphs import ImageNetwork
from handkb.support.errors import InputError
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, replace_green_screen
from handkb.train.fitting.cover_examples import CoverExamples, read_crop
from handkb.train.fitting.descent import descend
from handkb.train.fitting.examples import Example, LabelledPhotos, collected
from handkb.train.fitting.finding_examples import MISREAD, PALM_JITTER, FindingExamples

HELD_OUT, BATCH = 0.05, 128
KEPT_PX, KEPT_ZOOM = 192, 1.5
"""For the framer, each hand is held in memory as an upright crop with this margin."""
FRAMER_BATCH, SIDE_WEIGHT, SCENES = 48, 0.1, 3000
POINT_WEIGHTS = torch.tensor([3.0, 1, 1, 1, 0.3, *[2, 1, 0.3, 0.3] * 4])
"""The wrist and the knuckles decide a crop's turn, and the first joints its width."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorRecipe:
    """The detector. It is that of the starting checkpoint, or of `default`, but for the parts that are trained anew."""

    train: tuple[Literal["framer", "finding", "cover"], ...] = ()
    """framer: a hand's exact crop. finding: is it a hand, which side, occluded, overlapped. cover: hidden joints."""
    photos: int = 20_000
    """How many labelled photos are drawn for each part."""
    steps: int = 6000
    no_hands: tuple[Path, ...] = ()
    """For finding: folders or tar files of pictures without hands."""
    gloves: Path | None = None
    """For finding: a folder with images/ and YOLO's labels/. Class 0 is a bare hand, and any other a glove."""
    feet: Path | None = None
    """For finding: a folder of photos of bare feet."""

    def __post_init__(self) -> None:
        if "finding" in self.train and not self.no_hands:
            raise InputError("the finding head also learns from pictures without hands; give --detector.no-hands")


def train_detector(detector: Detector, recipe: DetectorRecipe, photos: LabelledPhotos, scenery: Backgrounds) -> None:
    torch.manual_seed(0)
    identity = photos.identity, scenery.digest()
    if "framer" in recipe.train:
        hands = collected("Reading hands to frame", identity, recipe.photos, _FramerExamples(photos))
        detector.framer = _framer(hands, scenery, recipe.steps)
    if "finding" in recipe.train:
        others = recipe.no_hands, recipe.gloves, recipe.feet
        read, detector.finding = FindingExamples(photos, scenery, *others), FindingHead()
        examples = collected("Reading hands and other things", (identity, others), recipe.photos, read)
        for question, pair in zip(
            QUESTIONS, _fit(detector.finding, examples, recipe.steps).permute(2, 0, 1), strict=True
        ):
            _report(question, *pair)
    if "cover" in recipe.train:
        examples = collected("Reading covered hands", identity, recipe.photos, CoverExamples(photos, scenery))
        detector.cover = CoverHead()
        _report("a covered fingertip", *_fit(detector.cover, examples, recipe.steps)[..., 4::4])


def _fit(head: FindingHead | CoverHead, examples: Tensors, steps: int) -> Tensor:
    """Return the log odds and the truth of the examples that were held out. A truth that is NaN is not known."""
    count = max(round((1 - HELD_OUT) * len(examples["truth"])), 1)

    def samples(rows: Tensor | slice) -> Samples:
        return Samples(*(examples[name][rows].float() for name in Samples._fields))

    def loss() -> Tensor:
        truth = examples["truth"][rows := torch.randint(count, (BATCH,))]
        losses = binary_cross_entropy_with_logits(head(samples(rows)), truth.nan_to_num(), reduction="none")
        return ((losses * truth.isfinite()).sum(0) / truth.isfinite().sum(0).clamp_min(1)).sum()

    head.adapt(samples(slice(2000)))
    descend("Training a head of the detector", head, loss, steps, 3e-3, 0.3)
    with torch.no_grad():
        return torch.stack([head(samples(slice(count, None))), examples["truth"][count:]])


def _report(question: str, odds: Tensor, truth: Tensor) -> None:
    if (truth == 1).any() and (truth == 0).any():
        yes, no = (100 * (odds[truth == value] > 0).float().mean() for value in (1, 0))
        _log.info(f"{question}, held out: yes to {yes:.1f} % of the true and {no:.1f} % of the false")


class _FramerExamples:
    """Right hands with the full landmark network's keypoints. A reading that contradicts its label is left out."""

    def __init__(self, photos: LabelledPhotos) -> None:
        self._photos, self._network = photos, ImageNetwork(LANDMARK, 1)

    def __call__(self, number: int, random: np.random.Generator) -> Iterator[Example]:
        image, (hand, *_) = self._photos(random)
        seen_px, _ = read_crop(self._network, image, crop := Crop.around(hand.keypoints_px, hand.side == "left"))
        if np.linalg.norm(seen_px - hand.keypoints_px, axis=-1).mean() < MISREAD * crop.size_px:
            kept = crop.moved(zoom=KEPT_ZOOM)
            yield {"pixels": kept.cut(image, KEPT_PX), "points_px": (kept.from_photo(seen_px) + 1) * KEPT_PX / 2 - 0.5}


def _framer(hands: Tensors, backgrounds: Backgrounds, steps: int) -> Framer:
    framer, random = Framer(), np.random.default_rng(0)
    scenes = [backgrounds(random, FRAMER_SIZE) for _ in range(min(SCENES, steps))]

    def as_a_palms_crop(number: int) -> tuple[np.ndarray, np.ndarray, bool]:
        (turn, zoom, x, y), points_px = random.normal(0, PALM_JITTER), hands["points_px"][number].numpy()
        crop = Crop.around(points_px, random.random() < 0.5).moved(turn, FRAMER_ZOOM * np.exp(zoom), (x, y))
        pixels = crop.cut(hands["pixels"][number].numpy(), FRAMER_SIZE)
        if random.random() < 0.8:
            pixels = replace_green_screen(pixels, random, lambda *_: scenes[random.integers(len(scenes))])
        return alterations.relit(pixels, random), crop.from_photo(points_px), not crop.mirrored

    def loss() -> Tensor:
        columns = zip(*map(as_a_palms_crop, random.integers(len(hands["pixels"]), size=FRAMER_BATCH)), strict=True)
        pixels, truth, right = (torch.from_numpy(np.stack(column)).float() for column in columns)
        keypoints, odds = framer(pixels.permute(0, 3, 1, 2) / 255)
        misses = (keypoints - truth).norm(dim=-1) @ POINT_WEIGHTS / POINT_WEIGHTS.sum()
        return misses.mean() + SIDE_WEIGHT * binary_cross_entropy_with_logits(odds, right)

    descend("Training the framer", framer, loss, steps, 1e-3, 0.0)
    return framer
