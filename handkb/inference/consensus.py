"""The ensemble's answer for one crop: the members' mean, and spreads that calibration turns into error bars.

A spread is a root mean square error. Its square adds the members' disagreement (epistemic) to the variance that
they predict for the 2D label (aleatoric), which is taken to hold in depth as well.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from handkb.hand.alignment import align, nearest_rotation
from handkb.hand.skeleton import JOINT_KEYPOINTS
from handkb.network.runtime import Answer, Rig

MODEL_ERROR_M = 0.004
"""What no member can know: sources of truth place a joint differently."""
_HEADS = np.array(JOINT_KEYPOINTS[1:])


@dataclass(frozen=True)
class Consensus:
    """A right hand, in the crop's terms."""

    member_poses: Float[np.ndarray, "members 15 3"]
    pose: Float[np.ndarray, "15 3"]
    shape: Float[np.ndarray, "10"]
    rotation: Float[np.ndarray, "3 3"]
    joints_m: Float[np.ndarray, "21 3"]
    vertices_m: Float[np.ndarray, "vertices 3"]
    """Both are in the wrist's frame."""
    keypoints: Float[np.ndarray, "21 2"]
    scale: float
    """Crop coordinates per metre."""
    epistemic_m: float
    joint_spread_m: Float[np.ndarray, "21"]
    keypoint_spread: Float[np.ndarray, "21"]
    angle_spread_rad: Float[np.ndarray, "15 3"]
    member_offsets_m: Float[np.ndarray, "members 21 3"] | None = None
    """Of each member's aligned joints."""


def consensus(answer: Answer, rig: Rig) -> Consensus:
    joints_m, keypoints = answer.joints_m, answer.member_keypoints
    poses, scale, sigma = answer.member_poses, answer.member_scales, answer.member_sigmas
    offsets_m = align(answer.member_joints_m, joints_m) - joints_m
    epistemic = np.square(offsets_m).sum(-1).mean(0)
    aleatoric = np.square(sigma / scale).mean(0)
    # An angle is as uncertain as the far end of its bone, seen from the joint, but no more than its range allows.
    lengths_m = np.linalg.norm(joints_m[_HEADS + 1] - joints_m[_HEADS], axis=-1)
    seen = (aleatoric[_HEADS + 1] + MODEL_ERROR_M**2)[:, None] / lengths_m[:, None] ** 2
    uniform = np.square(rig.high_rad - rig.low_rad) / 12
    return Consensus(
        member_poses=poses,
        pose=answer.pose,
        shape=answer.shape,
        rotation=nearest_rotation(answer.member_rotations.mean(0)),
        joints_m=joints_m,
        vertices_m=answer.vertices_m,
        keypoints=keypoints.mean(0),
        scale=float(scale.mean()),
        epistemic_m=float(np.sqrt(epistemic.mean())),
        joint_spread_m=np.sqrt(epistemic + 3 * aleatoric + MODEL_ERROR_M**2),
        keypoint_spread=np.sqrt(keypoints.var(0).sum(-1) + 2 * np.square(sigma).mean(0)),
        angle_spread_rad=np.sqrt(poses.var(0) + seen * uniform / (seen + uniform)),
        member_offsets_m=offsets_m,
    )
