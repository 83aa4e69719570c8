"""A rough silhouette of a hand, drawn from its 21 keypoints."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from handkb.imaging.crop import Crop

FINGER_WIDTH = 0.09
"""As a share of the hand's crop."""
_PALM = [0, 1, 2, 5, 9, 13, 17]


def silhouette(
    keypoints_px: Float[np.ndarray, "21 2"], shape: tuple[int, ...], width: float = FINGER_WIDTH
) -> UInt8[np.ndarray, "height width"]:
    """1 on the palm and along the fingers, and 0 elsewhere, in a picture of this shape."""
    points, mask = keypoints_px.round().astype(np.int32), np.zeros(shape[:2], np.uint8)
    palm, thickness = cv2.convexHull(points[_PALM]), max(round(width * Crop.around(keypoints_px).size_px), 1)
    cv2.fillConvexPoly(mask, palm, 1)
    cv2.polylines(mask, [palm], True, 1, thickness)
    cv2.polylines(mask, list(points[1:].reshape(5, 4, 2)), False, 1, thickness)
    return mask
