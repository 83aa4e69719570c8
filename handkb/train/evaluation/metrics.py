"""Errors of points, and how well poses obey the joint limits."""

import numpy as np
import torch
from jaxtyping import Float, Int

from handkb.hand.alignment import Points, align
from handkb.networks.hand_model import JointLimits

_BENDS = np.array([keypoint for base in range(1, 21, 4) for keypoint in (base + 1, base + 2)])
_KNUCKLES = np.array([5, 9, 13, 17])
FINGER_PIPS = [2, 4, 6, 8]
"""Columns of `bends_deg`."""


def aligned_errors_mm(points_m: Points, truth_m: Points) -> Float[np.ndarray, "*n points"]:
    return 1000 * np.linalg.norm(align(points_m, truth_m) - truth_m, axis=-1)


def unrotated_errors_mm(points_m: Points, truth_m: Points) -> Float[np.ndarray, "*n points"]:
    """With the centre and the size of the truth, but turned as predicted."""
    points_m, truth_m = (joints - joints.mean(-2, keepdims=True) for joints in (points_m, truth_m))
    ours, theirs = (np.linalg.norm(joints, axis=(-2, -1), keepdims=True) for joints in (points_m, truth_m))
    return np.asarray(1000 * np.linalg.norm(points_m * theirs / ours - truth_m, axis=-1))


def bends_deg(joints_m: Points) -> Float[np.ndarray, "*n 10"]:
    """The angle between two bones, at the two outer joints of each digit."""
    return _turns_deg(joints_m, _BENDS - 1, _BENDS)


def knuckle_bends_deg(joints_m: Points) -> Float[np.ndarray, "*n 4"]:
    """The angle between a finger's first bone and the line from the wrist to its knuckle."""
    return _turns_deg(joints_m, 0 * _KNUCKLES, _KNUCKLES)


def _turns_deg(joints_m: Points, parents: np.ndarray, joints: np.ndarray) -> np.ndarray:
    before, after = (
        joints_m[..., joints, :] - joints_m[..., parents, :],
        joints_m[..., joints + 1, :] - joints_m[..., joints, :],
    )
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(before, after), axis=-1), (before * after).sum(-1)))


def knowledge_scores(limits: JointLimits, member_poses: Float[np.ndarray, "n members 15 3"]) -> dict[str, float]:
    """KC is the mean of phi squared over hands and members. A violation is judged on the ensemble's answer."""
    poses = torch.tensor(member_poses, dtype=torch.float32, device=limits.low.device)
    return {
        "kc": float(limits.violation(poses).square().mean()),
        "violation_rate": float(limits.broken(poses.mean(1)).float().mean()),
    }


def mean_interval(
    values: Float[np.ndarray, " n"], blocks: int = 10, groups: Int[np.ndarray, " n"] | None = None
) -> tuple[float, float]:
    """A 95 % bootstrap interval of the mean. It draws whole `groups`, or else runs of neighbours, as in a video."""
    parts = np.array_split(values, min(blocks, len(values)))
    if groups is not None:
        parts = [values[groups == group] for group in np.unique(groups)]
    sums, counts = np.array([part.sum() for part in parts]), np.array([len(part) for part in parts])
    draws = np.random.default_rng(0).integers(len(parts), size=(2000, len(parts)))
    low, high = np.quantile(sums[draws].sum(1) / counts[draws].sum(1), [0.025, 0.975])
    return float(low), float(high)
