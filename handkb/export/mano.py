"""MANO parameters for a hand from any checkpoint."""

from copy import copy
from dataclasses import dataclass

import numpy as np
import roma
import torch
from jaxtyping import Float

from handkb.estimate.hand import Hand
from handkb.estimate.solve import BODY, Placements, Rows, joints, placement_between, prior, solve
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import BONE_VALUES, reflection
from handkb.networks.hand_model import TorchRig
from handkb.networks.mano import Mano

JOINT_SIGMA_M, LIMIT_SIGMA_RAD, BODY_SIGMA = 0.001, 0.06, 0.6
"""The fit weighs these alike: a joint's miss, an angle's excess over its limit, and a value's move from its start."""
STEPS = 20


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
    rig, body = TorchRig(mano), (hand.pose, hand.shape)
    if not np.allclose(rig.posed(*body, hand.T_camera_wrist, hand.side).joints_m, hand.joints_m, rtol=0, atol=1e-5):
        body = _fit(rig, hand)[:2]
    pose, shape = map(target.new_tensor, body)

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


def _fit(rig: Rig, hand: Hand) -> PosedSkeleton:
    """MANO has no scale, so the placement is rigid. Its limits give a little: they forbid a twist that hands have."""
    unlimited = copy(rig)
    unlimited.low_rad, unlimited.high_rad = np.full((15, 3), -np.pi), np.full((15, 3), np.pi)
    unlimited.narrowing = np.zeros((15, 3))

    def limits(skeleton: PosedSkeleton, _: Placements) -> Rows:
        misses = (rig.clamp(skeleton.pose) - skeleton.pose).ravel()
        return np.diag(misses != 0) / LIMIT_SIGMA_RAD, misses / LIMIT_SIGMA_RAD

    start = rig.within_limits(hand.pose * [1, 0, 0])
    placement = placement_between(start.joints_m, hand.joints_m, hand.side)
    placement[:3, :3] /= np.linalg.norm(placement[0, :3])
    terms = [
        joints(rig, hand.joints_m, np.eye(63) / JOINT_SIGMA_M, np.eye(21)),
        prior(np.append(start.pose, start.shape), np.eye(BODY) / BODY_SIGMA),
        limits,
    ]
    sigmas = np.repeat([0.1, 10.0, 1.0, 0.0], [45, BONE_VALUES, 6, 1])
    return solve(unlimited, start, [placement], terms, sigmas, STEPS)[0]
