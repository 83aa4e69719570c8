"""The wrist's two angles, from the forearm's direction: a unit vector towards the elbow in a right hand's frame."""

import numpy as np
from jaxtyping import Float

STRAIGHT = np.array([0.0, 1, 0])
UNKNOWN_RAD, VAGUE_RAD = 1.05, 0.6
"""The deviation of a forearm of which nothing is known, and the one beyond which no angles are given."""
WRIST_ANGLES = ("flexion", "deviation")
"""Positive towards the palm, and towards the thumb. At zero the forearm is in line with the middle metacarpal."""


def wrist_angles(forearm: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 2"]:
    """In radians."""
    x, y, z = np.moveaxis(forearm, -1, 0)
    return np.stack([np.arctan2(-z, y), np.arctan2(x, np.hypot(y, z))], -1)
