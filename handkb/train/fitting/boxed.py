"""Photos whose hands have only boxes. A detector reads the keypoints in each box, so those are model-labelled."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.detect.detector import HandDetector
from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.runtime.manifest import Part
from handkb.train.data.foreign_labels import BoxedPhoto, read_boxes
from handkb.train.fitting.examples import Example, collected

BARE_CLASS = 0
"""Any other class is a glove, which may be empty."""
MIN_OVERLAP, MIN_PRESENCE = 0.5, 0.5
"""What a reading needs to become a label: its overlap with the box, and its presence."""


class ReadBoxes(NamedTuple):
    photo: BoxedPhoto
    keypoints: Float[np.ndarray, "boxes 21 2"]
    """As shares of the photo. NaN where no reading fills the box."""


def read_boxed(folder: Path, weights: Part) -> list[ReadBoxes]:
    """The photos of a folder with images/ and YOLO's labels/ that have a box."""
    photos = [photo for photo in read_boxes(folder) if photo.classes]
    detector = HandDetector(weights, 1)

    def read(number: int, _: np.random.Generator) -> Iterator[Example]:
        image = read_photo((photo := photos[number]).path).brightened
        for box in photo.boxes:
            centre_px, extent_px = box.reshape(2, 2) * image.shape[1::-1]
            seen = detector.find_one(image, Crop(tuple(centre_px), max(*extent_px, 2)))
            overlap = photo._replace(boxes=box[None]).overlap(seen.keypoints_px, image.shape)
            fits = overlap > MIN_OVERLAP and seen.presence > MIN_PRESENCE
            keypoints = np.where(fits, seen.keypoints_px / image.shape[1::-1], np.nan)
            yield {"keypoints": keypoints}

    identity = weights.sha256, [(photo.path.name, photo.boxes.tobytes()) for photo in photos]
    found = collected(f"Reading the boxes of {folder.name}", identity, len(photos), read)
    ends = np.cumsum([len(photo.boxes) for photo in photos])[:-1]
    return list(map(ReadBoxes, photos, np.split(found["keypoints"].numpy(), ends)))
