"""Real poses without photos, as angles of the open hand."""

from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch.nn.functional import normalize

from handkb.hand.conventions import MEDIAPIPE_WORLD, joint_map, named_convention
from handkb.hand.gestures import gesture
from handkb.hand.skeleton import TIP_KEYPOINTS
from handkb.networks.open_hand import OpenHand
from handkb.support.errors import InputError
from handkb.support.files import read_arrays
from handkb.train.data.labels import HAND_SPANS_M

STEPS, FREE_STEPS, RATE = 120, 600, 0.08
"""Without the limits to guide it, a curled finger passes through false twists, and needs `FREE_STEPS` to settle."""
PINCH_M, PINCH_WEIGHT = 0.03, 2000.0
"""A fingertip this near to the thumb's keeps its distance from it, which the bones' directions alone would not."""
_PALM = [0, 5, 9, 13, 17]


def in_wrist_frame(model: OpenHand, joints_m: Float[np.ndarray, "n 21 3"]) -> Float[torch.Tensor, "n 21 3"]:
    """Right hands, turned so that the wrist and knuckles of each lie as the open hand's do."""
    joints = torch.tensor(joints_m - joints_m[:, :1], dtype=torch.float32)
    rotations = roma.rigid_vectors_registration(joints[:, _PALM], model.keypoints[_PALM].expand(len(joints), -1, -1))
    return joints @ rotations.mT


def fit_poses(
    model: OpenHand, joints_m: Float[np.ndarray, "n 21 3"], limit_weight: float, steps: int = STEPS
) -> tuple[Float[torch.Tensor, "n 15 3"], Float[torch.Tensor, "n 15"]]:
    """The angles that point each bone as the given one, and by how many radians each bone still misses.

    Skeletons differ in their bones' lengths, so positions are not fitted. With a `limit_weight` near zero an angle
    leaves its limits whenever the data asks it to, and with one near 1 hardly ever.
    """

    def bones(joints: torch.Tensor) -> torch.Tensor:
        return normalize(joints[:, 1:].unflatten(1, (5, 4)).diff(dim=2), dim=-1).flatten(1, 2)

    def gaps_m(joints: torch.Tensor) -> torch.Tensor:
        return (joints[:, TIP_KEYPOINTS[1:]] - joints[:, TIP_KEYPOINTS[:1]]).norm(dim=-1)

    target = in_wrist_frame(model, joints_m)
    directions, true_gaps_m, shape = bones(target), gaps_m(target), torch.zeros(10)
    pose = torch.tensor(gesture("relaxed"), dtype=torch.float32).repeat(len(target), 1, 1).requires_grad_()
    adam = torch.optim.Adam([pose], RATE, betas=(0.8, 0.95))
    annealing = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for _ in range(steps):
        joints = model.skeleton(pose, shape.expand(len(pose), -1)).keypoints_m
        pinches = ((gaps_m(joints) - true_gaps_m) * (true_gaps_m < PINCH_M)).square().sum()
        loss = (bones(joints) - directions).square().sum() + limit_weight * (PINCH_WEIGHT * pinches)
        adam.zero_grad()
        (loss + limit_weight * model.limits.violation(pose).sum()).backward()
        adam.step()
        annealing.step()
    return pose.detach(), (bones(joints.detach()) * directions).sum(-1).clamp(-1, 1).acos()


def read_pose_set(path: Path, most: int) -> Float[np.ndarray, "n 21 3"]:
    """At most `most` evenly spaced hands of an npz file's `joints_m`, mapped to the open hand's joints.

    The path may end in their convention. MediaPipe's joints in metres are its world landmarks.
    """
    path, convention = named_convention(path)
    joints_m = read_arrays(path, "joints_m")["joints_m"]
    if (
        joints_m.shape[1:] != (21, 3)
        or joints_m.dtype.kind != "f"
        or not (joints_m.size and np.isfinite(joints_m).all())
    ):
        raise InputError(f"{path}: joints_m is {joints_m.dtype} {joints_m.shape}; expected finite numbers (n, 21, 3)")
    if not HAND_SPANS_M[0] <= (span := np.median(np.ptp(joints_m, axis=1).max(-1))) <= HAND_SPANS_M[1]:
        raise InputError(f"{path}: its hands span {span:.3g}, which is no hand in metres")
    chosen = np.linspace(0, len(joints_m), min(most, len(joints_m)), endpoint=False).astype(int)
    if convention == "mediapipe":
        return np.asarray(joint_map("mano", "open") @ joint_map(MEDIAPIPE_WORLD, "mano") @ joints_m[chosen])
    return np.asarray(joint_map(convention or "open", "open") @ joints_m[chosen])
