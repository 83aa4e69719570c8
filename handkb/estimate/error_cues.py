"""What the error model reads: the signs, in one output, of how far off each of its joints may be."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.detect.detection import Detection, log_odds
from handkb.hand.kinematics import cross_matrices
from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINT_PARENTS
from handkb.runtime.ensemble import EnsembleOutput

ANGLE_KEYPOINTS = np.array(JOINT_KEYPOINTS[1:])
"""The keypoint at each of the 15 joints that bend."""
_PARENTS = np.array([9, *KEYPOINT_PARENTS[1:]])
_NEAR_M, _BEHIND_M = 0.015, 0.02


class Cues(NamedTuple):
    joints: Float[np.ndarray, "21 cues"]
    hand: Float[np.ndarray, " cues"]


def error_cues(
    output: EnsembleOutput,
    hidden: Float[np.ndarray, "21"],
    misses: Float[np.ndarray, "21"],
    detection: Detection | None,
) -> Cues:
    """`misses` are the distances from the output's keypoints to those that were seen, in crop coordinates."""
    seen_m = (output.mean.joints_m - output.mean.joints_m.mean(0)) @ output.rotation.T
    offsets_m = output.member_offsets_m @ output.rotation.T
    bones = seen_m - seen_m[_PARENTS]
    slopes = bones[:, 2] / np.linalg.norm(bones, axis=-1)
    apart_m = seen_m[:, None] - seen_m
    in_front = np.exp(-np.square(apart_m[..., :2]).sum(-1) / _NEAR_M**2) * (apart_m[..., 2] / _BEHIND_M).clip(0, 1)
    angles = np.zeros((21, 6))
    angles[ANGLE_KEYPOINTS] = np.hstack([output.mean.pose[:, :2], output.pose_variances[:, :2] ** 0.25, _axes(seen_m)])
    second_depths_m, whole = seen_m[:, 2], [0.0] * 4
    if detection is not None and detection.reading is not None:
        second_depths_m = detection.reading.depths / output.scale
        right = log_odds(detection.right) * (-1 if detection.view.mirrored else 1)
        whole = [
            log_odds(detection.presence),
            right,
            log_odds(detection.reading.presence),
            log_odds(detection.occluded),
        ]
    lengths_m = [
        np.sqrt(output.epistemic_m2),
        np.sqrt(np.square(offsets_m[..., 2]).mean(0)),
        (output.member_sigmas / output.member_scales).mean(0),
        (output.member_depth_sigmas / output.member_scales).mean(0),
        output.member_keypoints.std(0).sum(-1) / output.scale,
        misses / output.scale,
        np.abs(seen_m[:, 2] - second_depths_m),
    ]
    places = [hidden, slopes, np.abs(slopes), np.log1p(in_front.sum(1)), seen_m[:, 2], np.linalg.norm(seen_m, axis=-1)]
    joints = np.column_stack([*np.log(np.add(lengths_m, 0.001)), *places, angles])
    turned = np.log(output.member_rotations.std(0).sum() + 0.01)
    view = output.rotation[2]
    return Cues(joints, np.concatenate([joints.mean(0), view, np.abs(view), [turned], whole]))


def _axes(seen_m: Float[np.ndarray, "21 3"]) -> Float[np.ndarray, "15 2"]:
    """How far each joint's bend and its sideways swing move the next keypoint along the line of sight, from 0 to 1."""
    bones = seen_m[ANGLE_KEYPOINTS + 1] - seen_m[ANGLE_KEYPOINTS]
    thumb = cross_matrices(seen_m[2] - seen_m[0]) @ (seen_m[13] - seen_m[0])
    across = np.repeat([thumb, seen_m[5] - seen_m[17]], [3, 12], 0)
    moves = np.stack([(cross_matrices(across) @ bones[..., None])[..., 0], across], 1)
    return np.asarray(np.abs(moves[..., 2]) / (np.linalg.norm(moves, axis=-1) + 1e-12))
