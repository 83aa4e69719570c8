"""Similarity alignment: the comparison of two hands' articulation, whatever their place, turn and size."""

import numpy as np
from jaxtyping import Float

Points = Float[np.ndarray, "*n points 3"]


def align(points: Points, target: Points, reflect: bool = False, also: Points | None = None) -> Points:
    """`points` moved as near to `target` as a similarity can. With `also`, those points take that transform.

    `reflect` allows a mirror image, as FreiHAND's official script does.
    """
    centre, target_centre = points.mean(-2, keepdims=True), target.mean(-2, keepdims=True)
    u, singular, vt = np.linalg.svd((points - centre).swapaxes(-1, -2) @ (target - target_centre))
    signs = np.ones_like(singular)
    if not reflect:
        signs[..., 2] = np.sign(np.linalg.det(u @ vt))
    scale = (singular * signs).sum(-1) / (np.square(points - centre).sum((-2, -1)) + 1e-16)
    linear = scale[..., None, None] * (u * signs[..., None, :]) @ vt
    return np.asarray(((points if also is None else also) - centre) @ linear + target_centre)


def nearest_rotation(matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "3 3"]:
    u, _, vt = np.linalg.svd(matrix)
    return np.asarray((u * [1, 1, np.sign(np.linalg.det(u @ vt))]) @ vt)
