"""Rotated square crops. This is the one place where a left hand is mirrored into a right one.

Pixel coordinates put the centre of the top-left pixel at (0, 0). Crop coordinates run from -1 to 1, edge to edge.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np
import PIL.Image
import PIL.ImageDraw
from jaxtyping import Float, UInt8

from handkb.imaging.pixels import Border, Image, reduced, warped
from handkb.imaging.strokes import stroke
from handkb.support.errors import InputError

CROP_SIZE = 224

SKIN_RGB = (0.97, 0.73, 0.6)
_PALM_AND_FIRST_JOINTS = itemgetter(0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18)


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
        points = [complex(x, y) for x, y in keypoints_px.tolist()]  # On 21 points, Python is faster than NumPy.
        up = (points[5] + 2 * points[9] + points[13]) / 4 - points[0]
        turn = cmath.rect(1, angle_rad := math.atan2(up.real, -up.imag))
        turned = [point / turn for point in points]
        xs, ys = [each.real for each in turned], [each.imag for each in turned]
        (left, right), (top, bottom) = ((min(palm), max(palm)) for palm in map(_PALM_AND_FIRST_JOINTS, (xs, ys)))
        x, y = (left + right) / 2, (top + bottom) / 2 - 0.1 * (bottom - top)
        # Fingers that point sideways from a foreshortened palm must stay inside as well.
        reach = max(max(xs) - x, x - min(xs), max(ys) - y, y - min(ys))
        size_px, centre = max(2 * (right - left), 2 * (bottom - top), 2.1 * reach, 4.0), complex(x, y) * turn
        return cls((centre.real, centre.imag), size_px, angle_rad, mirrored)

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
        across = -shift[0] if self.mirrored else shift[0]
        centre = complex(*self.centre_px) + complex(across, shift[1]) * cmath.rect(self.size_px / 2, self.angle_rad)
        size_px, angle_rad = self.size_px * zoom, self.angle_rad + turn_rad
        return replace(self, centre_px=(centre.real, centre.imag), size_px=size_px, angle_rad=angle_rad)

    def flipped(self) -> "Crop":
        return replace(self, mirrored=not self.mirrored)

    def cut(self, image: Image, size: int = CROP_SIZE, replicate: bool = True) -> Image:
        """Resample the photo. Beyond its edge the last pixel repeats, or else it is black."""
        step, (x, y) = float(self.size_px / size), map(float, self.centre_px)
        if (factor := int(min(step, *image.shape[:2]))) >= 2:  # Bilinear sampling alone would alias.
            image, left, top = self._reduced(image, factor)
            step, x, y = step / factor, (x - left + 0.5) / factor - 0.5, (y - top + 0.5) / factor - 0.5
        rows = zip((self.axes * step).tolist(), (x, y), strict=True)
        matrix = [(by_x, by_y, centre - (by_x + by_y) * (size - 1) / 2) for (by_x, by_y), centre in rows]
        border: Border = "black" if not replicate else "reflect" if self.reflected else "repeat"
        pixels = warped(image, matrix, size, border)
        return skin_tinted(pixels) if self.tinted else pixels

    def _reduced(self, image: Image, factor: int) -> tuple[np.ndarray, int, int]:
        """The part of the photo under the crop, averaged in blocks of `factor`, and its top-left pixel's x and y."""
        reach = (abs(math.cos(self.angle_rad)) + abs(math.sin(self.angle_rad))) * self.size_px / 2 + factor

        def span(centre: float, extent: int) -> slice:
            low = int(min(max(centre - reach, 0), extent - factor))
            return slice(low, low + factor * max(int((min(centre + reach, extent) - low) // factor), 1))

        columns, rows = map(span, self.centre_px, image.shape[1::-1])
        return reduced(image[rows, columns], factor), columns.start, rows.start


def flipped_box(box: Sequence[float], image: Image) -> tuple[float, float, float, float]:
    """The same box in the picture's mirror image. A wrong one is named as it was given."""
    Crop.of_box(box, image)
    (left, top, right, bottom), width = map(float, box), image.shape[1]
    return width - right, top, width - left, bottom


def skin_tinted(image: Image) -> Image:
    """Each pixel's brightest channel, in the colour of skin."""
    brightest = np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
    return np.outer(np.arange(256), SKIN_RGB).round().astype(np.uint8).take(brightest, 0)


FINGER_WIDTH = 0.09
"""As a share of the hand's crop."""
_PALM = [0, 1, 2, 5, 9, 13, 17]


def silhouette(
    keypoints_px: Float[np.ndarray, "21 2"], shape: tuple[int, ...], width: float = FINGER_WIDTH
) -> UInt8[np.ndarray, "height width"]:
    """A rough silhouette: 1 on the palm and along the fingers, and 0 elsewhere, in a picture of this shape."""
    points, thickness = keypoints_px.round(), round(width * Crop.around(keypoints_px).size_px)
    draw = PIL.ImageDraw.Draw(mask := PIL.Image.new("L", (shape[1], shape[0])))
    edges = _hull_edges(points[_PALM])
    for edge in edges:
        draw.polygon([*edge.ravel().tolist(), *points[0].tolist()], 1)
    for line in (*edges, *points[1:].reshape(5, 4, 2)):
        stroke(draw, line, 2 * ((thickness + 1) // 2) + 1 if thickness > 1 else 1, 1)
    return np.array(mask)


def _hull_edges(points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "edges 2 2"]:
    """The pairs of points that have all the others on one side."""
    x, y = (points - points[:, None]).transpose(2, 0, 1)
    is_edge = (x[..., None] * y[:, None] >= y[..., None] * x[:, None]).all(-1) & ((x != 0) | (y != 0))
    return points[np.argwhere(is_edge)]
