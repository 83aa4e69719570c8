"""pose-format's `.pose`, version 0.2, with the two hand components of MediaPipe Holistic."""

import math
import struct
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from handkb.estimate.finish import PROMISED_MM
from handkb.estimate.hand import Hand
from handkb.export.motion import check_resampling
from handkb.hand.skeleton import KEYPOINT_PARENTS, KEYPOINTS, SIDES
from handkb.track.tracker import TrackedFrame

VERSION, STILL_FPS = 0.2, 30.0
SIGMAS_IN_RADIUS = 2.5
"""Nine in ten draws of a round Gaussian in 3D lie within this many deviations."""
_DIGITS = {"INDEX": "INDEX_FINGER", "MIDDLE": "MIDDLE_FINGER", "RING": "RING_FINGER", "LITTLE": "PINKY"}
POINTS = [_DIGITS.get(digit, digit) + bar + part for digit, bar, part in (k.upper().partition("_") for k in KEYPOINTS)]
_COLOURS = {"left": (0, 114, 178), "right": (213, 94, 0)}


@dataclass
class PoseFile:
    """It takes every frame. A second hand of one side belongs to a second person."""

    times_s: list[float] = field(default_factory=list)
    points: dict[tuple[int, int, int], Float[np.ndarray, "21 4"]] = field(default_factory=dict)
    """By frame, person and side."""
    size_px: tuple[int, int] = (0, 0)

    def add(self, frame: TrackedFrame) -> None:
        for number, side in enumerate(SIDES):
            for person, hand in enumerate(hand for _, hand in frame.hands if hand.side == side):
                self.size_px = hand.camera.picture_px
                self.points[len(self.times_s), person, number] = landmarks_px(hand)
        self.times_s.append(frame.time_s)

    def to_bytes(self) -> bytes:
        """The format has one frame rate, so a video with uneven times repeats or drops frames."""
        data = np.zeros((len(self.times_s), 1 + max(person for _, person, _ in self.points), 2, 21, 4), "<f4")
        for place, landmarks in self.points.items():
            data[place] = landmarks
        times_s, fps = np.array(self.times_s), STILL_FPS
        if len(times_s) > 1:
            steps = np.maximum((np.diff(times_s) / np.median(np.diff(times_s))).round(), 1).sum()
            check_resampling(steps, len(times_s))
            fps, grid_s = steps / np.ptp(times_s), np.linspace(times_s[0], times_s[-1], int(steps) + 1)
            data = data[np.interp(grid_s, times_s, np.arange(len(times_s))).round().astype(int)]
        parts = [struct.pack("<f4H", VERSION, *self.size_px, 0, len(SIDES))]
        for side in SIDES:
            parts += [_text(f"{side.upper()}_HAND_LANDMARKS"), _text("XYZC"), struct.pack("<3H", 21, 20, 1)]
            limbs = [end for point in range(1, 21) for end in (KEYPOINT_PARENTS[point], point)]
            parts += [*map(_text, POINTS), struct.pack("<43H", *limbs, *_COLOURS[side])]
        parts += [struct.pack("<fIH", fps, *data.shape[:2]), data[..., :3].tobytes(), data[..., 3].tobytes()]
        return b"".join(parts)


def landmarks_px(hand: Hand) -> Float[np.ndarray, "21 4"]:
    """As Holistic's: x and y in pixels, and the depth behind the wrist in widths of the picture."""
    joints_m = hand.joints_as("mediapipe")
    depths = (joints_m[:, 2] / joints_m[0, 2] - 1) * hand.camera.fx / hand.camera.picture_px[0]
    return np.column_stack([hand.camera.project(joints_m), depths, list(map(confidence, hand.joint_radius_mm))])


def confidence(radius_mm: float) -> float:
    """The probability that a joint with this 90 % radius is within `PROMISED_MM`, if its error is a round Gaussian."""
    x = PROMISED_MM * SIGMAS_IN_RADIUS / radius_mm
    return math.erf(x / math.sqrt(2)) - math.sqrt(2 / math.pi) * x * math.exp(-x * x / 2)


def _text(name: str) -> bytes:
    return struct.pack("<H", len(name)) + name.encode()
