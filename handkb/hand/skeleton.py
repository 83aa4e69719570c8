"""Names and order of the hand's parts. Every model here is a right hand.

The 21 keypoints are in FreiHAND's order: the wrist, then thumb, index, middle, ring and little, each from base
to tip. The 16 joints are the same without the tips. The 15 that bend each have three angles.
"""

from typing import Literal

Side = Literal["left", "right"]
SIDES: tuple[Side, ...] = ("left", "right")

FINGERS = ("thumb", "index", "middle", "ring", "little")
AXES = ("flexion", "abduction", "twist")
SHAPE_VALUES = 10


def _parts(finger: str) -> tuple[str, ...]:
    return ("cmc", "mcp", "ip", "tip") if finger == "thumb" else ("mcp", "pip", "dip", "tip")


KEYPOINTS = ("wrist", *(f"{finger}_{part}" for finger in FINGERS for part in _parts(finger)))
KEYPOINT_PARENTS = (0, *(0 if n % 4 == 0 else n for n in range(20)))
"""The wrist is its own parent."""
JOINT_KEYPOINTS = tuple(n for n, name in enumerate(KEYPOINTS) if not name.endswith("tip"))
TIP_KEYPOINTS = (4, 8, 12, 16, 20)
BENDING_JOINTS = tuple(KEYPOINTS[n] for n in JOINT_KEYPOINTS[1:])
ANGLES = tuple(f"{joint}_{axis}" for joint in BENDING_JOINTS for axis in AXES)
