"""From the ensemble's output for one crop to a hand before a camera: error bars, placement, refinement, verdict."""

from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np
from jaxtyping import Float

from handkb.detect.detection import Detection
from handkb.estimate.error_bars import ErrorBars, aleatoric_m, angle_intervals, error_bars
from handkb.estimate.error_cues import Cues, error_cues
from handkb.estimate.hand import Hand, Radii, Verdict, View
from handkb.estimate.pinch import Contacts, closed, find_contacts, pinches_mm
from handkb.estimate.placement import relative_radius, wrist_depth_m, wrist_transform
from handkb.estimate.refinement import Keypoints, Placement, fit_to_keypoints, resolve_collisions
from handkb.estimate.verdict import Doubts, judge
from handkb.hand.camera import Camera
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import Side, bone_length_m, reflection
from handkb.imaging.crop import Crop
from handkb.runtime.ensemble import EnsembleOutput
from handkb.runtime.manifest import Calibration

PRIOR_SHARE = 0.6
"""In refinement, this share of an angle's spread stands as its standard deviation."""
FINGER_WIDTH = 0.03
"""As a share of the crop. A joint this far beyond the photo's edge counts as hidden."""
KNUCKLE = 9
"""The middle finger's. It moves least when the hand turns or closes."""


class HandCrop(NamedTuple):
    """The part of a photo that a checkpoint reads for one hand."""

    crop: Crop
    side: Side
    score: float
    encoded: np.ndarray | None = None
    """The crop's features, if detecting the hand has already computed them."""
    detection: Detection | None = None
    side_in_doubt: bool = False


@dataclass(frozen=True)
class Estimate:
    """A `Hand` whose mesh is yet to be skinned. A tracker smooths these, and skins only the result."""

    rig: Rig
    skeleton: PosedSkeleton
    T_camera_wrist: Float[np.ndarray, "4 4"]
    camera: Camera
    source: HandCrop
    output: EnsembleOutput
    bars: ErrorBars
    cues: Cues
    doubts: Doubts
    calibration: Calibration
    wrist_reach: float | None
    """The 90 % point of the error of the wrist's log depth, if the size and the lens were known."""
    verdict: Verdict = "reliable"
    reason: str = ""
    """The best verdict that `hand` may give, and why. It judges the radii itself, at the hand's final size."""
    filled: bool = False
    scale: float | None = None
    """The true size over the hand model's, if calibrated views gave it. `hand` applies it, about the camera."""
    views: tuple[View | None, ...] = ()
    contacts: Contacts = Contacts()

    @property
    def knuckle_m(self) -> Float[np.ndarray, "3"]:
        linear, translation_m = Placement.of(self.T_camera_wrist, self.source.side)
        return np.asarray(linear @ self.skeleton.joints_m[KNUCKLE] + translation_m) * (self.scale or 1)

    def moved(self, pose: np.ndarray, shape: np.ndarray, rotation: np.ndarray, knuckle_m: np.ndarray) -> "Estimate":
        """With other parameters and the same error bars."""
        skeleton, transform = self.rig.within_limits(pose, shape), np.eye(4)
        from_wrist_m = rotation @ reflection(self.source.side) @ skeleton.joints_m[KNUCKLE]
        transform[:3, :3], transform[:3, 3] = rotation, knuckle_m / (self.scale or 1) - from_wrist_m
        return replace(self, skeleton=skeleton, T_camera_wrist=transform)

    def hand(self, length_m: float | None = None) -> Hand:
        """A measured `length_m` scales the hand about the camera, which keeps its picture."""
        (pose, shape, joints_m, rotations), bars, source = self.skeleton, self.bars, self.source
        scale = (self.scale or 1.0) if length_m is None else length_m / bone_length_m(joints_m)
        mesh = self.rig.mesh(self.skeleton, scale * self.T_camera_wrist, source.side)
        transform = self.T_camera_wrist.copy()
        transform[:3, 3] *= scale
        whole, epistemic, aleatoric = (Radii(scale * j, scale * d, scale * v, angles) for j, d, v, angles in bars[:3])
        sized = length_m is not None or self.scale is not None
        verdict, reason = judge(whole.joint_mm, self.doubts, self.calibration)
        return Hand(
            side=source.side,
            score=source.score,
            keypoints_px=self.camera.project(mesh.joints_m),
            **mesh._asdict(),
            joint_radius_mm=whole.joint_mm,
            vertex_radius_mm=whole.vertex_mm,
            keypoint_radius_px=bars.keypoints * source.crop.size_px / 2,
            epistemic_mm=scale * self.doubts.epistemic_mm,
            angles_deg=angle_intervals(pose, bars.angle_sides_deg, self.rig),
            pose=pose,
            shape=shape,
            T_camera_wrist=transform,
            camera=self.camera,
            member_poses=self.output.member_poses + (pose - self.output.mean.pose),
            depth_radius_mm=whole.depth_mm,
            epistemic=epistemic,
            aleatoric=aleatoric,
            aleatoric_mm=1000 * scale * aleatoric_m(self.output),
            hidden=self.doubts.hidden,
            verdict=max(verdict, self.verdict, key=get_args(Verdict).index),
            reason="; ".join(filter(None, [self.reason, reason if self.verdict == "reliable" else ""])),
            calibrated=bool(self.calibration.fitted_on),
            wrist_depth_m=wrist_depth_m(float(transform[2, 3]), self.camera, self.wrist_reach, sized),
            scale=scale,
            bone_rotations=rotations,
            hand_model=self.rig.name,
            occlusion=self.doubts.occlusion,
            filled=self.filled,
            error_cues=self.cues,
            pinch_mm=pinches_mm(mesh.vertices_m, whole.joint_mm, self.rig),
            views=tuple(view and view.scaled(scale / (self.scale or 1)) for view in self.views),
        )


def assemble(
    source: HandCrop,
    output: EnsembleOutput,
    seen_px: Float[np.ndarray, "21 2"],
    hidden: Float[np.ndarray, "21"],
    camera: Camera,
    rig: Rig,
    calibration: Calibration,
) -> Estimate:
    """`seen_px` are the keypoints that were detected or given, with NaN for a missing one."""
    seen = source.detection
    misses = np.nan_to_num(np.linalg.norm(source.crop.from_photo(seen_px) - output.keypoints, axis=-1))
    occlusion, crowded = max(seen.occluded if seen else 0.0, float(hidden.max())), seen.crowded if seen else 0.0
    epistemic_mm = 1000 * float(np.sqrt(output.epistemic_m2.mean()))
    doubts = Doubts(source.score, epistemic_mm, hidden, occlusion, source.side_in_doubt, crowded)
    cues = error_cues(output, hidden, misses, seen)
    bars = error_bars(output, doubts, cues, rig, calibration)
    transform = wrist_transform(output, source.crop, source.side, camera)
    reach = calibration.wrist and calibration.wrist * relative_radius(output.mean.joints_m, bars.whole.joint_mm)
    return Estimate(rig, output.mean, transform, camera, source, output, bars, cues, doubts, calibration, reach)


def hidden_joints(source: HandCrop, output: EnsembleOutput, size_px: tuple[int, ...]) -> Float[np.ndarray, "21"]:
    """The probability that each joint is covered, or beyond the edge of a photo of this width and height."""
    points_px = source.crop.to_photo(output.keypoints)
    outside = (np.maximum(-points_px, points_px - size_px).max(-1) / (FINGER_WIDTH * source.crop.size_px)).clip(0, 1)
    return outside if source.detection is None else np.maximum(outside, source.detection.hidden)


def refined(estimate: Estimate, pinches: bool = True) -> Estimate:
    """Moved towards the detected keypoints, within the limits, its digits out of each other, and its pinches closed."""
    rig, source, output, skeleton = estimate.rig, estimate.source, estimate.output, estimate.skeleton
    variances = np.square(PRIOR_SHARE * output.angle_spread_rad(rig)).ravel()
    pose, placement = skeleton.pose, Placement.of(estimate.T_camera_wrist, source.side)
    if source.detection is not None:
        sigmas = output.member_sigmas.mean(0) / np.sqrt(1.001 - source.detection.hidden)
        seen = Keypoints(source.detection.keypoints_px, sigmas * source.crop.size_px / 2)
        pose, placement = fit_to_keypoints(seen, skeleton, placement, variances, rig, estimate.camera)
    skeleton = resolve_collisions(rig.within_limits(pose, skeleton.shape), variances, rig)
    contacts = find_contacts(skeleton, output, source.detection if pinches else None, estimate.bars.whole.joint_mm, rig)
    skeleton = closed(skeleton, contacts, variances, rig)
    return replace(estimate, skeleton=skeleton, T_camera_wrist=placement.transform(source.side), contacts=contacts)
