"""Random backgrounds, and putting them behind hands that were photographed against a green screen."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from handkb.imaging.album import Album
from handkb.imaging.crop import Crop, Image
from handkb.support.errors import InputError
from handkb.support.terms import terms_of

MIN_GREEN_SHARE = 0.25
KEPT_PX, MAX_PHOTOS = 640, 500
"""Background photos are held in memory, so they are made this small, and only this many are read."""
PHOTO_SHARE = 0.7


class Backgrounds:
    """Random cuts of the photos in a folder or a tar file, and generated backgrounds. With no photos, only those."""

    def __init__(self, photos: Path | None = None) -> None:
        self._photos: list[Image] = []
        self.terms = terms_of(photos) if photos else frozenset()
        if photos is not None:
            album = Album(photos)
            if not (names := album.names()[:MAX_PHOTOS]):
                raise InputError(f"{photos}: holds no photos to use as backgrounds")
            for pixels in (album.read(name).pixels for name in names):
                scale = min(KEPT_PX / min(pixels.shape[:2]), 1)
                self._photos.append(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))

    def __call__(self, random: np.random.Generator, size: int) -> Image:
        if not self._photos or random.random() >= PHOTO_SHARE:
            return random_background(random, size)
        photo = self._photos[random.integers(len(self._photos))]
        extent = np.array(photo.shape[1::-1])
        width = extent.min() * random.uniform(0.2, 0.7)
        x, y = random.uniform(0.7 * width, extent - 0.7 * width)
        cut = Crop((x, y), width, random.uniform(0, 2 * np.pi), random.random() < 0.5).cut(photo, size)
        vivid = random.uniform(0.2, 1)  # Rooms are duller than most published photos.
        return cv2.transform(cut, (vivid * np.eye(3) + (1 - vivid) / 3) * random.uniform(0.7, 1.4))

    def digest(self) -> str:
        return hashlib.sha256(b"".join(photo.tobytes() for photo in self._photos)).hexdigest()[:16]


def random_background(random: np.random.Generator, size: int) -> Image:
    """Overlapping shapes of every size, which have roughly a photo's statistics, under uneven light."""
    count = int(random.choice([3, 10, 30, 80]))
    greys = random.uniform(10, 245) + random.normal(0, random.uniform(10, 70), (count + 1, 1))
    tints = random.normal(0, 12, 3) + random.normal(0, random.choice([4, 15, 45]), (count + 1, 3))
    colours = (greys + tints).clip(0, 255).tolist()
    image: Image = np.empty((size, size, 3), np.uint8)
    cv2.rectangle(image, (0, 0), (size, size), colours[-1], -1)
    extents = size * np.sort(random.uniform(0.15, 1, count) ** 2)[::-1, None] * random.uniform(0.05, 1.5, (count, 2))
    places = random.uniform(0, [size, size, 180, 1], (count, 4)).tolist()
    for colour, extent, (x, y, angle, kind) in zip(colours, extents.tolist(), places, strict=False):
        box = ((x, y), extent, angle)
        if kind < 0.35:
            cv2.ellipse(image, box, colour, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(np.int32), colour, cv2.LINE_AA)
    for cells, strength in ((3, 25), (int(random.integers(12, size // 2)), random.uniform(0, 14))):
        field = cv2.resize(random.normal(128, strength, (cells, cells)).clip(0, 255).astype(np.uint8), (size, size))
        image = cv2.addWeighted(image, 1, cv2.merge([field] * 3), 1, -128)
    return cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 2.0))


def replace_green_screen(
    image: Image,
    random: np.random.Generator,
    background: Callable[[np.random.Generator, int], Image] = random_background,
) -> Image:
    """A square picture with a new background if it has a green screen, and else as it is."""
    without_spill, screen = key_green_screen(image)
    if screen.mean() < MIN_GREEN_SHARE:
        return image
    return cv2.blendLinear(without_spill, background(random, len(image)), 1 - screen, screen)


def key_green_screen(image: Image) -> tuple[Image, np.ndarray]:
    """The picture without its green cast, and each pixel's share of green screen, from 0 to 1."""
    red, green, blue = cv2.split(image)
    other = cv2.max(red, blue)
    screen = ((cv2.subtract(green, other) / (green + np.float32(20)) - 0.04) / 0.08).clip(0, 1)
    return cv2.merge([red, cv2.min(green, other), blue]), screen
