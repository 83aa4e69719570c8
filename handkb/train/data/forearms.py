"""The forearm's direction, triangulated from the arm's outline in simultaneous views of one hand."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np
from jaxtyping import Float

from handkb.hand.alignment import nearest_rotation
from handkb.train.data.labels import LabelledHand
from handkb.train.data.masks import BLACK, WHITE, Mask, Region, hand_region, pixels_per_mm

Line = Float[np.ndarray, "2 2"]
"""Two pixels on the arm's midline. The second is nearer the elbow."""
Direction = Float[np.ndarray, "3"]

ALONG_MM, ACROSS_MM = np.arange(15.0, 126, 3), np.arange(-75.0, 76)
ARM_WIDTHS_MM = (30, 100)
MIN_SECTIONS, MAX_BEND_MM = 12, 2.0
"""So many cross-sections of the arm must have their middles this near to one straight line."""
MIN_VIEWS, MAX_RESIDUAL_DEG = 3, 5.0
MIN_CROSSING = 0.45
"""The second singular value of the planes' normals. Planes that are nearly parallel leave the direction open."""


def arm_line(keyed: Mask, hand: LabelledHand) -> Line | None:
    """The midline of the arm behind the wrist in a picture that `key` made, or None if it shows no straight arm."""
    wrist, scale, skin = hand.keypoints_px[0], pixels_per_mm(hand), keyed == WHITE
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    rays = np.stack([np.cos(angles), np.sin(angles)], -1)
    shown = _sample(skin & ~hand_region(keyed.shape, hand), wrist + scale * rays[:, None] * ALONG_MM[8:24, None], 0)
    towards = rays[np.argmax(np.maximum(rays @ rays.T - 0.8, 0) @ shown.sum(1))]
    for arm in (keyed != BLACK, skin):  # The first holds an arm's shaded side too, but needs the backdrop all round.
        line = _midline(arm, np.stack([wrist, wrist + towards]), scale)
        if line is not None and (line := _midline(arm, line, scale)) is not None:
            return line
    return None


def triangulate(hands: Sequence[LabelledHand], lines: Sequence[Line | None]) -> tuple[list[Direction], float] | None:
    """The forearm along the axes of each view's camera, and the RMS angle in degrees to the views that agree on it.

    The arm lies in the plane through a camera and its line, and the hands' `joints_m` tell how the cameras are turned.
    Return None unless enough of the views, and most of them, agree.
    """
    joints = [hand.joints_m - hand.joints_m.mean(0) for hand in hands if hand.joints_m is not None]
    R_view_first = [nearest_rotation(each.T @ joints[0]) for each in joints]
    normals, headings = [], []
    for hand, line, rotation in zip(hands, lines, R_view_first, strict=True):
        if line is not None and hand.camera is not None:
            near, far = np.column_stack([hand.camera.normalise(line), np.ones(2)]) @ rotation
            normals.append(normal := _unit(np.cross(near, far)))
            headings.append(_unit(np.cross(normal, near)))
    if len(normals) < MIN_VIEWS:
        return None
    planes, ahead = np.array(normals), np.array(headings)
    first, second = np.transpose(list(combinations(range(len(planes)), 2)))
    guesses = _unit(np.cross(planes[first], planes[second]))
    guesses, limit = np.vstack([guesses, -guesses]), np.sin(np.radians(MAX_RESIDUAL_DEG))
    misses = np.where(guesses @ ahead.T > 0, np.abs(guesses @ planes.T), 1)
    best = np.square(misses.clip(0, 1.5 * limit)).sum(1).argmin()
    agree = misses[best] < 1.5 * limit
    if agree.sum() < max(MIN_VIEWS, 0.6 * len(planes)):
        return None
    _, singular, axes = np.linalg.svd(planes[agree])
    forearm = axes[2] * np.sign(axes[2] @ guesses[best])
    residuals = planes[agree] @ forearm
    if singular[1] < MIN_CROSSING or np.abs(residuals).max() > limit:
        return None
    return [rotation @ forearm for rotation in R_view_first], float(np.degrees(np.sqrt(np.square(residuals).mean())))


def _midline(arm: Region, guess: Line, scale: float) -> Line | None:
    """Cut across the guess, and fit a line to the middles of the cuts that are as wide as an arm."""
    along = _unit(guess[1] - guess[0])
    across = np.array([-along[1], along[0]])
    cuts = _sample(arm, guess[0] + scale * (ALONG_MM[:, None, None] * along + ACROSS_MM[:, None] * across), 1) > 0.5
    middle = len(ACROSS_MM) // 2
    right, left = cuts[:, middle:].argmin(1), cuts[:, middle::-1].argmin(1)
    whole = (right > 0) & (left > 0) & (right + left > ARM_WIDTHS_MM[0]) & (right + left < ARM_WIDTHS_MM[1])
    if whole.sum() < MIN_SECTIONS:
        return None
    distances, middles = ALONG_MM[whole], (right - left)[whole] / 2
    first, second = np.triu_indices(len(distances), 4)
    slope = np.median((middles[second] - middles[first]) / (distances[second] - distances[first]))
    offset = np.median(middles - slope * distances)
    if (np.abs(middles - offset - slope * distances) < MAX_BEND_MM).sum() < max(MIN_SECTIONS, 0.6 * len(distances)):
        return None
    start = guess[0] + scale * offset * across
    return np.stack([start, start + scale * 60 * (along + slope * across)])


def _sample(region: Region, points_px: np.ndarray, outside: int) -> np.ndarray:
    picture, points = region.astype(np.float32), points_px.astype(np.float32)
    return cv2.remap(picture, points[..., 0], points[..., 1], cv2.INTER_LINEAR, borderValue=[outside])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
