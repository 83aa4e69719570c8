"""Random poses of the open hand that a person could hold: mixes of everyday gestures, within the limits."""

import numpy as np
import torch
from jaxtyping import Float

from handkb.hand.open_hand import OpenHand

THUMBS_DEG = {
    "out": [(-20, -15, 0), (0, 0, 0), (-5, 0, 0)],
    "beside": [(0, -42, 0), (10, 0, 0), (5, 0, 0)],
    "relaxed": [(5, -18, 0), (15, 0, 0), (15, 0, 0)],
    "opposed": [(28, -12, -10), (22, 0, 0), (22, 0, 0)],
    "across": [(28, -20, -10), (45, 0, 0), (45, 0, 0)],
}
GESTURES: dict[str, tuple[str, tuple[float, float, float, float], float]] = {
    "spread": ("out", (0, 0, 0, 0), 1.0),
    "flat": ("beside", (0, 0, 0, 0), 0.1),
    "relaxed": ("relaxed", (0.15, 0.22, 0.28, 0.3), 0.4),
    "grasp": ("opposed", (0.35, 0.4, 0.45, 0.45), 0.5),
    "fist": ("across", (1, 1, 1, 1), 0.0),
    "point": ("across", (0, 1, 1, 1), 0.2),
    "victory": ("across", (0, 0, 1, 1), 1.0),
    "thumb up": ("out", (1, 1, 1, 1), 0.0),
    "pinch": ("opposed", (0.5, 0.15, 0.1, 0.05), 0.7),
    "horns": ("relaxed", (0, 0.9, 0.9, 0), 0.5),
}
"""The thumb, how far each finger is curled, and how far the fingers are spread."""
_CURLED_DEG = np.array([80, 95, 55])
_SPREAD_DEG = np.array([16, 0, -13, -30])
MIN_GAP_M = 0.011
"""Between the axes of two digits. Nearer, they would pass through each other."""


def gesture(name: str) -> Float[np.ndarray, "15 3"]:
    thumb, curls, spread = GESTURES[name]
    degrees = np.zeros((5, 3, 3))
    degrees[0] = THUMBS_DEG[thumb]
    degrees[1:, :, 0] = np.outer(curls, _CURLED_DEG)
    degrees[1:, 0, 1] = spread * _SPREAD_DEG * (1 - np.array(curls))
    return np.radians(degrees).reshape(15, 3)


def random_pose(
    hand: OpenHand, shape: Float[np.ndarray, "10"], random: np.random.Generator
) -> Float[np.ndarray, "15 3"]:
    ranges = (hand.limits.high - hand.limits.low).numpy()
    while True:
        first, second = map(gesture, random.choice(list(GESTURES), 2))
        mixed = first + random.beta(0.6, 1.5) * (second - first) + ranges * random.normal(0, 0.07, (15, 3))
        pose = hand.limits.clamp(torch.tensor(mixed, dtype=torch.float32))
        if _smallest_gap_m(hand.skeleton(pose, torch.tensor(shape, dtype=torch.float32)).keypoints_m) >= MIN_GAP_M:
            return pose.double().numpy()


def _smallest_gap_m(keypoints_m: torch.Tensor) -> float:
    digits = keypoints_m[1:].view(5, 4, 3)
    along = torch.nn.functional.interpolate(digits.mT, 13, mode="linear", align_corners=True).mT
    return min(float(torch.cdist(along[a], along[a + 1 :].flatten(0, 1)).min()) for a in range(4))
