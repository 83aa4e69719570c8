"""How the points of a posed hand move when its angles change a little. This needs no torch."""

from dataclasses import dataclass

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


def cross_matrices(vectors: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3 3"]:
    """The matrices that take the cross product of each vector with another."""
    return (vectors @ _GENERATORS).reshape(*vectors.shape, 3)


@dataclass(frozen=True)
class Twists:
    """An angle moves the point x at `matrices @ (x, 1)` metres a radian, if it moves that point's bone."""

    matrices: Float[np.ndarray, "45 3 4"]

    @classmethod
    def at(
        cls,
        rest_axes: Float[np.ndarray, "2 15 3 3"],
        joints_m: Float[np.ndarray, "21 3"],
        bone_rotations: Float[np.ndarray, "16 3 3"],
    ) -> "Twists":
        """`rest_axes` holds those that turn with the parent bone, and then those that turn with the bone itself."""
        axes = bone_rotations[BONE_PARENTS] @ rest_axes[0] + bone_rotations[1:] @ rest_axes[1]
        turns = cross_matrices(axes.swapaxes(1, 2).reshape(45, 3))
        return cls(np.concatenate([turns, -turns @ joints_m[_PIVOTS, :, None]], -1))

    def jacobian(
        self, points_m: Float[np.ndarray, "n 3"], bones: Int[np.ndarray, " n"] = KEYPOINT_BONES
    ) -> Float[np.ndarray, "n 3 45"]:
        flat = self.matrices.transpose(2, 1, 0).reshape(4, -1)
        return np.asarray((points_m @ flat[:3] + flat[3]).reshape(-1, 3, 45) * MOVES[bones, None])

    def aligned(self, joints_m: Float[np.ndarray, "21 3"]) -> Float[np.ndarray, "16 3 4 45"]:
        """`matrices` for each bone, less the similarity that aligning the joints would undo."""
        similar = similarities(joints_m.mean(0))
        columns = (homogeneous(joints_m) @ similar.transpose(2, 1, 0).reshape(4, -1)).reshape(63, 7)
        undone = np.linalg.solve(columns.T @ columns, columns.T @ self.jacobian(joints_m).reshape(63, 45))
        return np.asarray(self.matrices.transpose(1, 2, 0) * MOVES[:, None, None] - similar.transpose(1, 2, 0) @ undone)


def similarities(centre_m: Float[np.ndarray, "3"]) -> Float[np.ndarray, "7 3 4"]:
    """Like `Twists.matrices`, for three turns and a growth about the centre, and three shifts."""
    matrices = np.zeros((7, 3, 4))
    matrices[:3, :, :3], matrices[3, :, :3], matrices[4:, :, 3] = _GENERATORS.reshape(3, 3, 3), np.eye(3), np.eye(3)
    matrices[:4, :, 3] = -matrices[:4, :, :3] @ centre_m
    return matrices


def homogeneous(points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 4"]:
    return np.concatenate([points, np.ones((len(points), 1))], 1)
