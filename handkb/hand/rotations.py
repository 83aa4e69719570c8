"""Rotation matrices from rotation vectors, whose direction is the axis and whose length is the angle, and back."""

import numpy as np
from jaxtyping import Float

from handkb.hand.kinematics import cross_matrices

_IDENTITY = np.eye(3)


def rotation_matrices(vectors: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3 3"]:
    """Turns rotation vectors in radians into matrices, by Rodrigues' formula."""
    halves = np.sqrt(np.square(vectors, dtype=float).sum(-1, keepdims=True) + 1e-30) / 2
    crosses = cross_matrices(vectors * (np.sin(halves) / halves))
    return np.asarray(_IDENTITY + np.cos(halves)[..., None] * crosses + crosses @ crosses / 2)


def unit_quaternions(matrices: Float[np.ndarray, "*n 3 3"]) -> Float[np.ndarray, "*n 4"]:
    """Turns rotation matrices into quaternions x, y, z, w, with w at least 0."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(matrices.astype(float), (-2, -1), (0, 1))
    # Row i is the quaternion times four times its own element i. The longest row loses the fewest digits.
    rows = np.array(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    longest = np.moveaxis(np.take_along_axis(rows, rows.diagonal().argmax(-1)[None, None, ...], 0)[0], 0, -1)
    return np.asarray(longest / np.copysign(np.linalg.norm(longest, axis=-1, keepdims=True), longest[..., 3:]))


def rotation_vectors(matrices: Float[np.ndarray, "*n 3 3"]) -> Float[np.ndarray, "*n 3"]:
    """Turns rotation matrices into rotation vectors, whose angles are between 0 and π."""
    axes, cosines = np.split(unit_quaternions(matrices), [3], -1)
    halves = np.arctan2(np.linalg.norm(axes, axis=-1, keepdims=True), cosines)
    return np.asarray(2 * axes / np.sinc(halves / np.pi))
