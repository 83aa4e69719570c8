"""Random poses of the open hand that a person could hold: mixes of everyday gestures, within the limits."""

import numpy as np
import torch
from jaxtyping import Float

from handkb.hand.gestures import GESTURES, THUMBS_DEG, gesture
from handkb.hand.open_hand import OpenHand

__all__ = ["GESTURES", "MIN_GAP_M", "THUMBS_DEG", "gesture", "random_pose"]
MIN_GAP_M = 0.011
"""Between the axes of two digits. Nearer, they would pass through each other."""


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
