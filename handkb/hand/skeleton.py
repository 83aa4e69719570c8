"""Names and order of the hand's parts. Every model here is a right hand.

The 21 keypoints are in FreiHAND's order: the wrist, then thumb, index, middle, ring and little, each from base
to tip. The 16 joints are the same without the tips. The 15 that bend each have three angles.
"""

from typing import Any, Literal

import numpy as np
from jaxtyping import Float

Side = Literal["left", "right"]
SIDES: tuple[Side, ...] = ("left", "right")

FINGERS = ("thumb", "index", "middle", "ring", "little")
AXES = ("flexion", "abduction", "twist")
BONE_VALUES, SHAPE_VALUES = 10, 14
"""A shape begins with ten values for the bones, which are all that MANO has. The open hand's go on with the girths of
the palm, the digits and the ball of the thumb, and with how stocky it is. Without those four, it is lean."""


def _parts(finger: str) -> tuple[str, ...]:
    return ("cmc", "mcp", "ip", "tip") if finger == "thumb" else ("mcp", "pip", "dip", "tip")


KEYPOINTS = ("wrist", *(f"{finger}_{part}" for finger in FINGERS for part in _parts(finger)))
KEYPOINT_PARENTS = (0, *(0 if n % 4 == 0 else n for n in range(20)))
"""The wrist is its own parent."""
BONES = tuple((parent, child) for child, parent in enumerate(KEYPOINT_PARENTS))[1:]
"""The 20 pairs of keypoints that a bone joins, each from the wrist's side."""
JOINT_KEYPOINTS = tuple(n for n, name in enumerate(KEYPOINTS) if not name.endswith("tip"))
TIP_KEYPOINTS = (4, 8, 12, 16, 20)
BENDING_JOINTS = tuple(KEYPOINTS[n] for n in JOINT_KEYPOINTS[1:])
ANGLES = tuple(f"{joint}_{axis}" for joint in BENDING_JOINTS for axis in AXES)


def reflection(side: Side) -> Float[np.ndarray, "3 3"]:
    """A left hand is the right one with x negated in the wrist's frame. Its angles keep their meaning."""
    return np.diag([-1.0 if side == "left" else 1.0, 1, 1])


def bone_length_m(joints_m: Float[np.ndarray, "*n 21 3"]) -> Any:
    """A hand's length: along the bones, from the wrist to the tip of the middle finger."""
    return np.linalg.norm(np.diff(joints_m[..., [0, 9, 10, 11, 12], :], axis=-2), axis=-1).sum(-1)
