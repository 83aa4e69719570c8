"""From the crop's weak perspective to a place in front of a pinhole camera."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from jaxtyping import Float

from handkb.estimate.hand import Interval
from handkb.hand.camera import Camera
from handkb.hand.skeleton import Side, bone_length_m, reflection
from handkb.imaging.crop import Crop
from handkb.imaging.photo import Photo
from handkb.runtime.ensemble import EnsembleOutput
from handkb.support.errors import InputError

GUESSED_MIN_DISTANCE_M = 0.7
"""A hand that fills a photo without EXIF is more often a crop than a close-up."""
FIT_SIGMA, LENGTH_SIGMAS, FOCAL_SIGMAS = 0.06, (0.08, 0.02), {"given": 0.0, "exif": 0.03, "guess": 0.4}
"""Assumed deviations of log depth: from a fit that was not calibrated; from an adult's hand length, unknown and
measured; from the focal length."""
_Z = NormalDist().inv_cdf(0.95)
LENGTHS_M = (0.05, 0.3)


def photo_camera(photo: Photo, pixels_per_metre: float) -> Camera:
    """From EXIF's focal length, or else a guess. In a photo that may be a crop, EXIF's counts as a guess."""
    guess = guessed_camera(photo.pixels.shape[1::-1], pixels_per_metre)
    if not photo.focal_px:
        return guess
    return replace(guess, fx=photo.focal_px, fy=photo.focal_px, source="guess" if photo.maybe_cropped else "exif")


def guessed_camera(size_px: tuple[float, ...], pixels_per_metre: float) -> Camera:
    """A normal lens, made longer if it would put the largest hand very near."""
    width, height = map(float, size_px)
    focal = max(math.hypot(width, height), float(GUESSED_MIN_DISTANCE_M * pixels_per_metre))
    return Camera(focal, focal, (width - 1) / 2, (height - 1) / 2, "guess")


def wrist_transform(output: EnsembleOutput, crop: Crop, side: Side, camera: Camera) -> Float[np.ndarray, "4 4"]:
    """T_camera_wrist. A crop shows the hand as a camera would that had turned towards it."""
    keypoints_px = crop.to_photo(output.keypoints)
    unturn = np.eye(3)
    unturn[:2, :2] = crop.axes
    linear = camera.facing(keypoints_px.mean(0)) @ unturn @ output.rotation
    transform = np.eye(4)
    transform[:3, :3] = linear @ reflection(side)
    transform[:3, 3] = camera.locate(output.mean.joints_m @ linear.T, keypoints_px)
    return transform


def relative_radius(joints_m: Float[np.ndarray, "21 3"], joint_radius_mm: Float[np.ndarray, "21"]) -> float:
    """The mean radius over the hand's length. The wrist's depth is about as unsure as that."""
    return float(joint_radius_mm.mean() / 1000 / bone_length_m(joints_m))


def wrist_depth_m(depth_m: float, camera: Camera, fit_reach: float | None = None, measured: bool = False) -> Interval:
    """A hand looks the same if it is larger and further away, or further away behind a longer lens.

    `fit_reach` is the 90 % point of the error of log depth that would remain if size and lens were known.
    """
    reach = math.hypot(fit_reach or _Z * FIT_SIGMA, _Z * LENGTH_SIGMAS[measured], _Z * FOCAL_SIGMAS[camera.source])
    return Interval(depth_m, depth_m / math.exp(reach), depth_m * math.exp(reach))


def check_length(length_m: float | None) -> float | None:
    if length_m is not None and not LENGTHS_M[0] <= length_m <= LENGTHS_M[1]:
        raise InputError(
            f"a hand length of {length_m:g} m is outside {LENGTHS_M[0]} to {LENGTHS_M[1]} m; check its unit"
        )
    return length_m
