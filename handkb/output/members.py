"""The members' hypotheses as skeletons: over the photo, and from the side, where depth shows."""

from collections.abc import Sequence

import cv2
import numpy as np

from handkb.hand.posing import reflection
from handkb.hand.skeleton import KEYPOINT_PARENTS
from handkb.imaging.crop import Crop, Image
from handkb.inference.result import Hand
from handkb.network.runtime import Runtime

SIZE = 420
COLOURS = ((0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (213, 94, 0))
"""Okabe and Ito's, which colour-blind readers can tell apart."""


def members_picture(image: Image, hands: Sequence[Hand], runtime: Runtime) -> Image:
    """A row for each hand."""
    return np.vstack([_row(image, hand, runtime) for hand in hands])


def _row(image: Image, hand: Hand, runtime: Runtime) -> Image:
    linear = hand.scale * hand.T_camera_wrist[:3, :3] @ reflection(hand.side)
    members_m = (
        np.stack([runtime.posture(pose, hand.shape).joints_m for pose in hand.member_poses]) @ linear.T
        + hand.joints_m[0]
    )
    low, high = hand.keypoints_px.min(0), hand.keypoints_px.max(0)
    crop = Crop(tuple((low + high) / 2), 1.35 * max(*(high - low), 2))
    front, side = 128 + crop.cut(image, SIZE, replicate=False) // 2, np.full((SIZE, SIZE, 3), 246, np.uint8)
    # The hand turns about whichever of the photo's axes it lies along.
    across = [2, 1] if np.argmax(high - low) else [0, 2]
    around = hand.joints_m[:, across]
    sideways = (members_m[..., across] - (around.min(0) + around.max(0)) / 2) / (0.675 * np.ptp(around, axis=0).max())
    for canvas, skeletons in ((front, crop.from_photo(hand.camera.project(members_m))), (side, sideways)):
        for number, points in enumerate(((skeletons + 1) * SIZE / 2 * 16).round().astype(np.int32)):
            bones = list(np.stack([points, points[list(KEYPOINT_PARENTS)]], 1))
            cv2.polylines(canvas, bones, False, COLOURS[number % len(COLOURS)], 2, cv2.LINE_AA, shift=4)
    return np.hstack([front, side])
