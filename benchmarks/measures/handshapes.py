"""Whether a hand has crossed fingers, a tucked thumb or a missing finger, and whether views agree on its wrist."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from jaxtyping import Float

from handkb import Hand
from handkb.hand.skeleton import FINGERS

Joints = Float[np.ndarray, "21 axes"]
Judgement = tuple[bool, bool | None, str]
"""Whether the right answer is met; whether it lies within the hand's radii, if that can be asked; and the figure."""
NEAR_PX = 20
"""A little over half a finger's width in the photos of tucked thumbs."""


def crossing(joints: Joints) -> float:
    """Returns how far the index fingertip lies past the middle one, along the knuckles to the little finger."""
    return float((joints[8] - joints[12]) @ _across(joints))


def crossed(hand: Hand) -> Judgement:
    past_mm = 1000 * crossing(hand.joints_m)
    return past_mm > 0, bool(-past_mm <= hand.joint_radius_mm[[8, 12]].sum()), f"{past_mm:+.0f} mm past the middle tip"


def tucked(hand: Hand) -> Judgement:
    """The thumb's tip must be past the middle knuckle, and nearer to the palm than that finger's middle bone is."""
    joints_m = hand.wrist_frame_m
    past_mm = 1000 * (joints_m[4] - joints_m[9]) @ _across(joints_m)
    under_mm = 1000 * (joints_m[4, 2] - joints_m[10:12, 2].mean())
    miss_mm = np.hypot(min(past_mm, 0), min(under_mm, 0))
    figure = f"{past_mm:+.0f} mm past the middle knuckle, {under_mm:+.0f} mm under that finger"
    return bool(miss_mm == 0), bool(miss_mm <= hand.joint_radius_mm[4]), figure


def thumb_at(point_px: tuple[int, int], hand: Hand) -> Judgement:
    miss_px, radius_px = np.linalg.norm(hand.keypoints_px[4] - point_px), hand.keypoint_radius_px[4]
    return bool(miss_px <= NEAR_PX), bool(miss_px <= radius_px), f"{miss_px:.0f} px off, radius {radius_px:.0f} px"


def missing(fingers: Sequence[str], hand: Hand) -> Judgement:
    """One of these fingers must be hidden, on average over its last three joints."""
    hidden = max(hand.hidden[1:].reshape(5, 4)[FINGERS.index(finger), 1:].mean() for finger in fingers)
    return bool(hand.verdict != "reliable" and hidden > 0.5), None, f"hidden {hidden:.2f}"


CASES: dict[str, Callable[[Hand], Judgement]] = {
    **{f"crossed_r_{number}": crossed for number in range(1, 5)},
    **dict.fromkeys(("tucked_m_1", "tucked_m_2"), tucked),
    "tucked_t": partial(thumb_at, (145, 12)),
    "tucked_n": partial(thumb_at, (84, 15)),
    **dict.fromkeys(("missing_finger_1", "missing_finger_2"), partial(missing, ["little"])),
    "missing_finger_3": partial(missing, ["ring"]),
    "four_digits": partial(missing, FINGERS[1:]),
}
"""By photo, the test of its right answer. The answers are model-labelled."""


def differences(values: np.ndarray, instants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the absolute differences of all pairs of finite values: those of one instant, and those of two."""
    first, second = np.array(list(combinations(np.flatnonzero(np.isfinite(values)), 2)), int).reshape(-1, 2).T
    gaps, same = np.abs(values[first] - values[second]), instants[first] == instants[second]
    return gaps[same], gaps[~same]


def wrist_angles_deg(forearm: Float[np.ndarray, "3"]) -> tuple[float, float]:
    """Returns flexion and deviation, from the unit vector towards the elbow in a right hand's wrist frame."""
    return float(np.degrees(np.arctan2(-forearm[2], forearm[1]))), float(np.degrees(np.arcsin(forearm[0])))


def _across(joints: Joints) -> np.ndarray:
    knuckles = joints[17] - joints[5]
    return np.asarray(knuckles / np.linalg.norm(knuckles))
