"""Posteriors without a photo: for 21 keypoints, or for 21 3D joints, from any source."""

from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from handkb.detect.detection import CLEAR_ODDS, choose_side
from handkb.estimate.finish import LENGTHS_M, PROMISED_MM, radius
from handkb.estimate.lifting import Lifter
from handkb.estimate.misfit import BETTER_ORDER, misfit, why_no_hand
from handkb.estimate.posterior import Posterior, angle_sigmas, guessed_camera, relative_sigma
from handkb.estimate.solve import BODY, in_contact, joints, placement_between, prior, settled, solve
from handkb.hand.alignment import align
from handkb.hand.camera import Camera
from handkb.hand.conventions import Convention, joint_map
from handkb.hand.gestures import GESTURES, gesture
from handkb.hand.kinematics import unaligned
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import BONE_VALUES, SHAPE_VALUES, SIDES, Side, bone_length_m, reflection
from handkb.runtime.calibration import Calibration
from handkb.support.errors import InputError

MIN_POINTS, MEMBERS, CLEAR_COST = 6, 5, 3.0
"""A fit whose cost is higher by the last is clearly worse."""
SIGMA, HAND_M = 0.028, 0.16
"""A keypoint's deviation, as a share of the points' extent; and a typical such extent."""
STEPS, JOINT_SIGMA_M, MODEL_ERROR_M = 20, 0.002, 0.004
"""The last is what no fit can know: sources of truth place a joint differently."""
PICTURE_PX = (640, 480)
"""Joints have no photo. Their `keypoints_px` are those of a normal lens and a picture of this size."""
_PALM = [0, 1, 5, 9, 13, 17]


def posterior_from_keypoints(
    rig: Rig,
    calibration: Calibration,
    keypoints_px: ArrayLike,
    side: Side | None,
    camera: Camera | None,
    size_px: tuple[int, int] | None,
) -> Posterior:
    """Laplace's approximation at the best fit. The other fits that explain the points stand in for the members."""
    known = np.isfinite(points_px := _checked_keypoints(keypoints_px)).all(-1)
    low, high = points_px[known].min(0), points_px[known].max(0)
    if size_px is not None:
        if np.shape(size_px) != (2,) or not all(isinstance(n, Real) and n >= 1 for n in size_px):
            raise InputError(f"size_px is {size_px}; expected the width and the height, as in image.shape[1::-1]")
        camera = camera and camera.for_picture(tuple(size_px))
    camera, lifter = camera or guessed_camera(size_px or tuple(low + high + 1), max(high - low) / HAND_M), Lifter(rig)
    seen = np.nan_to_num(points_px), np.where(known, SIGMA * max(high - low), np.inf)
    fits = {each: lifter.fits(*seen, each, camera) for each in SIDES if side in (None, each)}
    left, right = (fits[each][0].cost if each in fits else np.inf for each in SIDES)
    if min(left, right) == np.inf:
        raise InputError("no hand in front of this camera has these keypoints; check that they are in its pixels")
    side, in_doubt = choose_side((left - right) * CLEAR_ODDS / CLEAR_COST, side)
    least, skeleton, placement, precision = fits[side][0]
    weights = np.exp((least - np.array([fit.cost for fit in fits[side]])) / CLEAR_COST).cumsum()
    members = [fits[side][n] for n in np.searchsorted(weights, np.arange(MEMBERS) / MEMBERS * weights[-1])]
    linear, joints_m = placement[:3, :3], skeleton.joints_m
    offsets_m = (align(np.stack([fit.skeleton.joints_m for fit in members]), joints_m) - joints_m) @ linear.T
    moves = unaligned((linear @ rig.body_jacobian(skeleton)).reshape(63, BODY), joints_m @ linear.T)
    body = np.eye(BODY)
    body[:45, :45] = np.linalg.inv(precision + 1e-6 * np.eye(len(precision)))[:45, :45]
    covariance = moves @ body @ moves.T + offsets_m.reshape(-1, 63).T @ offsets_m.reshape(-1, 63) / MEMBERS
    posterior = Posterior(
        rig,
        "keypoints",
        side,
        camera,
        skeleton,
        placement,
        covariance,
        angle_sigmas(rig, skeleton, placement, covariance),
        member_offsets_m=offsets_m,
        member_angles=np.stack([fit.skeleton.pose for fit in members]) - skeleton.pose,
        wrist_reach=calibration.wrist * relative_sigma(covariance, joints_m),
        hidden=1.0 - known,
        occlusion=float(not known.all()),
        side_in_doubt=in_doubt,
    )
    found = misfit(points_px, camera.project((posterior := settled(posterior)).joints_m))
    reason = why_no_hand(points_px, found, calibration.usual_keypoint_misfit, lifter.rough_misfit)
    return replace(posterior, verdict="unlike the training data", reason=reason) if reason else posterior


def posterior_from_joints(
    rig: Rig, calibration: Calibration, joints_m: ArrayLike, side: Side, convention: Convention
) -> Posterior:
    """Its covariance says only how closely the hand model follows the points."""
    points_m, mapping = _checked_joints(joints_m), joint_map(rig.name, convention)
    skeleton, placement, fitted_m = fit_joints(rig, points_m, side, mapping)
    misses_m = np.linalg.norm(fitted_m - points_m, axis=-1)
    covariance = np.diag(np.square(np.hypot(misses_m, MODEL_ERROR_M) / radius(np.eye(3))).repeat(3))
    posterior = Posterior(
        rig,
        "joints",
        side,
        guessed_camera(PICTURE_PX, 0),
        skeleton,
        placement,
        covariance,
        angle_sigmas(rig, skeleton, placement, covariance),
        np.zeros((1, 21, 3)),
        np.zeros((1, 15, 3)),
        0.0,
        sized=True,
        verdict="reliable" if 1000 * misses_m.mean() <= PROMISED_MM else "uncertain",
        reason=f"it follows the points to {1000 * misses_m.mean():.1f} mm on average",
    )

    def rough_misfit(points: np.ndarray) -> float:
        return min(misfit(points, each) for each in align(mapping @ _gestures(rig).joints_m, points, reflect=True))

    found, usual, other = misfit(points_m, fitted_m), calibration.usual_joint_misfit, SIDES[side == "left"]
    reason = why_no_hand(points_m, found, usual, rough_misfit)
    if misfit(points_m, fit_joints(rig, points_m, other, mapping)[2]) < min(BETTER_ORDER * found, usual):
        reason = f"a {other} hand fits the points far better; or their axes are left-handed"
    return replace(posterior, verdict="unlike the training data", reason=reason) if reason else posterior


def fit_joints(
    rig: Rig, points_m: np.ndarray, side: Side, mapping: np.ndarray
) -> tuple[PosedSkeleton, np.ndarray, np.ndarray]:
    """The skeleton, its placement, and its joints there in the points' convention.

    Each digit starts as in the everyday gesture that comes nearest to it, once the palms are aligned.
    """
    starts = _gestures(rig)
    mirrored_m = mapping @ starts.joints_m @ reflection(side)
    misses_m = np.linalg.norm(align(mirrored_m[:, _PALM], points_m[_PALM], also=mirrored_m) - points_m, axis=-1)
    nearest = misses_m[:, 1:].reshape(-1, 5, 4).sum(-1).argmin(0)
    skeleton = rig.within_limits(starts.pose[nearest.repeat(3), range(15)])
    terms = (
        joints(rig, points_m, np.eye(63) / JOINT_SIGMA_M, mapping),
        prior(np.append(*skeleton[:2]), np.eye(BODY)),
    )
    placements = [placement_between(mapping @ skeleton.joints_m, points_m, side)]
    sigmas = np.repeat([1.0, 10.0, 1.0], [45, BONE_VALUES, 7])
    skeleton, (placement,), _ = solve(rig, skeleton, placements, terms, sigmas, STEPS)
    skeleton = in_contact(rig, skeleton, (rig.high_rad - rig.low_rad) / 10, np.zeros(4), np.zeros(4))
    return skeleton, placement, mapping @ skeleton.joints_m @ placement[:3, :3].T + placement[:3, 3]


@cache
def _gestures(rig: Rig) -> PosedSkeleton:
    return rig.within_limits(np.stack(list(map(gesture, GESTURES))), np.zeros((len(GESTURES), SHAPE_VALUES)))


def _checked_keypoints(keypoints_px: Any) -> np.ndarray:
    try:
        points = np.array([[np.nan] * 2 if point is None else point for point in keypoints_px], float)
    except (TypeError, ValueError) as error:
        raise InputError("keypoints_px must be 21 points, each x and y, or None or NaN if it is missing") from error
    if points.shape != (21, 2):
        raise InputError(f"keypoints_px has shape {points.shape}; expected (21, 2)")
    if len(known := points[np.isfinite(points).all(-1)]) < MIN_POINTS:
        raise InputError(f"only {len(known)} keypoints are given; a hand needs at least {MIN_POINTS}")
    if np.ptp(known, axis=0).max() < 2:
        raise InputError("the keypoints span under 2 pixels; if they run from 0 to 1, multiply by the photo's size")
    return np.where(np.isfinite(points).all(-1, keepdims=True), points, np.nan)


def _checked_joints(joints_m: ArrayLike) -> np.ndarray:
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
