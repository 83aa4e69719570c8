"""What the error model reads: the signs, in one answer, of how far off each of its joints may be."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINT_PARENTS
from handkb.inference.consensus import Consensus
from handkb.inference.sighting import Sighting, log_odds
from handkb.network.runtime import Answer

ANGLE_KEYPOINTS = np.array(JOINT_KEYPOINTS[1:])
"""The keypoint at each of the 15 joints that bend."""
_PARENTS = np.array([9, *KEYPOINT_PARENTS[1:]])
_NEAR_M, _BEHIND_M = 0.015, 0.02


class Cues(NamedTuple):
    joints: Float[np.ndarray, "21 cues"]
    hand: Float[np.ndarray, " cues"]


def error_cues(
    answer: Answer,
    reading: Consensus,
    hidden: Float[np.ndarray, "21"],
    misses: Float[np.ndarray, "21"],
    sighting: Sighting | None,
) -> Cues:
    """`misses` are the distances from the answer's keypoints to those that were seen, in crop coordinates."""
    seen_m = (answer.joints_m - answer.joints_m.mean(0)) @ reading.rotation.T
    offsets_m = np.asarray(reading.member_offsets_m) @ reading.rotation.T
    bones = seen_m - seen_m[_PARENTS]
    slopes = bones[:, 2] / np.linalg.norm(bones, axis=-1)
    apart_m = seen_m[:, None] - seen_m
    in_front = np.exp(-np.square(apart_m[..., :2]).sum(-1) / _NEAR_M**2) * (apart_m[..., 2] / _BEHIND_M).clip(0, 1)
    angles = np.zeros((21, 6))
    angles[ANGLE_KEYPOINTS] = np.hstack([answer.pose[:, :2], np.sqrt(answer.member_poses.std(0)[:, :2]), _axes(seen_m)])
    second_depths_m, whole = seen_m[:, 2], [0.0] * 4
    if sighting is not None and sighting.reading is not None:
        second_depths_m = sighting.reading.depths / reading.scale
        right = log_odds(sighting.right) * (-1 if sighting.view.mirrored else 1)
        whole = [log_odds(sighting.presence), right, log_odds(sighting.reading.presence), log_odds(sighting.occluded)]
    lengths_m = [
        np.sqrt(np.square(offsets_m).sum(-1).mean(0)),
        np.sqrt(np.square(offsets_m[..., 2]).mean(0)),
        (answer.member_sigmas / answer.member_scales).mean(0),
        (answer.member_depth_sigmas / answer.member_scales).mean(0),
        answer.member_keypoints.std(0).sum(-1) / reading.scale,
        misses / reading.scale,
        np.abs(seen_m[:, 2] - second_depths_m),
    ]
    places = [hidden, slopes, np.abs(slopes), np.log1p(in_front.sum(1)), seen_m[:, 2], np.linalg.norm(seen_m, axis=-1)]
    joints = np.column_stack([*np.log(np.add(lengths_m, 0.001)), *places, angles])
    turned = np.log(answer.member_rotations.std(0).sum() + 0.01)
    view = reading.rotation[2]
    return Cues(joints, np.concatenate([joints.mean(0), view, np.abs(view), [turned], whole]))


def _axes(seen_m: Float[np.ndarray, "21 3"]) -> Float[np.ndarray, "15 2"]:
    """How far each joint's bend and its sideways swing move the next keypoint along the line of sight, from 0 to 1."""
    bones = seen_m[ANGLE_KEYPOINTS + 1] - seen_m[ANGLE_KEYPOINTS]
    across = np.repeat([np.cross(seen_m[2] - seen_m[0], seen_m[13] - seen_m[0]), seen_m[5] - seen_m[17]], [3, 12], 0)
    moves = np.stack([np.cross(across, bones), across], 1)
    return np.asarray(np.abs(moves[..., 2]) / (np.linalg.norm(moves, axis=-1) + 1e-12))
