"""Photos with boxes in YOLO's layout: `images/NAME.jpg`, and a line of `labels/NAME.txt` for each box."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.core.errors import InputError
from handkb.core.text import read_text
from handkb.imaging.album import Album


class BoxedPhoto(NamedTuple):
    path: Path
    classes: list[int]
    boxes: Float[np.ndarray, "boxes 4"]
    """The centre's x and y, the width and the height, as shares of the photo."""

    def overlap(self, keypoints_px: Float[np.ndarray, "21 2"], shape: tuple[int, ...]) -> float:
        """The greatest intersection over union of a box with that around the keypoints, in a photo of this shape."""
        points, (centres, sizes) = (keypoints_px / shape[1::-1]).clip(0, 1), np.split(self.boxes, 2, axis=1)
        low, high = np.maximum(centres - sizes / 2, points.min(0)), np.minimum(centres + sizes / 2, points.max(0))
        shared = (high - low).clip(0).prod(1)
        return float((shared / (sizes.prod(1) + np.ptp(points, axis=0).prod() - shared + 1e-9)).max(initial=0))


def read_boxes(folder: Path) -> list[BoxedPhoto]:
    photos = []
    for name in Album(folder / "images").names():
        path = (folder / "labels" / name).with_suffix(".txt")
        try:
            rows = np.array(read_text(path).split(), float).reshape(-1, 5)
        except ValueError as error:
            raise InputError(f"{path}: expected a class and four numbers on each line ({error})") from error
        photos.append(BoxedPhoto(folder / "images" / name, rows[:, 0].astype(int).tolist(), rows[:, 1:]))
    return photos
