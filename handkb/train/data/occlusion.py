"""Ways to hide a hand or spoil its photo, each at strengths 1 to 3.

Numbers come from Python's `random.random`, whose sequence is promised never to change. So erasing, a covered finger
and truncation give the same pixels on every machine. Textures, blur and noise may differ with OpenCV and NumPy.
"""

import math
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np
from jaxtyping import Bool, Float

from handkb.hand.skeleton import FINGERS
from handkb.imaging.crop import Crop, Image
from handkb.support.errors import InputError
from handkb.train.data.backgrounds import random_background

Kind = Literal["erase", "finger", "texture", "truncate", "blur", "dark"]
KINDS: tuple[Kind, ...] = get_args(Kind)
STRENGTHS = (1, 2, 3)
Keypoints = Float[np.ndarray, "21 2"]
Mask = Bool[np.ndarray, "height width"]

ERASED_SHARES = (0.02, 0.14, 0.27, 0.4)
"""Of the picture. The three strengths divide the range of Zhong et al.'s Random Erasing between them."""
ASPECT, TRIES = 0.3, 100
FINGER_RADIUS = 0.055
TEXTURE_RADII = (0.11, 0.17, 0.23)
BLUR_SIGMAS = (0.008, 0.016, 0.028)
"""These three are shares of the hand's crop, which is about 26 cm wide."""
TRUNCATED_SHARES = (0.15, 0.3, 0.45)
"""Of the hand's extent."""
GAINS, NOISE_LEVELS = (0.35, 0.15, 0.07), 2.0


class Occluded(NamedTuple):
    pixels: Image
    keypoints_px: Keypoints
    """Truncation moves them."""
    hidden: Bool[np.ndarray, "21"]
    """Covered, or cut off."""


@dataclass(frozen=True)
class Occlusion:
    kind: Kind
    strength: int = 2
    finger: str | None = None
    """For the kind `finger`, whose strength is the number of bones covered. By default each photo draws one."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, allowed in (("kind", KINDS), ("strength", STRENGTHS), ("finger", (None, *FINGERS))):
            if getattr(self, name) not in allowed:
                expected = ", ".join(str(value) for value in allowed if value)
                raise InputError(f"an occlusion's {name} is {getattr(self, name)!r}; expected one of {expected}")
        if self.finger and self.kind != "finger":
            raise InputError(f"only an occlusion of the kind finger names a finger, and this one is {self.kind}")

    @classmethod
    def parse(cls, text: str, seed: int = 0) -> "Occlusion":
        """From a name such as `erase-2`, `finger-3` or `thumb-3`."""
        word, _, strength = text.rpartition("-")
        for kind in KINDS:
            if strength.isdecimal() and (word == kind or (kind == "finger" and word in FINGERS)):
                return cls(kind, int(strength), word if word in FINGERS else None, seed)
        raise InputError(f"{text!r} is no occlusion; expected one of {', '.join(KINDS + FINGERS)}, then -1, -2 or -3")

    def __str__(self) -> str:
        return f"{self.finger or self.kind}-{self.strength}"

    def finger_of(self, name: str) -> int:
        """The number of the digit that the kind `finger` covers in this photo."""
        return FINGERS.index(self.finger) if self.finger else int(5 * Random(f"{self.seed} {name}").random())

    def apply(self, image: Image, keypoints_px: Keypoints, name: str) -> Occluded:
        """The result depends on `name` and the seed, and never on the photos that came before."""
        random, level = Random(f"{self.seed} {self} {name}"), self.strength - 1
        size_px, pixels = Crop.around(keypoints_px).size_px, image.copy()
        mask: Mask = np.zeros(image.shape[:2], bool)
        match self.kind:
            case "erase":
                mask[_rectangle(len(mask), mask.shape[1], ERASED_SHARES[level], ERASED_SHARES[level + 1], random)] = (
                    True
                )
                pixels[mask] = _colour(random)
            case "finger":
                tip = 4 * self.finger_of(name) + 4
                chain = keypoints_px[tip - self.strength : tip + 1].copy()
                chain[0] += 0.4 * (chain[1] - chain[0])
                mask = _near(mask.shape, chain, FINGER_RADIUS * size_px)
                pixels[mask] = _colour(random)
            case "texture":
                centre, reach = keypoints_px[int(21 * random.random())], TEXTURE_RADII[level] * size_px
                arms = reach * np.array([[random.random() - 0.5, random.random() - 0.5] for _ in range(3)])
                mask = _near(mask.shape, centre + 1.6 * arms, 0.7 * reach)
                texture = random_background(_numpy(random), 128)
                rows, columns = (np.abs(index * 200 // max(int(size_px), 1) % 254 - 127) for index in np.nonzero(mask))
                pixels[mask] = texture[rows, columns]
            case "truncate":
                return _truncated(image, keypoints_px, TRUNCATED_SHARES[level], random)
            case "blur":
                pixels = cv2.GaussianBlur(image, (0, 0), BLUR_SIGMAS[level] * size_px)
            case "dark":
                noise = NOISE_LEVELS * _numpy(random).standard_normal(image.shape, np.float32)
                pixels = (image * np.float32(GAINS[level]) + noise).round().clip(0, 255).astype(np.uint8)
        x, y = np.clip(keypoints_px.round().astype(int), 0, np.array(mask.shape[::-1]) - 1).T
        return Occluded(pixels, keypoints_px, mask[y, x])


def _rectangle(height: int, width: int, least: float, most: float, random: Random) -> tuple[slice, slice]:
    """Uniform in area, aspect and place, and wholly inside. A picture too narrow for any is left alone."""
    for _ in range(TRIES):
        area = height * width * (least + (most - least) * random.random())
        aspect = ASPECT + (1 / ASPECT - ASPECT) * random.random()
        rows, columns = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if rows < height and columns < width:
            top, left = int((height - rows + 1) * random.random()), int((width - columns + 1) * random.random())
            return slice(top, top + rows), slice(left, left + columns)
    return slice(0), slice(0)


def _near(shape: tuple[int, ...], chain_px: Float[np.ndarray, "n 2"], radius_px: float) -> Mask:
    """The pixels within a radius of a chain of segments."""
    mask = np.zeros(shape, bool)
    corners = np.array([chain_px.min(0) - radius_px, chain_px.max(0) + radius_px + 1])
    (left, top), (right, bottom) = corners.clip(0, shape[::-1]).astype(int)
    y, x = np.ogrid[top:bottom, left:right]
    for (x0, y0), (dx, dy) in zip(chain_px, np.diff(chain_px, axis=0), strict=False):
        along = (((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy + 1e-9)).clip(0, 1)
        mask[top:bottom, left:right] |= (x - x0 - along * dx) ** 2 + (y - y0 - along * dy) ** 2 <= radius_px**2
    return mask


def _truncated(image: Image, keypoints_px: Keypoints, share: float, random: Random) -> Occluded:
    axis, from_start = divmod(int(4 * random.random()), 2)
    low, high, length = keypoints_px[:, axis].min(), keypoints_px[:, axis].max(), image.shape[1 - axis]
    start, stop = 0, length
    if from_start:
        start = int(np.clip(low + share * (high - low), 0, length - 1))
    else:
        stop = int(np.clip(high - share * (high - low), 1, length))
    moved = keypoints_px - start * np.eye(2)[axis]
    hidden = (moved[:, axis] < -0.5) | (moved[:, axis] > stop - start - 0.5)
    return Occluded(image.take(range(start, stop), 1 - axis), moved, hidden)


def _colour(random: Random) -> list[int]:
    return [int(256 * random.random()) for _ in range(3)]


def _numpy(random: Random) -> np.random.Generator:
    return np.random.default_rng(int(2**53 * random.random()))
