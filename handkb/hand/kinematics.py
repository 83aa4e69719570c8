"""How the points of a posed hand move when its angles change a little. This needs no torch."""

import numpy as np
from jaxtyping import Float, Int

from handkb.hand.skeleton import JOINT_KEYPOINTS

KEYPOINT_BONES = np.array([0, *(0 if step == 0 else 3 * digit + step for digit in range(5) for step in range(4))])
"""The bone that ends at each keypoint. Bone 0 is the palm."""
_PIVOTS = np.array(JOINT_KEYPOINTS[1:]).repeat(3)
_BONES = np.arange(1, 16)
BONE_PARENTS = np.where(_BONES % 3 == 1, 0, _BONES - 1)
MOVES = np.array([[(b - 1) // 3 == (j - 1) // 3 and j <= b for j in _BONES] for b in range(16)]).repeat(3, 1)
"""Whether each of the 45 angles moves each bone."""
_GENERATORS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)
_SIMILAR = np.zeros((4, 3, 7))
_SIMILAR[:3, :, :3], _SIMILAR[3, :, 3:6], _SIMILAR[:3, :, 6] = -_GENERATORS.reshape(3, 3, 3), np.eye(3), np.eye(3)


def cross_matrices(vectors: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3 3"]:
    """The matrices that take the cross product of each vector with another."""
    return (vectors @ _GENERATORS).reshape(*vectors.shape, 3)


def bending(
    rest_axes: Float[np.ndarray, "2 15 3 3"],
    joints_m: Float[np.ndarray, "21 3"],
    bone_rotations: Float[np.ndarray, "16 3 3"],
    points_m: Float[np.ndarray, "n 3"],
    bones: Int[np.ndarray, " n"] = KEYPOINT_BONES,
) -> Float[np.ndarray, "n 3 45"]:
    """The Jacobian of points on these bones, in metres a radian.

    `rest_axes` holds the axes that turn with the parent bone, and then those that turn with the bone itself.
    """
    axes = bone_rotations[BONE_PARENTS] @ rest_axes[0] + bone_rotations[1:] @ rest_axes[1]
    turns = cross_matrices(axes.swapaxes(1, 2).reshape(45, 3))
    moves = (points_m @ turns.T.reshape(3, -1)).reshape(-1, 3, 45) - (turns @ joints_m[_PIVOTS, :, None])[..., 0].T
    return np.asarray(moves * MOVES[bones, None])


def similarities(points_m: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3 7"]:
    """The Jacobian of the points by three turns about the origin, three shifts, and a growth."""
    return np.asarray((points_m @ _SIMILAR[:3].reshape(3, -1)).reshape(-1, 3, 7) + _SIMILAR[3])


def unaligned(moves: Float[np.ndarray, "63 n"], joints_m: Float[np.ndarray, "21 3"]) -> Float[np.ndarray, "63 n"]:
    """What is left of small moves of the joints once the best similarity has been undone."""
    columns = similarities(joints_m - joints_m.mean(0)).reshape(63, 7)
    return np.asarray(moves - columns @ np.linalg.solve(columns.T @ columns, columns.T @ moves))
