"""One pose and shape that explain several sets of 3D joints, each with its own covariance: Gauss-Newton."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from handkb.hand.alignment import align
from handkb.hand.kinematics import Twists, cross_matrices
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import SHAPE_VALUES

BODY = 45 + SHAPE_VALUES
"""The angles and the shape come first in a step. Each placement then has a turn, a shift and a growth."""
PLACING = 7
MAX_STEP_RAD, SETTLED_RAD = 0.5, 0.01
_DAMPING = np.array([1.0] * 45 + [0.01] * SHAPE_VALUES)


class Similarity(NamedTuple):
    """From the right hand's wrist frame into some other. `linear` holds the size, and a left hand's mirror."""

    linear: Float[np.ndarray, "3 3"]
    translation_m: Float[np.ndarray, "3"]

    @classmethod
    def between(cls, points_m: np.ndarray, target_m: np.ndarray, mirror: np.ndarray) -> "Similarity":
        origin, *axes = align(points_m @ mirror, target_m, also=np.vstack([np.zeros(3), mirror]))
        return cls((axes - origin).T, origin)

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.linear[0]))

    def __call__(self, points_m: np.ndarray) -> np.ndarray:
        return np.asarray(points_m @ self.linear.T + self.translation_m)

    def then(self, transform: Float[np.ndarray, "4 4"]) -> "Similarity":
        return Similarity(transform[:3, :3] @ self.linear, transform[:3, :3] @ self.translation_m + transform[:3, 3])

    def moved(self, step: Float[np.ndarray, "7"]) -> "Similarity":
        """Turned and grown about the wrist, and shifted. The shift is in the hand model's own metres."""
        linear = np.exp(step[6]) * cv2.Rodrigues(step[:3])[0] @ self.linear
        return Similarity(linear, self.translation_m + self.scale * step[3:6])


class Measurement(NamedTuple):
    """`whitening` makes the errors of `values` independent, with unit variance."""

    values: Float[np.ndarray, "21 3"]
    """Joints, or with `perspective` their `as_rays`."""
    whitening: Float[np.ndarray, "63 63"]
    placement: int = 0
    """Measurements whose frames are known to each other share one."""
    transform: Float[np.ndarray, "4 4"] = np.eye(4)
    """From that placement's frame into this measurement's."""
    perspective: bool = False
    joint_map: Float[np.ndarray, "21 21"] = np.eye(21)


class Solution(NamedTuple):
    skeleton: PosedSkeleton
    placements: list[Similarity]
    curvature: Float[np.ndarray, "n n"] = np.zeros((0, 0))
    """The precision of a step from here."""


def as_rays(points_m: Float[np.ndarray, "n 3"]) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3 3"]]:
    """x/z, y/z and log z, in which a camera's errors are nearly independent; and their derivatives."""
    depths_m = points_m[:, 2:].clip(1e-9)
    rays, slopes = points_m[:, :2] / depths_m, np.tile(np.eye(3), (len(points_m), 1, 1))
    slopes[:, :2, 2] = -rays
    return np.hstack([rays, np.log(depths_m)]), slopes / depths_m[..., None]


def body_jacobian(skeleton: PosedSkeleton, rig: Rig) -> Float[np.ndarray, "21 3 55"]:
    """How the joints move with each angle and each shape value."""
    shaped = rig.skeleton(np.tile(skeleton.pose, (SHAPE_VALUES, 1, 1)), skeleton.shape + np.eye(SHAPE_VALUES))
    bending = Twists.at(rig.axes, skeleton.joints_m, skeleton.bone_rotations).jacobian(skeleton.joints_m)
    return np.concatenate([bending, (shaped.joints_m - skeleton.joints_m).transpose(1, 2, 0)], -1)


def solve(
    measurements: Sequence[Measurement], start: Solution, sigmas: Float[np.ndarray, "55"], rig: Rig, steps: int
) -> Solution:
    """The angles stay within their limits. They and the shape have a Gaussian prior around `start`, with `sigmas`."""
    (skeleton, placements, curvature), count = start, BODY + PLACING * len(start.placements)
    for _ in range(steps):
        body, rows, misses = body_jacobian(skeleton, rig), np.zeros((len(measurements), 63, count)), []
        for own_rows, seen in zip(rows, measurements, strict=True):
            columns = np.r_[:BODY, BODY + PLACING * seen.placement + np.arange(PLACING)]
            own_rows[:, columns], miss = _linearise(seen, skeleton, body, placements[seen.placement])
            misses.append(miss)
        jacobian = rows.reshape(-1, count)
        curvature, slope = jacobian.T @ jacobian + np.eye(count), jacobian.T @ np.concatenate(misses)
        curvature[range(BODY), range(BODY)] += sigmas**-2 + _DAMPING - 1
        slope[:BODY] -= (_body(skeleton) - _body(start.skeleton)) / sigmas**2
        # An angle that presses against its limit is held, so that the others make up for it.
        pushed = skeleton.pose + 1e-6 * np.sign(slope[:45]).reshape(15, 3)
        free = np.append(rig.clamp(pushed) == pushed, np.ones(count - 45, bool))
        step = np.zeros(count)
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        step /= max(np.abs(step[:45]).max() / MAX_STEP_RAD, np.abs(step[BODY:]).max() / MAX_STEP_RAD, 1)
        skeleton = rig.within_limits(skeleton.pose + step[:45].reshape(15, 3), skeleton.shape + step[45:BODY])
        placements = list(map(Similarity.moved, placements, step[BODY:].reshape(-1, PLACING)))
        if max(np.abs(step[:45]).max(), np.abs(step[BODY:]).max()) < SETTLED_RAD:
            break
    return Solution(skeleton, placements, curvature)


def _body(skeleton: PosedSkeleton) -> Float[np.ndarray, "55"]:
    return np.append(skeleton.pose, skeleton.shape)


def _linearise(
    seen: Measurement, skeleton: PosedSkeleton, body: np.ndarray, placement: Similarity
) -> tuple[Float[np.ndarray, "63 62"], Float[np.ndarray, "63"]]:
    turned_m = seen.joint_map @ skeleton.joints_m @ placement.linear.T
    shifts = np.broadcast_to(placement.scale * np.eye(3), (21, 3, 3))
    bending = placement.linear @ np.tensordot(seen.joint_map, body, 1)
    moves = seen.transform[:3, :3] @ np.concatenate(
        [bending, -cross_matrices(turned_m), shifts, turned_m[..., None]], -1
    )
    values = (turned_m + placement.translation_m) @ seen.transform[:3, :3].T + seen.transform[:3, 3]
    if seen.perspective:
        values, slopes = as_rays(values)
        moves = slopes @ moves
    return seen.whitening @ moves.reshape(63, -1), seen.whitening @ (seen.values - values).ravel()
