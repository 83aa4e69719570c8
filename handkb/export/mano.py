"""MANO parameters for a hand from any checkpoint."""

from dataclasses import dataclass

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from handkb.estimate.hand import Hand
from handkb.hand.skeleton import reflection
from handkb.networks.hand_model import TorchRig
from handkb.networks.mano import Mano

LIMIT_WEIGHT = 300.0
POSE_WEIGHT = 3.0
SHAPE_WEIGHT = 3.0
"""In squared millimetres of joint error: for each squared radian over a limit or from the start, and shape value."""


@dataclass(frozen=True)
class ManoParameters:
    """smplx's arguments, in metres and axis-angles, for the model of the hand's own side."""

    global_orient: Float[np.ndarray, "3"]
    hand_pose: Float[np.ndarray, "45"]
    """For `flat_hand_mean=True`."""
    hand_pose_minus_mean: Float[np.ndarray, "45"]
    """For `flat_hand_mean=False`."""
    betas: Float[np.ndarray, "10"]
    transl: Float[np.ndarray, "3"]
    fit_error_mm: float
    """Mean distance of MANO's 21 keypoints from the hand's."""


def fit_mano(mano: Mano, hand: Hand) -> ManoParameters:
    """A hand that already is this MANO keeps its parameters. Any other is fitted by its 21 joints."""
    mirror = torch.tensor(np.diag(reflection(hand.side)), dtype=torch.float32)
    target = torch.tensor(hand.joints_m, dtype=torch.float32) * mirror
    pose, shape = torch.tensor(hand.pose, dtype=torch.float32), torch.tensor(hand.shape, dtype=torch.float32)
    own = TorchRig(mano).posed(hand.pose, hand.shape, hand.T_camera_wrist, hand.side)
    if not np.allclose(own.joints_m, hand.joints_m, rtol=0, atol=1e-5):
        pose, shape = _fit(mano, target - target.mean(0), mano.limits.clamp(pose * torch.tensor([1, 0, 0])))

    local = mano.local_rotations(pose)
    keypoints = mano.keypoint_regressor @ mano.skin(local, shape)
    rotation, translation = roma.rigid_points_registration(keypoints, target)[:2]
    error_mm = 1000 * float((keypoints @ rotation.T + translation - target).norm(dim=-1).mean())
    root = mano.regressor[0] @ (mano.template + mano.shapedirs @ shape)  # MANO turns about it, not about the origin.
    turns = mirror * mirror.prod()  # A mirrored axis-angle has y and z negated.
    fingers = roma.rotmat_to_rotvec(local[mano.mano_order])
    return ManoParameters(
        global_orient=(roma.rotmat_to_rotvec(rotation) * turns).double().numpy(),
        hand_pose=(fingers * turns).flatten().double().numpy(),
        hand_pose_minus_mean=((fingers - mano.hands_mean.view(15, 3)) * turns).flatten().double().numpy(),
        betas=shape.double().numpy(),
        transl=((translation + rotation @ root - root) * mirror).double().numpy(),
        fit_error_mm=error_mm,
    )


@torch.enable_grad()
def _fit(mano: Mano, target: Float[Tensor, "21 3"], start: Float[Tensor, "15 3"]) -> tuple[Tensor, Tensor]:
    # Angles are counted in tenths of a radian, which move the joints about as far as a shape value does.
    tenths, shape = torch.zeros(15, 3, requires_grad=True), torch.zeros(10, requires_grad=True)
    optimiser = torch.optim.LBFGS([tenths, shape], max_iter=120, tolerance_change=1e-3, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        pose = start + tenths / 10
        keypoints = mano.skeleton(pose, shape).keypoints_m
        # At the best rigid motion the loss is flat in that motion, so no gradient need pass through it.
        rotation, translation = roma.rigid_points_registration(keypoints.detach(), target)[:2]
        total = (1000 * (keypoints @ rotation.T + translation - target)).square().sum()
        total = total + LIMIT_WEIGHT * mano.limits.excess(pose).square().sum()
        total = total + POSE_WEIGHT * (pose - start).square().sum() + SHAPE_WEIGHT * shape.square().sum()
        total.backward()
        return total.detach()

    optimiser.step(loss)
    return start + tenths.detach() / 10, shape.detach()
