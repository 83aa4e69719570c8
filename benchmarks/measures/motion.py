"""What smoothing leaves of a hand's motion: jitter, taps, tremor, and a reach."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from handkb import Hand, HandEstimator, Tracker
from handkb.imaging.crop import Image
from handkb.imaging.video import Frame
from handkb.track.tracker import TrackedHand

TREMOR_DEG, TOUCH_MM = 4.0, 4.0
REACH_OPTIONS = {"camera": (1000, 1000, 360, 300), "hand_length_m": 0.18}
REACH_M = 0.57 / np.interp(range(42), range(4, 33, 4), [1, 1.006, 1.051, 1.141, 1.265, 1.398, 1.487, 1.5])
"""The wrist's true depth in reach_closing.mp4. That is fist_then_pinch.mp4 magnified, by what SIFT matches measure."""


def tracked(frames: Sequence[Frame], estimator: HandEstimator, way: str, **options: Any) -> list[list[TrackedHand]]:
    """Returns each frame's identities and hands: "not smoothed", "from a file", or "live"."""
    tracker = Tracker(estimator, smooth=way != "not smoothed", **options)
    return [tracker.update(*f) for f in frames] if way == "live" else [frame.hands for frame in tracker.run(frames)]


def first_hands(frames: Sequence[Frame], estimator: HandEstimator, way: str, **options: Any) -> list[Hand]:
    """Returns the hand of each frame of a clip that always shows one."""
    return [hands[0][1] for hands in tracked(frames, estimator, way, **options)]


def median_jitter(joints_m: Float[np.ndarray, "frames 21 3"]) -> float:
    """Returns the median frame's mean acceleration. The mean over frames would count real motion as jitter."""
    return float(np.nanmedian(np.linalg.norm(np.diff(joints_m, 2, axis=0), axis=-1).mean(1)))


def taps(hands: Sequence[Hand]) -> tuple[int, float]:
    """Returns how often thumb and index finger come to touch, and their gap's swing from 5th to 95th percentile."""
    gaps_mm = np.array([hand.pinch_mm["index"].value for hand in hands])
    touching = gaps_mm < TOUCH_MM
    return int((touching[1:] & ~touching[:-1]).sum()), float(np.ptp(np.percentile(gaps_mm, [5, 95])))


def shaken(pixels: Image, centre_px: np.ndarray, hertz: float, count: int = 60) -> list[Frame]:
    """Returns a picture that turns to and fro by `TREMOR_DEG`, at 30 frames a second, with a sensor's noise."""
    frames, random = [], np.random.default_rng(0)
    for time_s in np.arange(count) / 30:
        turn = cv2.getRotationMatrix2D(centre_px.tolist(), TREMOR_DEG * np.sin(2 * np.pi * hertz * time_s), 1)
        turned = cv2.warpAffine(pixels, turn, pixels.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        noise = 4 * random.standard_normal(pixels.shape, np.float32)
        frames.append(Frame((turned + noise).clip(0, 255).astype(np.uint8), float(time_s)))
    return frames


def tremor_kept(hands: Sequence[Hand], frames: Sequence[Frame], hertz: float) -> float:
    """Returns the swing at this frequency of the line from wrist to middle fingertip, over `TREMOR_DEG`."""
    x, y = np.array([hand.keypoints_px[12] - hand.keypoints_px[0] for hand in hands]).T
    phases = 2 * np.pi * hertz * np.array([frame.time_s for frame in frames])
    waves = np.column_stack([np.sin(phases), np.cos(phases), np.ones_like(phases)])
    return float(np.hypot(*np.linalg.lstsq(waves, np.degrees(np.unwrap(np.arctan2(y, x))))[0][:2]) / TREMOR_DEG)


def reach_held(hands: Sequence[Hand]) -> int:
    """Returns the number of frames of reach_closing.mp4 whose interval holds the wrist's true depth."""
    _, low_m, high_m = np.array([hand.wrist_depth_m for hand in hands]).T
    return int(((low_m <= REACH_M) & (high_m >= REACH_M)).sum())
