"""Tuning the palm network: which cells answer for which hand, and the loss on their answers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from handkb.detect.proposals import cells
from handkb.networks.palms import PalmNetwork
from handkb.runtime.architecture import OFFSET_CELLS, SIZE_CELLS, STRIDES
from handkb.train.fitting.descent import descend
from handkb.train.fitting.scenes import Scene, Scenes

BATCHES = ((96, 32), (128, 20), (128, 20), (192, 9))
"""The width of a step's scenes, and their number."""
RATE, DECAY = 1.5e-3, 0.02
PALM_Y = 0.2
"""Where the middle of the palm lies in the hand's crop."""
CORE, RING = 0.11, 0.26
"""Cells this near a palm, as shares of its crop's width, must find it. Those of the ring may, and learn its crop."""
FINE_UP_TO_PX, COARSE_FROM_PX, LEAST_PX = 100, 80, 22
"""The widths of the crops that each kind of cell must find."""
LEAST_SEEN, FOCUS = 0.35, 1.5
CROP_WEIGHT, ERROR_WEIGHT, BOX_WEIGHT = 1.5, 0.1, 0.3


class Targets(NamedTuple):
    """For each cell."""

    palm: np.ndarray
    """1 or 0, or NaN where either answer will do."""
    weight: np.ndarray
    """Its share of the hand whose crop it learns."""
    answers: Float[np.ndarray, "cells 5"]
    """Those of the crop. The turn of a hand that has only a box is NaN."""


def targets_of(scene: Scene) -> Targets:
    grid = cells(*scene.pixels.shape[:2])
    places_px, strides = grid[:, :2], grid[:, 2]
    palm, weight, answers = np.zeros(len(grid)), np.zeros(len(grid)), np.full((len(grid), 5), np.nan)
    if not scene.hands:
        return Targets(palm, weight, answers)
    crops = [hand.crop for hand in scene.hands]
    palms_px = [
        crop.to_photo(np.array([0, PALM_Y * hand.exact])) for crop, hand in zip(crops, scene.hands, strict=True)
    ]
    apart_px = np.linalg.norm(places_px - np.clip(palms_px, 0, len(scene.pixels))[:, None], axis=-1)
    owners = (apart_px / np.sqrt([[crop.size_px] for crop in crops])).argmin(0)
    for number, (hand, crop, distances_px) in enumerate(zip(scene.hands, crops, apart_px, strict=True)):
        wanted = hand.seen.mean() >= LEAST_SEEN and crop.size_px >= LEAST_PX
        reach = RING if wanted and hand.exact else 0.4
        ring = (owners == number) & (distances_px < np.maximum(reach * crop.size_px, 1.2 * strides))
        level = np.where(strides == STRIDES[0], crop.size_px < FINE_UP_TO_PX, crop.size_px > COARSE_FROM_PX)
        near = np.where(strides == STRIDES[0], crop.size_px < 1.3 * FINE_UP_TO_PX, crop.size_px > COARSE_FROM_PX / 1.3)
        palm[ring & (near | (not wanted))] = np.nan
        core = ring & level & (distances_px < np.maximum(CORE * crop.size_px, 0.72 * strides))
        if wanted and core.any():
            palm[core], shares = 1, 0.75 * core + 0.25 * (ring := ring & near)
            weight[ring] = shares[ring] / shares.sum()
            turn = (np.sin(crop.angle_rad), np.cos(crop.angle_rad)) if hand.exact else (np.nan, np.nan)
            answers[ring, :2] = (crop.centre_px - places_px[ring]) / (OFFSET_CELLS * strides[ring, None])
            answers[ring, 2], answers[ring, 3:] = np.log(crop.size_px / (SIZE_CELLS * strides[ring])), turn
    return Targets(palm, weight, answers)


def losses(rows: Tensor, palm: Tensor, weight: Tensor, answers: Tensor) -> Tensor:
    """Of finding the palms, and of each hand's crop and its expected error."""
    odds, truth = rows[..., 0][known := palm.isfinite()], palm[known]
    focal = binary_cross_entropy_with_logits(odds, truth, reduction="none") * (odds.sigmoid() - truth).abs() ** FOCUS
    rows, answers, weight = rows[taught := weight > 0], answers[taught], weight[taught]
    exact = answers[:, 3].isfinite()
    misses = rows[:, 1:6] - (answers := answers.nan_to_num())
    shift = misses[:, :2].norm(dim=1) * 2 * OFFSET_CELLS / (SIZE_CELLS * answers[:, 2].exp())
    error = shift + misses[:, 2].abs() + 0.6 * misses[:, 3:].norm(dim=1) * exact
    surprise = (error.detach() * (-rows[:, 6]).exp() + rows[:, 6]) * exact
    terms = [CROP_WEIGHT * error * torch.where(exact, 1, BOX_WEIGHT), ERROR_WEIGHT * surprise]
    return torch.cat(
        [focal.sum()[None] / truth.sum().clamp_min(20), torch.stack(terms) @ weight / weight.sum().clamp_min(10)]
    )


def tune_palms(network: PalmNetwork, scenes: Scenes, steps: int, pace: float, kept: Path, bf16: bool) -> None:
    def loss() -> Tensor:
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        size, count = BATCHES[random.integers(len(BATCHES))]
        batch = [scenes(random, size) for _ in range(count)]
        pictures = torch.from_numpy(np.stack([scene.pixels for scene in batch])).permute(0, 3, 1, 2) / 255
        targets = (torch.from_numpy(np.stack(each)).float() for each in zip(*map(targets_of, batch), strict=True))
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            rows = network(pictures)
        return losses(rows.float(), *targets).sum()

    descend("Tuning the palm network", network, loss, steps, RATE * pace, DECAY, kept)
