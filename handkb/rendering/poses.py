"""The poses that are rendered: real ones, everyday gestures, and the finger-by-finger shapes of sign languages."""

import numpy as np
import torch
from jaxtyping import Float

from handkb.hand.gestures import THUMBS_DEG
from handkb.hand.open_hand import OpenHand
from handkb.hand.plausible import random_pose

FINGERS_DEG = {
    "straight": (0, 0, 0),
    "curled": (80, 102, 60),
    "hooked": (5, 85, 60),
    "hinged": (75, 3, 0),
    "round": (35, 45, 28),
}
"""Flexion of the MCP, the PIP and the DIP."""
FINGER_ODDS = (0.45, 0.35, 0.06, 0.06, 0.08)
SPREAD_DEG = np.array([18, 2, -14, -30])
REAL_SHARE, GESTURE_SHARE = 0.45, 0.15
"""The rest are hand shapes."""
MAX_OVERLAP_M, TRIES = 0.004, 8


class PoseSampler:
    def __init__(self, model: OpenHand, real: Float[np.ndarray, "n 15 3"]) -> None:
        self._model, self._real, self._spheres = model, real, model.spheres()

    def __call__(self, random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
        """Within the limits, and with no digit deep inside another."""
        kind, shape = random.random(), np.zeros(10)
        if kind > GESTURE_SHARE:
            real = len(self._real) and kind < GESTURE_SHARE + REAL_SHARE
            drawn = [self._real[random.integers(len(self._real))] if real else _shape(random) for _ in range(TRIES)]
            poses = self._model.limits.clamp(torch.tensor(np.array(drawn), dtype=torch.float32))
            centres_m = self._spheres.centres_m(
                *(p.numpy() for p in self._model.skeleton(poses, torch.zeros(TRIES, 10)))
            )
            for pose, centres in zip(poses, centres_m, strict=True):
                if (
                    self._spheres.clearance_m - np.linalg.norm(centres[:, None] - centres, axis=-1)
                ).max() < MAX_OVERLAP_M:
                    return pose.double().numpy()
        return random_pose(self._model, shape, random)


def _shape(random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
    """Each finger takes one of a few postures, often its neighbour's."""
    degrees, postures, thumbs = np.zeros((5, 3, 3)), list(FINGERS_DEG.values()), list(THUMBS_DEG.values())
    for finger in range(1, 5):
        keeps = finger > 1 and random.random() < 0.45
        degrees[finger, :, 0] = degrees[finger - 1, :, 0] if keeps else postures[random.choice(5, p=FINGER_ODDS)]
    degrees[1:, 0, 1] = SPREAD_DEG * random.beta(0.6, 0.8) * (1 - degrees[1:, 0, 0] / 90) + random.normal(0, 2, 4)
    degrees[1:, :, 0] += random.normal(0, [7, 3, 3] + 0.05 * degrees[1:, :, 0]) + [random.normal(0, 5), 0, 0]
    first, second = np.array(thumbs)[random.choice(len(thumbs), 2)]
    degrees[0] = first + random.beta(0.5, 2) * (second - first) + random.normal(0, [[8, 6, 5], [9, 3, 1], [14, 1, 1]])
    return np.radians(degrees).reshape(15, 3)
