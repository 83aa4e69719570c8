"""A `Hand` for 21 3D points from any source. Its error bars say how closely the hand model follows those points."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from handkb.estimate.error_bars import ANGLE_FLOOR_DEG, angle_intervals
from handkb.estimate.fitting import Measurement, Similarity, Solution, solve
from handkb.estimate.hand import Hand, Verdict
from handkb.estimate.misfit import BETTER_ORDER, misfit, why_no_hand
from handkb.estimate.pinch import pinches_mm, skin_gaps_m
from handkb.estimate.placement import LENGTHS_M, guessed_camera
from handkb.estimate.refinement import Placement, resolve_collisions
from handkb.estimate.verdict import PROMISED_MM
from handkb.hand.alignment import align
from handkb.hand.conventions import Convention, joint_map
from handkb.hand.gestures import GESTURES, gesture
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import JOINT_KEYPOINTS, SHAPE_VALUES, Side, bone_length_m, reflection
from handkb.runtime.ensemble import MODEL_ERROR_M
from handkb.support.errors import InputError

STEPS, SIGMA_M, WIDE_RAD = 20, 0.002, 1.0
PICTURE_PX = (640, 480)
"""There is no photo. `keypoints_px` are those of a normal lens and a picture of this size."""
_PALM, _ENDS = [0, 1, 5, 9, 13, 17], np.array(JOINT_KEYPOINTS[1:]) + 1


def hand_from_joints(rig: Rig, joints_m: ArrayLike, side: Side, convention: Convention, usual_misfit: float) -> Hand:
    points_m, mapping = _checked(joints_m), joint_map(rig.name, convention)
    skeleton, placement = fit_joints(rig, points_m, side, mapping)
    fitted_m = placement(mapping @ skeleton.joints_m)
    radii_m = np.hypot(np.linalg.norm(fitted_m - points_m, axis=-1), MODEL_ERROR_M)
    lengths_m = np.linalg.norm(fitted_m[_ENDS] - fitted_m[_ENDS - 1], axis=-1)
    reaches_deg = np.hypot(np.degrees(radii_m[_ENDS] / lengths_m), ANGLE_FLOOR_DEG)[:, None].repeat(3, 1)
    transform = Placement(placement.linear / placement.scale, placement.translation_m).transform(side)
    mesh = rig.mesh(skeleton, transform * ([placement.scale] * 3 + [1]), side)
    verdict, reason = _judged(rig, points_m, fitted_m, side, mapping, usual_misfit)
    camera, in_front = guessed_camera(PICTURE_PX, 0), mesh.vertices_m[:, 2].min() > 0
    return Hand(
        side=side,
        score=1.0,
        keypoints_px=camera.project(mesh.joints_m) if in_front else np.full((21, 2), np.nan),
        **mesh._asdict(),
        joint_radius_mm=1000 * radii_m,
        vertex_radius_mm=1000 * rig.vertex_shares @ radii_m,
        keypoint_radius_px=camera.fx * radii_m / mesh.joints_m[:, 2] if in_front else np.full(21, np.nan),
        depth_radius_mm=1000 * radii_m,
        epistemic_mm=0.0,
        angles_deg=angle_intervals(skeleton.pose, np.stack([reaches_deg] * 2), rig),
        pose=skeleton.pose,
        shape=skeleton.shape,
        T_camera_wrist=transform,
        camera=camera,
        member_poses=skeleton.pose[None],
        verdict=verdict,
        reason=reason,
        scale=placement.scale,
        bone_rotations=skeleton.bone_rotations,
        hand_model=rig.name,
        pinch_mm=pinches_mm(mesh.vertices_m, 1000 * radii_m, rig),
    )


def fit_joints(rig: Rig, points_m: np.ndarray, side: Side, mapping: np.ndarray) -> tuple[PosedSkeleton, Similarity]:
    """Each digit starts as in the everyday gesture that comes nearest to it, once the palms are aligned."""
    starts = _gestures(rig)
    mirrored_m = mapping @ starts.joints_m @ reflection(side)
    misses_m = np.linalg.norm(align(mirrored_m[:, _PALM], points_m[_PALM], also=mirrored_m) - points_m, axis=-1)
    nearest = misses_m[:, 1:].reshape(-1, 5, 4).sum(-1).argmin(0)
    skeleton = rig.within_limits(starts.pose[nearest.repeat(3), range(15)])
    start = Solution(skeleton, [Similarity.between(mapping @ skeleton.joints_m, points_m, reflection(side))])
    seen = Measurement(points_m, np.eye(63) / SIGMA_M, joint_map=mapping)
    sigmas = np.repeat([WIDE_RAD, 1.0], [45, SHAPE_VALUES])
    skeleton, (placement,), _ = solve([seen], start, sigmas, rig, STEPS)
    return resolve_collisions(skeleton, np.square(rig.high_rad - rig.low_rad).ravel() / 100, rig), placement


def true_gaps_m(rig: Rig, joints_m: np.ndarray, convention: Convention) -> np.ndarray:
    """From the thumb's skin to each finger's, on the hand that fits a right hand's true joints."""
    skeleton, placement = fit_joints(rig, joints_m, "right", joint_map(rig.name, convention))
    return placement.scale * skin_gaps_m(rig.skin(skeleton), rig)


def _judged(
    rig: Rig, points_m: np.ndarray, fitted_m: np.ndarray, side: Side, mapping: np.ndarray, usual_misfit: float
) -> tuple[Verdict, str]:
    def rough_misfit(points: np.ndarray) -> float:
        aligned_m = align(mapping @ _gestures(rig).joints_m, points, reflect=True)
        return min(misfit(points, each) for each in aligned_m)

    found, other = misfit(points_m, fitted_m), "left" if side == "right" else "right"
    skeleton, placement = fit_joints(rig, points_m, other, mapping)  # type: ignore[arg-type]
    mirrored = misfit(points_m, placement(mapping @ skeleton.joints_m))
    if mirrored < min(BETTER_ORDER * found, usual_misfit):
        return "unlike the training data", f"a {other} hand fits the points far better; or their axes are left-handed"
    if reason := why_no_hand(points_m, found, usual_misfit, rough_misfit):
        return "unlike the training data", reason
    mean_mm = 1000 * np.linalg.norm(fitted_m - points_m, axis=-1).mean()
    return (
        "reliable" if mean_mm <= PROMISED_MM else "uncertain",
        f"it follows the points to {mean_mm:.1f} mm on average",
    )


@cache
def _gestures(rig: Rig) -> PosedSkeleton:
    return rig.within_limits(np.stack(list(map(gesture, GESTURES))), np.zeros((len(GESTURES), SHAPE_VALUES)))


def _checked(joints_m: ArrayLike) -> np.ndarray:
    try:
        points_m = np.array(joints_m, float)
    except (TypeError, ValueError) as error:
        raise InputError("joints_m must be 21 points, each x, y and z") from error
    if points_m.shape != (21, 3):
        raise InputError(f"joints_m has shape {points_m.shape}; expected (21, 3)")
    if not np.isfinite(points_m).all():
        raise InputError(f"joints_m lacks a finite point in row {np.isfinite(points_m).all(-1).argmin()}")
    # Points in a wrong order make a long middle finger, so the upper bound is on their extent.
    if bone_length_m(points_m) < LENGTHS_M[0] or np.ptp(points_m, axis=0).max() > LENGTHS_M[1]:
        raise InputError(f"joints_m make a hand {bone_length_m(points_m):.3g} long; they must be in metres")
    return points_m
