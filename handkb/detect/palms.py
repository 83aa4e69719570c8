"""Palm detection: a photo in, a rough upright crop for each palm out."""

from functools import cache

import numpy as np

from handkb.imaging.crop import Crop, Image, upright_angle
from handkb.runtime.downloads import PALM
from handkb.runtime.mediapipe import PALM_SIZE, ImageNetwork

MAX_OVERLAP = 0.3
_HAND_PER_PALM = 2.6


@cache
def _anchors(size: int) -> np.ndarray:
    layers = []
    for cells, repeats in ((size // 8, 2), (size // 16, 6)):
        steps = (np.arange(cells) + 0.5) / cells * 2 - 1
        layers.append(np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2).repeat(repeats, 0))
    return np.concatenate(layers)


class PalmDetector:
    def __init__(self, threads: int | None = None) -> None:
        self._network = ImageNetwork(PALM, threads)

    def __call__(self, image: Image, view: Crop, min_score: float, size: int = PALM_SIZE) -> list[tuple[Crop, float]]:
        """Crops and scores of the palms inside `view`, best first. Overlapping boxes are averaged by score."""
        offsets, logits = self._network(view.cut(image, size, replicate=False))
        scores = 1 / (1 + np.exp(-logits[:, 0].clip(-50, 50)))
        kept = np.flatnonzero(scores >= min_score)
        kept = kept[np.argsort(-scores[kept])]
        scores = scores[kept]
        # Each box is a centre, a size, and seven points: the wrist, four knuckles and two of the thumb.
        boxes = offsets[kept].reshape(-1, 9, 2) / (size / 2)
        sizes = boxes[:, 1].max(-1).clip(1e-3)
        points = boxes + _anchors(size)[kept, None]
        palms = []
        while len(scores):
            same = overlap(points[0, 0], sizes[0], points[:, 0], sizes) > MAX_OVERLAP
            centre, _, wrist, _, knuckle, *_ = view.to_photo(np.average(points[same], 0, scores[same]))
            size_px = float(np.average(sizes[same], 0, scores[same])) * view.size_px / 2
            palm = Crop((centre[0], centre[1]), size_px, upright_angle(wrist, knuckle), tinted=view.tinted)
            palms.append((palm.moved(zoom=_HAND_PER_PALM, shift=(0, -1)), float(scores[0])))
            points, sizes, scores = points[~same], sizes[~same], scores[~same]
        return palms


def overlap(centre: np.ndarray, size: float, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Intersection over union of one square with each of several."""
    low = np.maximum(centre - size / 2, centres - sizes[:, None] / 2)
    high = np.minimum(centre + size / 2, centres + sizes[:, None] / 2)
    shared = (high - low).clip(0).prod(-1)
    return np.asarray(shared / (size**2 + sizes**2 - shared))
