"""From a hand's mask to points of its outline, which is all that training needs of it."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from handkb.imaging.crop import Crop, silhouette

POINTS = 64
WHITE, BLACK = 192, 64
OUTSIDE_PX, BLUR_PX = 2.5, 1.2
"""An edge counts if the mask is black this far outside it. Its direction is read after this much blur."""
BEYOND_WRIST, CUFF = 0.2, 0.13
"""The outline begins this share of the way from the wrist to the middle knuckle, and this share of the hand's crop
away from the wrist. A mask may go on along the arm."""
NEAR = 0.24
"""An edge further than half of this share of the crop from the hand's bones is something else's."""


def outline_of(
    mask: UInt8[np.ndarray, "height width"], keypoints_px: Float[np.ndarray, "21 2"], random: np.random.Generator
) -> Float[np.ndarray, "points 4"]:
    """Evenly spaced points in pixels, each with its outward normal. Where the edge does not count, a row is NaN."""
    white, outline = (mask >= WHITE).astype(np.uint8), np.full((POINTS, 4), np.nan)
    if not (contours := cv2.findContours(white, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]):
        return outline
    x, y = np.concatenate(contours)[:, 0].T
    smooth = cv2.GaussianBlur(white.astype(np.float32), (0, 0), BLUR_PX)
    slopes = np.column_stack([cv2.Sobel(smooth, -1, *axis, scale=1 / 8)[y, x] for axis in ((1, 0), (0, 1))])
    steepness = np.linalg.norm(slopes, axis=-1, keepdims=True).clip(0.05)
    normals = -slopes / steepness
    points_px = np.column_stack([x, y]) + normals * ((smooth[y, x, None] - 0.5) / steepness).clip(0, 1)
    outside = (points_px + OUTSIDE_PX * normals).round().astype(int)
    counts = (steepness[:, 0] > 0.15) & ((outside >= 0) & (outside < mask.shape[::-1])).all(-1)
    counts[counts] = mask[outside[counts, 1], outside[counts, 0]] < BLACK
    from_wrist, palm = points_px - keypoints_px[0], keypoints_px[9] - keypoints_px[0]
    counts &= from_wrist @ palm > BEYOND_WRIST * palm @ palm
    counts &= np.linalg.norm(from_wrist, axis=-1) > CUFF * Crop.around(keypoints_px).size_px
    near = silhouette(keypoints_px, mask.shape, NEAR)[y, x] > 0
    if (kept := np.flatnonzero(counts & near)).size:
        # A short piece of outline gets few points, so that it does not weigh as much as a whole one.
        count = max(round(POINTS * min(1.5 * len(kept) / near.sum(), 1)), 1)
        rows = kept[((np.arange(count) + random.random()) * len(kept) / count).astype(int)]
        outline[:count] = np.hstack([points_px[rows], normals[rows]])
    return outline


def moved_with(outline: Float[np.ndarray, "points 4"], from_px: np.ndarray, to_px: np.ndarray) -> np.ndarray:
    """Each point moves as the keypoints nearest to it do. So it loses its perspective, as a 3D label does."""
    weights = (np.square(outline[:, None, :2] - from_px).sum(-1) + 1) ** -2
    return np.hstack([outline[:, :2] + weights @ (to_px - from_px) / weights.sum(1, keepdims=True), outline[:, 2:]])
