"""Everyday gestures of the open hand, as poses."""

import numpy as np
from jaxtyping import Float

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


def gesture(name: str) -> Float[np.ndarray, "15 3"]:
    thumb, curls, spread = GESTURES[name]
    degrees = np.zeros((5, 3, 3))
    degrees[0] = THUMBS_DEG[thumb]
    degrees[1:, :, 0] = np.outer(curls, _CURLED_DEG)
    degrees[1:, 0, 1] = spread * _SPREAD_DEG * (1 - np.array(curls))
    return np.radians(degrees).reshape(15, 3)
