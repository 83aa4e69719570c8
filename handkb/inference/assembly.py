"""The last step: from the ensemble's answer for one crop to a `Hand` before a camera."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from handkb.hand.camera import Camera
from handkb.hand.posing import PosedHand, reflection
from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop
from handkb.inference.consensus import Consensus
from handkb.inference.error_bars import aleatoric_m, angle_intervals, error_bars
from handkb.inference.error_cues import error_cues
from handkb.inference.placement import moved_depth_m, relative_radius, wrist_depth_m, wrist_transform
from handkb.inference.refinement import Placement, Seen, separated, towards
from handkb.inference.result import Hand
from handkb.inference.sighting import Sighting
from handkb.inference.verdict import Doubts, judge
from handkb.network.manifest import Calibration
from handkb.network.runtime import Answer, Posture, Rig, Runtime

PRIOR_SHARE = 0.6
"""In refinement, this share of an angle's spread stands as its deviation."""


class Target(NamedTuple):
    crop: Crop
    side: Side
    score: float
    encoded: np.ndarray | None = None
    """The runtime's row for the crop, if finding the hand has already computed it."""
    sighting: Sighting | None = None
    """The finder's reading of this hand."""
    side_in_doubt: bool = False


@dataclass(frozen=True)
class Assembler:
    runtime: Runtime
    calibration: Calibration
    refine: bool
    camera: Camera
    size_px: tuple[int, ...] | None
    """The photo's width and height."""

    def hand(self, target: Target, answer: Answer, reading: Consensus, given_px: np.ndarray | None = None) -> Hand:
        """`given_px` are the keypoints that the answer was fitted to, if it is not of a photo. NaN is a missing one."""
        rig, sighting, seen_px = self.runtime.rig, target.sighting, given_px
        hidden = self._hidden(target, reading) if given_px is None else np.isnan(given_px[:, 0]).astype(float)
        if seen_px is None:
            seen_px = sighting.keypoints_px if sighting else np.full((21, 2), np.nan)
        misses = np.nan_to_num(np.linalg.norm(target.crop.from_photo(seen_px) - reading.keypoints, axis=-1))
        cues = error_cues(answer, reading, hidden, misses, sighting)
        occlusion = max(sighting.occluded if sighting else 0.0, float(hidden.max()))
        bars = error_bars(answer, reading, hidden, occlusion, cues, rig, self.calibration)
        posture = Posture(answer.pose, answer.joints_m, answer.vertices_m, answer.bone_rotations)
        transform = wrist_transform(reading, target.crop, target.side, self.camera)
        if self.refine:
            posture, transform = self._refined(target, answer, reading, posture, transform)
        epistemic_mm = 1000 * reading.epistemic_m
        doubts = Doubts(target.score, epistemic_mm, hidden, target.side_in_doubt, sighting.crowded if sighting else 0.0)
        verdict, reason = judge(bars.whole.joint_mm, doubts, self.calibration)
        wrist = self.calibration.wrist and self.calibration.wrist * relative_radius(
            answer.joints_m, bars.whole.joint_mm
        )
        return Hand(
            side=target.side,
            score=target.score,
            **geometry(posture, answer.shape, transform, target.side, self.camera, rig),
            joint_radius_mm=bars.whole.joint_mm,
            vertex_radius_mm=bars.whole.vertex_mm,
            keypoint_radius_px=bars.keypoints * target.crop.size_px / 2,
            epistemic_mm=epistemic_mm,
            angles_deg=angle_intervals(posture.pose, bars.angle_sides_deg, rig),
            member_poses=answer.member_poses + (posture.pose - answer.pose),
            depth_radius_mm=bars.whole.depth_mm,
            epistemic=bars.epistemic,
            aleatoric=bars.aleatoric,
            aleatoric_mm=1000 * aleatoric_m(answer),
            hidden=hidden,
            verdict=verdict,
            reason=reason,
            wrist_depth_m=wrist_depth_m(float(transform[2, 3]), self.camera, wrist),
            hand_model=self.runtime.hand_model,
            occlusion=occlusion,
            error_cues=cues,
        )

    def _hidden(self, target: Target, reading: Consensus) -> np.ndarray:
        """Covered, or beyond the photo's edge by more than a finger's width."""
        points_px = target.crop.to_photo(reading.keypoints)
        beyond_px = np.maximum(-points_px, points_px - (self.size_px or np.inf)).max(-1)
        outside = (beyond_px / (0.03 * target.crop.size_px)).clip(0, 1)
        return outside if target.sighting is None else np.maximum(outside, target.sighting.hidden)

    def _refined(
        self,
        target: Target,
        answer: Answer,
        reading: Consensus,
        posture: Posture,
        transform: np.ndarray,
    ) -> tuple[Posture, np.ndarray]:
        rig, posed = self.runtime.rig, partial(self.runtime.posture, shape=answer.shape)
        variances = np.square(PRIOR_SHARE * reading.angle_spread_rad).ravel()
        pose, placement = posture.pose, Placement.of(transform, target.side)
        if target.sighting is not None:
            sigmas = answer.member_sigmas.mean(0) / np.sqrt(1.001 - target.sighting.hidden)
            seen = Seen(target.sighting.keypoints_px, sigmas * target.crop.size_px / 2)
            pose, placement = towards(seen, posture, placement, variances, rig, self.camera)
        return separated(posed(pose), variances, rig, posed), placement.transform(target.side)


def geometry(
    posture: Posture, shape: np.ndarray, transform: np.ndarray, side: Side, camera: Camera, rig: Rig
) -> dict[str, Any]:
    """The fields of a `Hand` that say where it is."""
    posed = PosedHand(posture.joints_m, posture.vertices_m, rig.faces).placed(transform, side)
    return posed._asdict() | {
        "keypoints_px": camera.project(posed.joints_m),
        "pose": posture.pose,
        "shape": shape,
        "bone_rotations": posture.bone_rotations,
        "T_camera_wrist": transform,
        "camera": camera,
    }


def reposed(
    hand: Hand, runtime: Runtime, pose: np.ndarray, shape: np.ndarray, rotation: np.ndarray, knuckle_m: np.ndarray
) -> Hand:
    """With other parameters, its middle knuckle at `knuckle_m`, and the same error bars."""
    posture, transform = runtime.posture(pose, shape), np.eye(4)
    transform[:3, :3], transform[:3, 3] = rotation, knuckle_m - rotation @ reflection(hand.side) @ posture.joints_m[9]
    value, *ends = np.array(list(hand.angles_deg.values())).T.reshape(3, 15, 3)
    at_limit = np.isclose(ends, np.degrees([runtime.rig.low_rad, runtime.rig.high_rad]))
    sides_deg = np.abs(ends - value)
    sides_deg = np.where(at_limit, np.maximum(sides_deg, sides_deg[::-1]), sides_deg)  # A limit cut that side short.
    return replace(
        hand,
        **geometry(posture, shape, transform, hand.side, hand.camera, runtime.rig),
        angles_deg=angle_intervals(posture.pose, sides_deg, runtime.rig),
        wrist_depth_m=moved_depth_m(hand.wrist_depth_m, float(transform[2, 3])),
        member_poses=hand.member_poses + (posture.pose - hand.pose),
    )
