"""A posterior's mean as the vector that a tracker smooths, and the way back, on which its covariance grows."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from handkb.estimate.finish import TOUCH_M, TWO_SIDED
from handkb.estimate.posterior import KNUCKLE, Posterior, relative_sigma
from handkb.estimate.solve import OVERLAP_M
from handkb.hand.alignment import nearest_rotation
from handkb.hand.kinematics import unaligned
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import bone_length_m
from handkb.track.smoothing import Reading

NEAR_M = 0.035
"""The skin is consulted about a touch only where two tips are this near, since it takes time."""
GAPS_M = (TOUCH_M / 2, TOUCH_M)
"""A gap below the first is reported as zero, and one below the second counts as a touch."""
SLACK_M = 0.001
"""Digits may sink this much further into each other than the frame showed."""


def reading_of(posterior: Posterior) -> Reading:
    """Returns the 45 angles, the wrist's rotation matrix, the ray to the middle knuckle, its log depth, and the
    forearm's direction."""
    x, y, depth_m = (joints_m := posterior.joints_m)[KNUCKLE]
    place, share = [x / depth_m, y / depth_m, np.log(depth_m)], relative_sigma(posterior.covariance, joints_m)
    sigmas: list[ArrayLike] = [
        posterior.angle_sigmas.ravel(),
        [2 * share] * 9,
        [share * bone_length_m(joints_m) / depth_m] * 2,
        [2 * share],
        [posterior.forearm_sigma] * 3,
    ]
    values = np.concatenate([posterior.skeleton.pose.ravel(), posterior.rotation.ravel(), place, posterior.forearm])
    return Reading(values, TWO_SIDED * np.concatenate(sigmas))


def with_values(shown: Posterior, values: Float[np.ndarray, "60"], shape: np.ndarray, scale: float | None) -> Posterior:
    """Returns what a frame has `shown`, moved to these values of `reading_of`, with its track's shape and scale.

    The frame's own angles stay where others would open a pinch, or push digits into each other. The covariance is that
    of the frame's own belief about the new mean, so it gains the square of the move.
    """
    rig, sized = shown.rig, replace(shown.resized(scale), views=shown.views) if scale else shown
    rotation = nearest_rotation(values[45:54].reshape(3, 3))
    moved = sized.moved(values[:45].reshape(15, 3), shape, rotation, np.append(values[54:56], 1) * np.exp(values[56]))
    skeleton = moved.skeleton if shown.filled else _still_touching(moved.skeleton, shown.skeleton, rig)
    if (depth_m := _overlap_m(skeleton, rig)) > OVERLAP_M and depth_m > _overlap_m(shown.skeleton, rig) + SLACK_M:
        skeleton = rig.skeleton(shown.skeleton.pose, shape)
    before_m, after_m = (each.joints_m @ moved.placement[:3, :3].T for each in (shown.skeleton, skeleton))
    move_m = unaligned((after_m - before_m).reshape(63, 1), after_m)
    return replace(
        moved,
        skeleton=skeleton,  # No angle moves the middle knuckle, so the wrist stays where it is.
        covariance=moved.covariance + move_m @ move_m.T,
        angle_sigmas=np.hypot(moved.angle_sigmas, skeleton.pose - shown.skeleton.pose),
        forearm=(forearm := values[57:] / np.linalg.norm(values[57:])),
        forearm_sigma=float(np.hypot(shown.forearm_sigma, np.linalg.norm(forearm - shown.forearm))),
        wrist_reach=shown.wrist_reach + abs(np.log(abs(moved.placement[2, 3] / shown.placement[2, 3]))),
    )


def _overlap_m(skeleton: PosedSkeleton, rig: Rig) -> float:
    overlaps_m, _ = rig.spheres.overlaps_m(rig.spheres.centres_m(skeleton.joints_m, skeleton.bone_rotations))
    return float(overlaps_m.max(initial=0))


def _still_touching(smoothed: PosedSkeleton, shown: PosedSkeleton, rig: Rig) -> PosedSkeleton:
    """Where smoothing opens a pinch, the thumb and that finger keep the frame's own angles."""
    opened = np.linalg.norm(shown.joints_m[8::4] - shown.joints_m[4], axis=-1) < NEAR_M
    if opened.any():
        opened &= (grade := np.digitize(rig.skin_gaps_m(rig.skin(smoothed)), GAPS_M)) > 0
        if opened.any():
            opened &= grade > np.digitize(rig.skin_gaps_m(rig.skin(shown)), GAPS_M)
    if not opened.any():
        return smoothed
    return rig.skeleton(np.where(np.append(True, opened).repeat(3)[:, None], shown.pose, smoothed.pose), smoothed.shape)
