"""A `Hand` for 21 keypoints from any source. The fits that explain them stand in for the ensemble's members."""

import json
from dataclasses import replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from handkb.estimate.assembly import Estimate, HandCrop, assemble
from handkb.estimate.lifting import Fit, Lifter
from handkb.estimate.misfit import misfit, why_no_hand
from handkb.estimate.placement import guessed_camera
from handkb.estimate.refinement import Keypoints, resolve_collisions
from handkb.hand.camera import Camera
from handkb.hand.rig import Rig
from handkb.hand.skeleton import SIDES, Side, reflection
from handkb.imaging.crop import Crop
from handkb.runtime.ensemble import EnsembleOutput
from handkb.runtime.manifest import Calibration
from handkb.support.errors import InputError

MIN_POINTS, MEMBERS, CLEAR_COST = 6, 5, 3.0
SIGMA, DEPTH_SIGMA = 0.035, 0.3
"""In halves of a crop that is 1.6 times as wide as the points. Depth is not seen at all."""
HAND_M = 0.16
ASSET = Path(__file__).with_name("assets") / "keypoints.json"


class KeypointCalibration(NamedTuple):
    """`tools/train_keypoint_errors.py` fits it."""

    calibration: Calibration
    usual_misfit: float
    """The `misfit` that few real hands' keypoints exceed."""


@cache
def shipped_calibration() -> KeypointCalibration:
    record = json.loads(ASSET.read_text())
    return KeypointCalibration(Calibration(**record["calibration"]), record["usual_misfit"])


def estimate_from_keypoints(
    rig: Rig,
    keypoints_px: ArrayLike,
    side: Side | None,
    camera: Camera | None,
    size_px: tuple[int, int] | None,
    fitted: KeypointCalibration | None = None,
) -> Estimate:
    (calibration, usual_misfit), points_px = fitted or shipped_calibration(), _checked(keypoints_px)
    known = np.isfinite(points_px).all(-1)
    low, high = points_px[known].min(0), points_px[known].max(0)
    crop = Crop(tuple((low + high) / 2), 1.6 * max(high - low))
    if size_px is not None:
        if np.shape(size_px) != (2,) or not all(isinstance(n, Real) and n >= 1 for n in size_px):
            raise InputError(f"size_px is {size_px}; expected the width and the height, as in image.shape[1::-1]")
        camera = camera and camera.for_picture(tuple(size_px))
    camera = camera or guessed_camera(size_px or tuple(low + high + 1), max(high - low) / HAND_M)
    seen, lifter = (
        Keypoints(np.nan_to_num(points_px), np.where(known, SIGMA * crop.size_px / 2, np.inf)),
        Lifter(rig),
    )
    fits = [fit for each in SIDES if side in (None, each) for fit in lifter.fits(seen, each, camera)]
    best, *others = sorted(fits, key=lambda fit: fit.cost)
    if not np.isfinite(best.cost):
        raise InputError("no hand in front of this camera has these keypoints; check that they are in its pixels")
    doubt = any(fit.side != best.side and fit.cost < best.cost + CLEAR_COST for fit in others)
    crop = replace(crop, mirrored=best.side == "left")
    output = _as_ensemble(_drawn([best, *(fit for fit in others if fit.side == best.side)]), crop, camera)
    source = HandCrop(crop, best.side, 1.0, side_in_doubt=doubt)
    estimate = assemble(source, output, points_px, 1.0 - known, camera, rig, calibration)
    skeleton = resolve_collisions(best.skeleton, np.square(np.radians(estimate.bars.aleatoric.angle_deg)).ravel(), rig)
    estimate = replace(estimate, skeleton=skeleton, T_camera_wrist=best.placement.transform(best.side))
    fitted_px = camera.project(skeleton.joints_m @ best.placement.linear.T + best.placement.translation_m)
    reason = why_no_hand(points_px, misfit(points_px, fitted_px), usual_misfit, lifter.rough_misfit)
    return replace(estimate, verdict="unlike the training data", reason=reason) if reason else estimate


def _checked(keypoints_px: Any) -> np.ndarray:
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


def _drawn(fits: list[Fit]) -> list[Fit]:
    """The best first, and each as often as its tempered posterior says."""
    weights = np.exp((fits[0].cost - np.array([fit.cost for fit in fits])) / CLEAR_COST)
    return [fits[n] for n in np.searchsorted(weights.cumsum(), np.arange(MEMBERS) / MEMBERS * weights.sum())]


def _as_ensemble(members: list[Fit], crop: Crop, camera: Camera) -> EnsembleOutput:
    to_crop, best = reflection(members[0].side) @ camera.facing(np.array(crop.centre_px)).T, members[0].skeleton
    placed_m = np.stack(
        [fit.skeleton.joints_m @ fit.placement.linear.T + fit.placement.translation_m for fit in members]
    )
    return EnsembleOutput(
        mean=best,
        member_poses=np.stack([fit.skeleton.pose for fit in members]),
        member_joints_m=np.stack([fit.skeleton.joints_m for fit in members]),
        member_rotations=np.stack([to_crop @ fit.placement.linear for fit in members]),
        member_scales=camera.fx / placed_m[..., 2:].mean(1) / (crop.size_px / 2),
        member_keypoints=crop.from_photo(camera.project(placed_m)),
        member_sigmas=np.full((MEMBERS, 21), SIGMA),
        member_depth_sigmas=np.full((MEMBERS, 21), DEPTH_SIGMA),
    )
