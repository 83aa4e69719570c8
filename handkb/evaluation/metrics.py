"""Errors of points, and how well poses obey the joint limits."""

import numpy as np
import torch
from jaxtyping import Float

from handkb.hand.alignment import Points, align
from handkb.hand.anatomy import JointLimits

_BENDS = np.array([keypoint for base in range(1, 21, 4) for keypoint in (base + 1, base + 2)])


def aligned_errors_mm(points_m: Points, truth_m: Points, reflect: bool = False) -> Float[np.ndarray, "*n points"]:
    return 1000 * np.linalg.norm(align(points_m, truth_m, reflect) - truth_m, axis=-1)


def bends_deg(joints_m: Points) -> Float[np.ndarray, "*n 10"]:
    """The angle between two bones, at the two outer joints of each digit."""
    before, after = (joints_m[..., _BENDS + step, :] - joints_m[..., _BENDS + step - 1, :] for step in (0, 1))
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(before, after), axis=-1), (before * after).sum(-1)))


def knowledge_scores(limits: JointLimits, member_poses: Float[np.ndarray, "n members 15 3"]) -> dict[str, float]:
    """KC is the mean of phi squared over hands and members. A violation is judged on the ensemble's answer."""
    poses = torch.tensor(member_poses, dtype=torch.float32, device=limits.low.device)
    return {
        "kc": float(limits.violation(poses).square().mean()),
        "violation_rate": float(limits.broken(poses.mean(1)).float().mean()),
    }


def mean_interval(values: Float[np.ndarray, " n"], blocks: int = 10) -> tuple[float, float]:
    """A 95 % bootstrap interval of the mean. It draws runs of neighbours, which may be frames of one video."""
    parts = np.array_split(values, min(blocks, len(values)))
    sums, counts = np.array([part.sum() for part in parts]), np.array([len(part) for part in parts])
    draws = np.random.default_rng(0).integers(len(parts), size=(2000, len(parts)))
    low, high = np.quantile(sums[draws].sum(1) / counts[draws].sum(1), [0.025, 0.975])
    return float(low), float(high)
