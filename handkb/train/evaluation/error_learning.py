"""Training the error model on real errors, by the pinball loss, whose minimum is a quantile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import dropout

from handkb.estimate.error_cues import ANGLE_KEYPOINTS
from handkb.hand.conventions import joint_map
from handkb.hand.skeleton import reflection
from handkb.networks.open_hand import OpenHand
from handkb.runtime import error_model
from handkb.support.progress import track
from handkb.train.data.pose_sets import fit_poses
from handkb.train.evaluation.conformal import LEVEL
from handkb.train.evaluation.reads import Read

OWN, MIXED, BATCH, RATE, DECAY, DROPOUT = 24, 48, 128, 5e-3, 0.3, 0.1
LEVELS = torch.tensor([LEVEL] * 3 + [(1 + LEVEL) / 2] * 4)
SHARES = torch.tensor([1.0, 0.3, 0.3, 0.1, 0.1, 0.05, 0.05])
"""Of each of `error_model.OUTPUTS` in the loss."""


class ErrorExamples(NamedTuple):
    joints: Float[np.ndarray, "n 21 cues"]
    hand: Float[np.ndarray, "n cues"]
    errors: Float[np.ndarray, "n 21 7"]
    """For each of `error_model.OUTPUTS`. NaN where it is not known."""


def angle_errors_deg(reads: Sequence[Read]) -> Float[np.ndarray, "n 15 3"]:
    """Truth less prediction. Both are fitted with the open hand, so that the gap between two skeletons cancels."""
    pairs = []
    for read in reads:
        to_open = joint_map(read.convention, "open") if read.convention == "mano" else np.eye(21)
        pairs.append(to_open @ [read.truth_m, read.hand.joints_as(read.convention)] @ reflection(read.hand.side))
    poses = fit_poses(OpenHand(), np.concatenate(pairs), 0.1)[0].numpy()
    return np.asarray(np.degrees(poses[::2] - poses[1::2]))


def error_examples(reads: Sequence[Read]) -> ErrorExamples:
    errors = np.full((len(reads), 21, len(error_model.OUTPUTS)), np.nan)
    for row, read in zip(errors, reads, strict=True):
        mm_per_px = 1000 * read.hand.joints_m[:, 2].mean() / read.hand.camera.fx
        row[:, :3] = np.column_stack([read.errors_mm(), np.abs(read.misses_mm()[:, 2]), mm_per_px * read.errors_px()])
    errors[:, ANGLE_KEYPOINTS, 3:] = angle_errors_deg(reads)[..., [0, 0, 1, 1]] * [-1, 1, -1, 1]
    joints, hand = zip(*(read.hand.error_cues or () for read in reads), strict=True)
    return ErrorExamples(np.stack(joints), np.stack(hand), errors)


def learn(examples: ErrorExamples, steps: int, seed: int = 0) -> str:
    """The weights, as a `Calibration` holds them."""
    torch.manual_seed(seed)
    joints, hand, errors = (torch.tensor(column, dtype=torch.float32) for column in examples)
    scales = {"joint": torch.std_mean(joints, (0, 1)), "hand": torch.std_mean(hand, 0)}
    scales = {name: (deviation + 1e-3, mean) for name, (deviation, mean) in scales.items()}
    joints, hand = (
        (cues - mean) / deviation for cues, (deviation, mean) in zip((joints, hand), scales.values(), strict=True)
    )
    sizes = {
        "joint": (joints.shape[-1], OWN),
        "own": (OWN, MIXED),
        "chain": (5 * OWN, MIXED),
        "hand": (hand.shape[-1], MIXED),
        "places": (20, MIXED),
        "out": (MIXED, len(LEVELS)),
    }
    weights = {name: (0.5 * torch.randn(n + 1, m) / n**0.5).requires_grad_() for name, (n, m) in sizes.items()}
    levels = torch.stack([errors[..., n].nanquantile(level, 0) for n, level in enumerate(LEVELS)], 1)
    levels = levels.nan_to_num(10).clamp(min=1).log()
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps)
    for _ in track(range(steps), "Training the error model"):
        rows = torch.randint(len(errors), (BATCH,))
        cues = dropout(joints[rows], DROPOUT), dropout(hand[rows], 2 * DROPOUT)
        _pinball(error_model.log_quantiles(weights | {"levels": levels}, *cues).exp(), errors[rows]).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    with torch.no_grad():
        for name, (deviation, mean) in scales.items():
            weights[name][:-1] /= deviation[:, None]
            weights[name][-1] -= mean @ weights[name][:-1]
    return error_model.as_text({name: w.detach().numpy() for name, w in (weights | {"levels": levels}).items()})


def _pinball(bounds: Tensor, errors: Tensor) -> Tensor:
    """Over each bound's own size, so that the few hands that are far off do not drown the many."""
    excess = (errors.nan_to_num() - bounds) / (bounds.detach() + 3)
    return (SHARES * errors.isfinite() * torch.maximum(LEVELS * excess, (LEVELS - 1) * excess)).mean()
