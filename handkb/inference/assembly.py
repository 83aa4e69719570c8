"""The last step: from the ensemble's answer for one crop to a `Hand` before a camera."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from handkb.hand.camera import Camera
from handkb.hand.posing import PosedHand, reflection
from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop
from handkb.inference.consensus import Consensus
from handkb.inference.error_bars import angle_intervals, error_bars
from handkb.inference.placement import wrist_transform
from handkb.inference.refinement import Placement, Seen, separated, towards
from handkb.inference.result import Hand
from handkb.inference.sighting import Sighting
from handkb.inference.verdict import judge
from handkb.network.manifest import Calibration
from handkb.network.runtime import Answer, Posture, Runtime

PRIOR_SHARE, SEEN_SHARE = 0.3, 1.0
"""In refinement, the shares of an angle's spread and of a keypoint's sigma that stand as their deviations."""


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
    size_px: tuple[int, ...]
    """The photo's width and height."""

    def hand(self, target: Target, answer: Answer, reading: Consensus) -> Hand:
        rig, hidden = self.runtime.rig, self._hidden(target, reading)
        bars = error_bars(answer, reading, hidden, rig, self.calibration)
        posture = Posture(answer.pose, answer.joints_m, answer.vertices_m, answer.bone_rotations)
        transform = wrist_transform(reading, target.crop, target.side, self.camera)
        if self.refine:
            posture, transform = self._refined(target, answer, reading, hidden, posture, transform)
        posed = PosedHand(posture.joints_m, posture.vertices_m, rig.faces).placed(transform, target.side)
        epistemic_mm = 1000 * reading.epistemic_m
        verdict, reason = judge(
            target.score, epistemic_mm, bars.whole.joint_mm, hidden, target.side_in_doubt, self.calibration
        )
        return Hand(
            side=target.side,
            score=target.score,
            keypoints_px=self.camera.project(posed.joints_m),
            joints_m=posed.joints_m,
            vertices_m=posed.vertices_m,
            faces=posed.faces,
            joint_radius_mm=bars.whole.joint_mm,
            vertex_radius_mm=bars.whole.vertex_mm,
            keypoint_radius_px=bars.keypoints * target.crop.size_px / 2,
            epistemic_mm=epistemic_mm,
            angles_deg=angle_intervals(posture.pose, bars.whole.angle_deg, rig),
            pose=posture.pose,
            shape=answer.shape,
            T_camera_wrist=transform,
            camera=self.camera,
            member_poses=answer.member_poses + (posture.pose - answer.pose),
            depth_radius_mm=bars.whole.depth_mm,
            epistemic=bars.epistemic,
            aleatoric=bars.aleatoric,
            hidden=hidden,
            verdict=verdict,
            reason=reason,
        )

    def _hidden(self, target: Target, reading: Consensus) -> np.ndarray:
        """Covered, or beyond the photo's edge by more than a finger's width."""
        points_px = target.crop.to_photo(reading.keypoints)
        beyond_px = np.maximum(-points_px, points_px - self.size_px).max(-1)
        outside = (beyond_px / (0.03 * target.crop.size_px)).clip(0, 1)
        return outside if target.sighting is None else np.maximum(outside, target.sighting.hidden)

    def _refined(
        self,
        target: Target,
        answer: Answer,
        reading: Consensus,
        hidden: np.ndarray,
        posture: Posture,
        transform: np.ndarray,
    ) -> tuple[Posture, np.ndarray]:
        rig, mirror = self.runtime.rig, reflection(target.side)
        posed = partial(self.runtime.posture, shape=answer.shape)
        variances = np.square(PRIOR_SHARE * reading.angle_spread_rad).ravel()
        pose, placement = posture.pose, Placement(transform[:3, :3] @ mirror, transform[:3, 3])
        if target.sighting is not None:
            sigmas_px = SEEN_SHARE * answer.member_sigmas.mean(0) * target.crop.size_px / 2 / np.sqrt(1.001 - hidden)
            seen = Seen(target.sighting.keypoints_px, sigmas_px)
            pose, placement = towards(seen, posture, placement, variances, rig, self.camera)
        moved = np.eye(4)
        moved[:3, :3], moved[:3, 3] = placement.linear @ mirror, placement.translation_m
        return separated(posed(pose), variances, rig, posed), moved
