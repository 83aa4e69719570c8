"""The poses that are rendered: real ones, everyday gestures, and the finger-by-finger shapes of sign languages."""

import numpy as np
from jaxtyping import Float

from handkb.estimate.finish import TOUCH_M
from handkb.estimate.solve import in_contact
from handkb.hand.gestures import GESTURES, THUMBS_DEG, gesture
from handkb.hand.rig import Rig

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
NEAR_MISS_SHARE = 0.4


def random_pose(rig: Rig, random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
    """A mix of two everyday gestures that a person could hold."""
    while True:
        first, second = map(gesture, random.choice(list(GESTURES), 2))
        noise = (rig.high_rad - rig.low_rad) * random.normal(0, 0.07, (15, 3))
        if _is_free(rig, pose := rig.clamp(first + random.beta(0.6, 1.5) * (second - first) + noise)):
            return pose


def training_pose(
    rig: Rig, real: Float[np.ndarray, "n 15 3"], random: np.random.Generator
) -> Float[np.ndarray, "15 3"]:
    """A gesture, one of the `real` poses, or a hand shape."""
    kind = random.random()
    for _ in range(TRIES * (kind > GESTURE_SHARE)):
        drawn = real[random.integers(len(real))] if len(real) and kind < GESTURE_SHARE + REAL_SHARE else _shape(random)
        if _is_free(rig, pose := rig.clamp(drawn)):
            return pose
    return random_pose(rig, random)


def pinch_pose(rig: Rig, random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
    """The thumb on one fingertip, or stopped on its way there. The other fingers are mostly out of the way."""
    finger = random.integers(4)
    touches = np.eye(4)[finger], np.full(4, random.uniform(0.006, 0.018))
    while True:
        opened = gesture("spread") + random.random() * (gesture("relaxed") - gesture("spread"))
        opened = _shape(random) if random.random() < 0.25 else opened + random.normal(0, 0.07, (15, 3))
        start, own = opened.copy(), slice(3 * finger + 3, 3 * finger + 6)
        start[:3] = gesture("pinch")[:3] + random.normal(0, 0.2, (3, 3))
        start[own, 0] = np.radians(random.normal([45, 55, 25], 15))
        skeleton = rig.within_limits(start)
        for _ in range(3):
            skeleton = in_contact(rig, skeleton, (rig.high_rad - rig.low_rad) / 7, *touches)
        if rig.skin_gaps_m(rig.skin(skeleton))[finger] < TOUCH_M and _is_free(rig, skeleton.pose):
            opening = (random.random() < NEAR_MISS_SHARE) * random.uniform(0.1, 0.5)
            return rig.clamp(skeleton.pose + opening * (opened - skeleton.pose))


def _is_free(rig: Rig, pose: np.ndarray) -> bool:
    """No digit is deep inside another."""
    centres_m = rig.spheres.centres_m(*rig.within_limits(pose)[2:])
    return bool(rig.spheres.overlaps_m(centres_m)[0].max() < MAX_OVERLAP_M)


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
