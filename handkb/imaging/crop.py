"""Rotated square crops. This is the one place where a left hand is mirrored into a right one.

Pixel coordinates put the centre of the top-left pixel at (0, 0). Crop coordinates run from -1 to 1, edge to edge.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from handkb.support.errors import InputError

CROP_SIZE = 224
Image = UInt8[np.ndarray, "height width 3"]

SKIN_RGB = (0.97, 0.73, 0.6)
_PALM_AND_FIRST_JOINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]


@dataclass(frozen=True)
class Crop:
    centre_px: tuple[float, float]
    size_px: float
    angle_rad: float = 0.0
    """Turns the photo's axes, clockwise on screen, into the crop's."""
    mirrored: bool = False
    tinted: bool = False
    """Its pixels take the colour of skin, in which the networks also recognise a glove."""
    reflected: bool = False
    """Beyond its edge the photo is reflected. A last pixel that repeats turns a cut palm into the back of a hand."""

    @classmethod
    def whole(cls, image: Image) -> "Crop":
        height, width = image.shape[:2]
        return cls(((width - 1) / 2, (height - 1) / 2), max(width, height))

    @classmethod
    def of_box(cls, box: Sequence[float], image: Image) -> "Crop":
        """The square around a box given as left, top, right, bottom."""
        try:
            left, top, right, bottom = map(float, box)
        except (TypeError, ValueError) as error:
            raise InputError(f"box is {box!r}; expected four numbers: left, top, right, bottom") from error
        height, width = image.shape[:2]
        if not (left + 2 <= right and top + 2 <= bottom and np.isfinite([left, top, right, bottom]).all()):
            raise InputError(f"box is {box!r}; expected left, top, right, bottom, at least 2 pixels apart")
        if right <= 0 or bottom <= 0 or left >= width or top >= height:
            raise InputError(f"box {box!r} lies outside the {width} x {height} photo")
        return cls(((left + right - 1) / 2, (top + bottom - 1) / 2), max(right - left, bottom - top))

    @classmethod
    def around(cls, keypoints_px: Float[np.ndarray, "21 2"], mirrored: bool = False) -> "Crop":
        """The upright crop that the landmark network was trained on: fingers up, twice the palm's extent."""
        knuckles = (keypoints_px[5] + 2 * keypoints_px[9] + keypoints_px[13]) / 4
        unit = cls((0.0, 0.0), 2.0, upright_angle(keypoints_px[0], knuckles))
        turned = unit.from_photo(keypoints_px)
        low, high = turned[_PALM_AND_FIRST_JOINTS].min(0), turned[_PALM_AND_FIRST_JOINTS].max(0)
        centre = (low + high) / 2 - [0, 0.1 * (high - low)[1]]
        # Fingers that point sideways from a foreshortened palm must stay inside as well.
        size = max(2 * (high - low).max(), 2.1 * np.abs(turned - centre).max(), 4.0)
        x, y = unit.to_photo(centre)
        return cls((float(x), float(y)), float(size), unit.angle_rad, mirrored)

    @classmethod
    def level(cls, points_px: Float[np.ndarray, "n 2"], margin: float) -> "Crop":
        """A square that is not turned, and `margin` times as wide as the points."""
        low, high = points_px.min(0), points_px.max(0)
        return cls(tuple((low + high) / 2), margin * max(*(high - low), 2))

    @cached_property
    def axes(self) -> Float[np.ndarray, "2 2"]:
        """The crop's x and y directions in the photo, as columns."""
        cos, sin, sign = math.cos(self.angle_rad), math.sin(self.angle_rad), -1 if self.mirrored else 1
        return np.array([[sign * cos, -sin], [sign * sin, cos]])

    def to_photo(self, points: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2"]:
        return points @ self.axes.T * (self.size_px / 2) + self.centre_px

    def from_photo(self, points_px: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2"]:
        return (points_px - self.centre_px) @ self.axes / (self.size_px / 2)

    def moved(self, turn_rad: float = 0.0, zoom: float = 1.0, shift: tuple[float, float] = (0.0, 0.0)) -> "Crop":
        """Turned, `zoom` times as wide, and shifted in its own coordinates."""
        x, y = self.to_photo(np.array(shift))
        size_px, angle_rad = self.size_px * zoom, self.angle_rad + turn_rad
        return replace(self, centre_px=(float(x), float(y)), size_px=size_px, angle_rad=angle_rad)

    def flipped(self) -> "Crop":
        return replace(self, mirrored=not self.mirrored)

    def cut(self, image: Image, size: int = CROP_SIZE, replicate: bool = True) -> Image:
        """Resample the photo. Beyond its edge the last pixel repeats, or else it is black."""
        reduction = int(min(self.size_px / size, *image.shape[:2]))
        linear = self.axes * (self.size_px / size)
        origin = self.to_photo(np.full(2, 1 / size - 1))
        if reduction >= 2:  # Bilinear sampling alone would alias.
            image, corner = self._reduced(image, reduction)
            linear, origin = linear / reduction, (origin - corner + 0.5) / reduction - 0.5
        border = cv2.BORDER_REFLECT if self.reflected else cv2.BORDER_REPLICATE
        pixels = cv2.warpAffine(
            image,
            np.column_stack([linear, origin]),
            (size, size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=border if replicate else cv2.BORDER_CONSTANT,
        )
        return skin_tinted(pixels) if self.tinted else pixels

    def _reduced(self, image: Image, factor: int) -> tuple[Image, np.ndarray]:
        """The part of the photo under the crop, averaged in blocks of `factor`, and its top-left pixel."""
        extent = np.array(image.shape[1::-1])
        reach = np.abs(self.axes).sum(1) * self.size_px / 2 + factor
        low = np.clip(self.centre_px - reach, 0, extent - factor).astype(int)
        blocks = np.maximum((np.minimum(self.centre_px + reach, extent) - low) // factor, 1).astype(int)
        high = low + blocks * factor
        part = image[low[1] : high[1], low[0] : high[0]]
        if factor > 4:  # Sixteen pixels of a block are enough, and spare reading all of a large photo.
            part = cv2.resize(part, (2 * blocks).tolist(), interpolation=cv2.INTER_LINEAR)
        return cv2.resize(part, blocks.tolist(), interpolation=cv2.INTER_AREA), low


def flipped_box(box: Sequence[float], image: Image) -> tuple[float, float, float, float]:
    """The same box in the picture's mirror image. A wrong one is named as it was given."""
    Crop.of_box(box, image)
    (left, top, right, bottom), width = map(float, box), image.shape[1]
    return width - right, top, width - left, bottom


def skin_tinted(image: Image) -> Image:
    """Each pixel's brightest channel, in the colour of skin."""
    red, green, blue = cv2.split(image)
    brightest = cv2.max(cv2.max(red, green), blue)
    return cv2.merge([cv2.convertScaleAbs(brightest, alpha=share) for share in SKIN_RGB])


def upright_angle(wrist_px: np.ndarray, knuckle_px: np.ndarray) -> float:
    x, y = knuckle_px - wrist_px
    return float(np.arctan2(x, -y))


FINGER_WIDTH = 0.09
"""As a share of the hand's crop."""
_PALM = [0, 1, 2, 5, 9, 13, 17]


def silhouette(
    keypoints_px: Float[np.ndarray, "21 2"], shape: tuple[int, ...], width: float = FINGER_WIDTH
) -> UInt8[np.ndarray, "height width"]:
    """A rough silhouette: 1 on the palm and along the fingers, and 0 elsewhere, in a picture of this shape."""
    points, mask = keypoints_px.round().astype(np.int32), np.zeros(shape[:2], np.uint8)
    palm, thickness = cv2.convexHull(points[_PALM]), max(round(width * Crop.around(keypoints_px).size_px), 1)
    cv2.fillConvexPoly(mask, palm, 1)
    cv2.polylines(mask, [palm], True, 1, thickness)
    cv2.polylines(mask, list(points[1:].reshape(5, 4, 2)), False, 1, thickness)
    return mask
