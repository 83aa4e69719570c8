"""An estimate as the vector that a tracker smooths, and the way back, on which its error bars grow."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from handkb.estimate.assembly import Estimate
from handkb.estimate.fusion import joints_m
from handkb.estimate.hand import Radii
from handkb.estimate.pinch import TOUCH_M, skin_gaps_m, tip_offsets
from handkb.estimate.refinement import OVERLAP_M
from handkb.hand.alignment import align, nearest_rotation
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import bone_length_m
from handkb.track.smoothing import Reading

NEAR_M = 0.035
"""The skin is consulted about a touch only where two tips are this near, since it takes time."""
GAPS_M = (TOUCH_M / 2, TOUCH_M)
"""A gap below the first is reported as zero, and one below the second counts as a touch."""
SLACK_M = 0.001
"""Digits may sink this much further into each other than the frame showed."""


def reading_of(estimate: Estimate) -> Reading:
    """Returns the 45 angles, the wrist's rotation matrix, the ray to the middle knuckle, and its log depth."""
    (x, y, depth_m), skeleton, bounds = estimate.knuckle_m, estimate.skeleton, estimate.bars.whole
    place = [x / depth_m, y / depth_m, np.log(depth_m)]
    radius_m = bounds.joint_mm.mean() / 1000
    turn = 2 * radius_m / bone_length_m(skeleton.joints_m)
    return Reading(
        np.concatenate([skeleton.pose.ravel(), estimate.T_camera_wrist[:3, :3].ravel(), place]),
        np.concatenate([np.radians(bounds.angle_deg).ravel(), [turn] * 9, [radius_m / depth_m] * 2, [turn]]),
    )


def with_values(shown: Estimate, values: Float[np.ndarray, "57"], shape: np.ndarray, scale: float | None) -> Estimate:
    """Returns what a frame has `shown`, moved to these values of `reading_of`, with its track's shape and scale.

    The frame's own angles stay where others would open a pinch, or push digits into each other. Each bound grows by as
    much as its value has moved, so it holds whatever the frame's own bound held.
    """
    rig, bars, sized = shown.rig, shown.bars, replace(shown, scale=scale)
    rotation = nearest_rotation(values[45:54].reshape(3, 3))
    moved = sized.moved(values[:45].reshape(15, 3), shape, rotation, np.append(values[54:56], 1) * np.exp(values[56]))
    skeleton = moved.skeleton if shown.filled else _still_touching(moved.skeleton, shown.skeleton, rig)
    if (depth_m := _overlap_m(skeleton, rig)) > OVERLAP_M and depth_m > _overlap_m(shown.skeleton, rig) + SLACK_M:
        skeleton = rig.skeleton(shown.skeleton.pose, shape)
    moved = replace(moved, skeleton=skeleton)  # No angle moves the middle knuckle, so the wrist stays where it is.

    shifts_mm = 1000 * (align(skeleton.joints_m, shown.skeleton.joints_m) - shown.skeleton.joints_m)
    joint_mm, angle_deg = np.linalg.norm(shifts_mm, axis=-1), np.degrees(np.abs(skeleton.pose - shown.skeleton.pose))
    growth = (joint_mm, joint_mm, rig.vertex_shares @ joint_mm, angle_deg)
    before_m, after_m = points_m = np.array([joints_m(shown), joints_m(moved)])
    before_px, after_px = shown.camera.project(points_m)
    bars = bars._replace(
        whole=Radii(*map(np.add, bars.whole, growth)),
        keypoints=bars.keypoints + np.linalg.norm(after_px - before_px, axis=-1) / (shown.source.crop.size_px / 2),
        angle_sides_deg=bars.angle_sides_deg + angle_deg,
    )
    reach = shown.wrist_reach and shown.wrist_reach + abs(np.log(abs(after_m[0, 2] / before_m[0, 2])))
    return replace(moved, bars=bars, wrist_reach=reach)


def _overlap_m(skeleton: PosedSkeleton, rig: Rig) -> float:
    overlaps_m, _ = rig.spheres.overlaps_m(rig.spheres.centres_m(skeleton.joints_m, skeleton.bone_rotations))
    return float(overlaps_m.max(initial=0))


def _still_touching(smoothed: PosedSkeleton, shown: PosedSkeleton, rig: Rig) -> PosedSkeleton:
    """Where smoothing opens a pinch, the thumb and that finger keep the frame's own angles."""
    opened = np.linalg.norm(tip_offsets(shown.joints_m), axis=-1) < NEAR_M
    if opened.any():
        opened &= (grade := np.digitize(skin_gaps_m(rig.skin(smoothed), rig), GAPS_M)) > 0
        if opened.any():
            opened &= grade > np.digitize(skin_gaps_m(rig.skin(shown), rig), GAPS_M)
    if not opened.any():
        return smoothed
    return rig.skeleton(np.where(np.append(True, opened).repeat(3)[:, None], shown.pose, smoothed.pose), smoothed.shape)
