"""From an output's variances, by a checkpoint's calibration, to 90 % bounds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.error_cues import Cues
from handkb.estimate.hand import Angle, Radii
from handkb.estimate.spreads import Learnt, Variances, through_kinematics
from handkb.estimate.verdict import Doubts
from handkb.hand.rig import Rig
from handkb.hand.skeleton import ANGLES
from handkb.runtime.ensemble import MODEL_ERROR_M, EnsembleOutput
from handkb.runtime.manifest import Calibration

FLOOR_GROUPS = np.array([0, 0, 2, 2, 2, *[1, 2, 2, 2] * 4])
"""Joints that lie deep in the flesh are the ones that sources of truth place most differently."""
ANGLE_FLOOR_DEG = 4.0
"""What no member can know of an angle, before its factor."""


class ErrorBars(NamedTuple):
    whole: Radii
    epistemic: Radii
    aleatoric: Radii
    keypoints: Float[np.ndarray, "21"]
    """In crop coordinates."""
    angle_sides_deg: Float[np.ndarray, "2 15 3"]
    """How far each angle's interval reaches below it, and above."""


def error_bars(
    output: EnsembleOutput,
    doubts: Doubts,
    cues: Cues,
    rig: Rig,
    calibration: Calibration,
) -> ErrorBars:
    """The square of a whole radius is the sum of the squares of its two parts and of a floor."""
    skews, hidden = np.zeros((15, 3)), doubts.hidden
    if calibration.kinematic:
        if calibration.error_model:
            learnt = Learnt.of(calibration.error_model, cues)
            epistemic, aleatoric = learnt.parts(output, rig)
            keypoints, skews = learnt.keypoints_m * output.scale, learnt.skews
        else:
            epistemic, aleatoric = through_kinematics(output, hidden, rig)
            keypoints = np.sqrt(output.keypoint_spread**2 + hidden * aleatoric.joints * output.scale**2)
        unit_m = 0.001 if calibration.error_model else aleatoric_m(output)
        floor_m2 = np.square(np.take(calibration.floors, FLOOR_GROUPS) * unit_m)
        floor = (floor_m2, floor_m2 / 3, rig.vertex_shares @ floor_m2, np.radians(ANGLE_FLOOR_DEG) ** 2)
        epistemic = Variances(*(calibration.disagreement**2 * part for part in epistemic))
        whole = Variances(*(a + b + c for a, b, c in zip(epistemic, aleatoric, floor, strict=True)))
        radii = [_radii(variances, calibration, doubts.occlusion) for variances in (whole, epistemic, aleatoric)]
    else:
        radii, keypoints = _by_joint(output, rig, calibration), output.keypoint_spread
    sides_deg = radii[0].angle_deg * np.stack([1 - skews, 1 + skews])
    return ErrorBars(radii[0], radii[1], radii[2], calibration.keypoint * keypoints, sides_deg)


def aleatoric_m(output: EnsembleOutput) -> float:
    """The members' sigmas as one distance: how hard they find this hand."""
    return float(np.sqrt(3 * output.aleatoric_m2.mean()))


def angle_intervals(
    pose: Float[np.ndarray, "15 3"], sides_deg: Float[np.ndarray, "2 15 3"], rig: Rig
) -> dict[str, Angle]:
    """An interval ends at the joint's limit, unless the value itself lies beyond it."""
    low = np.maximum(pose - np.radians(sides_deg[0]), rig.low_rad).clip(max=pose)
    high = np.minimum(pose + np.radians(sides_deg[1]), rig.high_rad).clip(min=pose)
    rows = np.degrees(np.stack([pose, low, high], -1)).reshape(-1, 3).tolist()
    return {name: Angle(*row) for name, row in zip(ANGLES, rows, strict=True)}


def _radii(variances: Variances, calibration: Calibration, occlusion: float) -> Radii:
    joints, depths, vertices, angles = (np.sqrt(part.clip(0)) for part in variances)
    to_mm = 1000 * calibration.growth**occlusion
    return Radii(
        to_mm * calibration.joint * joints,
        to_mm * calibration.depth * depths,
        to_mm * calibration.joint * vertices,
        calibration.angle * np.degrees(angles),
    )


def _by_joint(output: EnsembleOutput, rig: Rig, calibration: Calibration) -> list[Radii]:
    """For factors that were fitted to the output's own spreads. These are round, and vertices interpolate them."""

    def radii(joints_m2: np.ndarray, angles_rad2: np.ndarray) -> Radii:
        joint_mm = 1000 * calibration.joint * np.sqrt(joints_m2.clip(0))
        depth_mm = joint_mm * Calibration.depth / Calibration.joint / np.sqrt(3)
        angle_deg = calibration.angle * np.degrees(np.sqrt(angles_rad2.clip(0)))
        return Radii(joint_mm, depth_mm, rig.vertex_shares @ joint_mm, angle_deg)

    whole, angles = output.joint_spread_m**2, output.angle_spread_rad(rig) ** 2
    seen, apart = 3 * output.aleatoric_m2, output.pose_variances
    return [radii(whole, angles), radii(whole - seen - MODEL_ERROR_M**2, apart), radii(seen, angles - apart)]
