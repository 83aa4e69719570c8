"""From the crop's weak perspective to a place in front of a pinhole camera."""

import numpy as np
from jaxtyping import Float

from handkb.hand.camera import Camera
from handkb.hand.posing import reflection
from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop
from handkb.imaging.photo import Photo
from handkb.inference.consensus import Consensus

GUESSED_MIN_DISTANCE_M = 0.7
"""A hand that fills a photo without EXIF is more often a crop than a close-up."""


def photo_camera(photo: Photo, pixels_per_metre: float) -> Camera:
    """EXIF's focal length, or else a normal lens, made longer if it would put the largest hand very near."""
    height, width = photo.pixels.shape[:2]
    focal = photo.focal_px or max(float(np.hypot(width, height)), GUESSED_MIN_DISTANCE_M * pixels_per_metre)
    return Camera(focal, focal, (width - 1) / 2, (height - 1) / 2, "exif" if photo.focal_px else "guess")


def wrist_transform(reading: Consensus, crop: Crop, side: Side, camera: Camera) -> Float[np.ndarray, "4 4"]:
    """T_camera_wrist. A crop shows the hand as a camera would that had turned towards it."""
    keypoints_px = crop.to_photo(reading.keypoints)
    unturn = np.eye(3)
    unturn[:2, :2] = crop.axes
    linear = camera.facing(keypoints_px.mean(0)) @ unturn @ reading.rotation
    transform = np.eye(4)
    transform[:3, :3] = linear @ reflection(side)
    transform[:3, 3] = camera.locate(reading.joints_m @ linear.T, keypoints_px)
    return transform
