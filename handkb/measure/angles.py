"""The angles that a therapist measures, with their usual ranges, and how each is read from one hand."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from handkb.estimate.finish import HIDDEN, MIN_SCORE, SIDE_IN_DOUBT, TWO_SIDED
from handkb.estimate.hand import Hand
from handkb.hand.skeleton import ANGLES, BENDING_JOINTS, FINGERS, JOINT_KEYPOINTS, reflection
from handkb.measure.results import Mark
from handkb.measure.visibility import out_of_sight

USUAL_SOURCE = "e-hand.com, “Normal Range of Motion Reference Values”, e-hand.com/nor/nor002.htm"
AT_LIMIT_DEG = 2.0
STRAIGHT_DEG = 35.0
"""A finger's abduction, and the thumb's radial one, count only while it is this near to the palm's plane."""
STEEP_DEG = 40.0
"""A hand that points further up or down than this does not show the forearm's rotation."""
POSTURE_SIGMA_DEG = 8.0
"""Assumed, for the forearm's rotation: the error of the whole hand's turn, and of the picture's upright."""


class Movement(NamedTuple):
    joint: str
    """Its clinical name, such as "Index PIP"."""
    motion: str
    """What a positive angle is."""
    keypoints: tuple[int, int, int]
    """The angle lies at the middle one."""
    usual_deg: tuple[int | None, int | None] = (None, None)
    """The least and the greatest, where `USUAL_SOURCE` gives them."""
    pose: str = ""
    """How to film it."""


def _flexion(joint: str, keypoint: int) -> Movement:
    digit, part = joint.split("_")
    usual = {"thumb_cmc": (None, None), "thumb_mcp": (-10, 55), "thumb_ip": (-15, 80)}.get(joint)
    usual = usual or {"mcp": (0, 90), "pip": (0, 100), "dip": (0, 80)}[part]
    pose = "bend the thumb across the palm, which faces the camera"
    if digit != "thumb":
        pose = f"make a fist, seen halfway between the palm and the {'thumb' if keypoint < 13 else 'little finger'}"
    chain = keypoint - 1 if keypoint % 4 != 1 else 0, keypoint, keypoint + 1
    return Movement(f"{digit.capitalize()} {part.upper()}", "flexion", chain, usual, pose)


_SPREAD = "spread the straight fingers and the thumb, with the palm to the camera"
MOVEMENTS = (
    *map(_flexion, BENDING_JOINTS, JOINT_KEYPOINTS[1:]),
    *(
        Movement(f"{finger.capitalize()} MCP", "abduction", (0, 4 * n + 5, 4 * n + 6), pose=_SPREAD)
        for n, finger in enumerate(FINGERS[1:])
    ),
    Movement("Thumb CMC", "radial abduction", (5, 1, 2), (None, 60), _SPREAD),
    Movement("Thumb CMC", "palmar abduction", (5, 1, 2), (None, 45), "lift the thumb off the palm, seen from its side"),
    Movement("Wrist", "flexion", (0, 0, 9), (-70, 75), "bend the wrist, seen from the thumb's side"),
    Movement("Wrist", "radial deviation", (0, 0, 9), (-35, 20), "wave from the wrist, with the palm to the camera"),
    Movement(
        "Forearm",
        "supination",
        (5, 9, 17),
        (-70, 85),
        "turn a level forearm palm up and palm down, and give that clip as --forearm",
    ),
)
DIGITS, WRIST, FOREARM = slice(21), slice(21, 23), 23
_ENDS = np.array([movement.keypoints[2] for movement in MOVEMENTS])
_OUTWARDS = np.array([1, 1, -1, -1])
"""The hand model abducts towards the thumb, and a therapist away from the middle finger."""


def clinical_angles_deg(pose: Float[np.ndarray, "15 3"], joints_m: Float[np.ndarray, "21 3"]) -> np.ndarray:
    """The angles of `MOVEMENTS` up to the wrist's, from a right hand's joints in the wrist's frame.

    The thumb's abductions lie between its metacarpal and the index finger's: in the palm's plane, and out of it.
    """
    x, y, z = (joints_m[[2, 5]] - joints_m[[1, 0]]).T
    thumb, index = np.transpose([np.arctan2(x, -y), np.arctan2(-z, np.hypot(x, y))])
    abductions = np.where(pose[3::3, 0] < math.radians(STRAIGHT_DEG), _OUTWARDS * pose[3::3, 1], np.nan)
    radial, palmar = thumb - index
    radial = radial if palmar < math.radians(STRAIGHT_DEG) else np.nan
    return np.degrees(np.concatenate([pose[:, 0], abductions, [radial, palmar]]))


def read_angles(
    hand: Hand, level_forearm: bool = False
) -> tuple[Float[np.ndarray, "movements 3"], UInt8[np.ndarray, " movements"]]:
    """Returns each movement's value with the ends of its interval, or NaN where nothing shows it; and its `Mark`s.

    An interval does not end at the hand model's limit, as `Hand.angles_deg`'s do, since a patient's joint may pass it.

    Args:
        hand: Of one photo or frame.
        level_forearm: The elbow is at the person's side, the forearm is level, and the picture is upright.
    """
    reaches_deg = np.hypot(hand.epistemic.angle_deg, hand.aleatoric.angle_deg)
    value, low, high = np.array([hand.angles_deg[name] for name in ANGLES]).T.reshape(3, 15, 3)
    at_limit = np.minimum(value - low, high - value) < np.minimum(AT_LIMIT_DEG, reaches_deg / 2)
    values = clinical_angles_deg(hand.pose, hand.wrist_frame_m @ reflection(hand.side))
    reaches = np.concatenate([reaches_deg[:, 0], reaches_deg[3::3, 1], [reaches_deg[0, :2].max()] * 2])
    angles_deg = np.full((len(MOVEMENTS), 3), np.nan)
    angles_deg[DIGITS] = values[:, None] + np.outer(reaches, [0, -1, 1])
    if hand.wrist_deg:
        angles_deg[WRIST] = hand.wrist_deg["flexion"], hand.wrist_deg["deviation"]
    if level_forearm:
        angles_deg[FOREARM] = _supination_deg(hand)
    angles_deg[(hand.hidden[_ENDS] > HIDDEN) | hand.filled | (hand.score < MIN_SCORE)] = np.nan
    marks = np.zeros(len(MOVEMENTS), np.uint8)
    marks[DIGITS] = Mark.HIDDEN * out_of_sight(hand)[_ENDS[DIGITS]]
    marks[DIGITS] += np.r_[at_limit[:, 0], at_limit[3::3, 1], [at_limit[0, :2].any()] * 2] * np.uint8(Mark.LIMIT)
    if hand.verdict == "unlike the training data" or SIDE_IN_DOUBT in hand.reason:
        marks += np.uint8(Mark.DOUBTFUL)
    return angles_deg, marks


def _supination_deg(hand: Hand) -> Float[np.ndarray, "3"]:
    """The turn of the palm towards the top of the picture. At zero the thumb's side is up."""
    axes = hand.T_camera_wrist[:3, :3] @ reflection(hand.side)
    thumb_up, wrist_up, back_up = -axes[1]
    if abs(wrist_up) > math.sin(math.radians(STEEP_DEG)):
        return np.full(3, np.nan)
    knuckles_mm2 = axes[:, 2] @ hand.joint_covariance_mm2[[5, 17]].sum(0) @ axes[:, 2]
    sigma_deg = math.degrees(math.sqrt(knuckles_mm2) / (1000 * math.dist(*hand.joints_m[[5, 17]])))
    reach_deg = TWO_SIDED * math.hypot(sigma_deg, POSTURE_SIGMA_DEG)
    return math.degrees(math.atan2(-back_up, thumb_up)) + reach_deg * np.array([0.0, -1, 1])
