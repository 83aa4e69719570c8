"""Two small corrections of a pose, each by Gauss-Newton: onto detected keypoints, and out of self-collision."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from handkb.hand.camera import Camera
from handkb.hand.kinematics import KEYPOINT_BONES, Twists, cross_matrices
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import Side, reflection

TURN_SIGMA_RAD, SHIFT_SIGMA = 0.06, 0.2
"""How far the wrist may turn, and move as a share of its distance."""
TAILS = 4.0
OVERLAP_M, SEPARATING_STEPS, MAX_STEP_RAD = 0.002, 16, 0.25
AIM_M = 0.0012
"""Spheres that overlap by more than `OVERLAP_M` are pushed apart until they overlap by this."""
_SHIFTS = np.tile(np.eye(3), (21, 1, 1))


class Keypoints(NamedTuple):
    """Keypoints where the labeller would put them. An infinite sigma leaves one out."""

    keypoints_px: Float[np.ndarray, "21 2"]
    sigmas_px: Float[np.ndarray, "21"]


class Placement(NamedTuple):
    """From the right hand's wrist frame into the camera's. For a left hand `linear` includes the mirror."""

    linear: Float[np.ndarray, "3 3"]
    translation_m: Float[np.ndarray, "3"]

    @classmethod
    def of(cls, T_camera_wrist: Float[np.ndarray, "4 4"], side: Side) -> "Placement":
        return cls(T_camera_wrist[:3, :3] @ reflection(side), T_camera_wrist[:3, 3])

    def transform(self, side: Side) -> Float[np.ndarray, "4 4"]:
        transform = np.eye(4)
        transform[:3, :3], transform[:3, 3] = self.linear @ reflection(side), self.translation_m
        return transform

    def moved(self, step: Float[np.ndarray, "6"], centre_m: Float[np.ndarray, "3"]) -> "Placement":
        """By a rotation vector, about the point that lies `centre_m` from the wrist, and then by a shift."""
        turn = cv2.Rodrigues(step[:3])[0]
        return Placement(turn @ self.linear, self.translation_m + step[3:] + centre_m - turn @ centre_m)


class Linearised(NamedTuple):
    """`rows @ step` should equal `misses`. A step is 45 angles, and the six numbers of `Placement.moved`."""

    rows: Float[np.ndarray, "42 51"]
    misses: Float[np.ndarray, "42"]
    cost: float
    centre_m: Float[np.ndarray, "3"]


def linearise(seen: Keypoints, skeleton: PosedSkeleton, placement: Placement, rig: Rig, camera: Camera) -> Linearised:
    """The keypoints' Student's t likelihood, under full perspective."""
    linear, translation_m = placement
    points_m = skeleton.joints_m + (skeleton.bone_rotations[KEYPOINT_BONES] @ rig.label_offsets_m[..., None])[..., 0]
    turned_m = points_m @ linear.T
    centre_m, placed_m = turned_m.mean(0), turned_m + translation_m
    bending = linear @ Twists.at(rig.axes, skeleton.joints_m, skeleton.bone_rotations).jacobian(points_m)
    moves = np.concatenate([bending, -cross_matrices(turned_m - centre_m), _SHIFTS], -1)
    rays = placed_m[:, :2] / placed_m[:, 2:]
    jacobian = (moves[:, :2] - rays[..., None] * moves[:, 2:]) / placed_m[:, 2:, None]
    misses = camera.normalise(seen.keypoints_px) - rays
    squares, widths = np.square(misses).sum(-1), TAILS * np.square(seen.sigmas_px / camera.fx)
    weights = np.sqrt((TAILS + 2) / (widths + squares))[:, None]
    cost = (TAILS + 2) / 2 * np.log1p(squares / widths).sum()
    return Linearised((jacobian * weights[..., None]).reshape(42, -1), (misses * weights).ravel(), cost, centre_m)


def gauss_newton_step(rows: np.ndarray, misses: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The likeliest step, if `rows @ step - misses` has unit variance and the step has a prior with `variances`."""
    return np.asarray(variances * (rows.T @ np.linalg.solve((rows * variances) @ rows.T + np.eye(len(rows)), misses)))


def fit_to_keypoints(
    seen: Keypoints,
    skeleton: PosedSkeleton,
    placement: Placement,
    variances: Float[np.ndarray, "45"],
    rig: Rig,
    camera: Camera,
) -> tuple[Float[np.ndarray, "15 3"], Placement]:
    """One Gauss-Newton step. The present angles are the prior, with these `variances`."""
    here = linearise(seen, skeleton, placement, rig, camera)
    placing = [TURN_SIGMA_RAD**2] * 3 + [(SHIFT_SIGMA * placement.translation_m[2]) ** 2] * 3
    step = gauss_newton_step(here.rows, here.misses, np.append(variances, placing))
    return skeleton.pose + step[:45].reshape(15, 3), placement.moved(step[45:], here.centre_m)


def resolve_collisions(skeleton: PosedSkeleton, variances: Float[np.ndarray, "45"], rig: Rig) -> PosedSkeleton:
    """The digits pushed out of each other, mostly by the angles that are least certain. Most hands need no step."""
    spheres, free = rig.spheres, variances.copy()
    best, least_m = skeleton, np.inf
    for _ in range(SEPARATING_STEPS):
        centres_m = spheres.centres_m(skeleton.joints_m, skeleton.bone_rotations)
        overlaps_m, distances_m = spheres.overlaps_m(centres_m)
        if (deepest_m := overlaps_m.max(initial=0)) < least_m:
            best, least_m = skeleton, deepest_m
        if deepest_m <= OVERLAP_M:
            break
        one, other = np.nonzero(np.triu(overlaps_m > AIM_M))
        moves = Twists.at(rig.axes, skeleton.joints_m, skeleton.bone_rotations).jacobian(centres_m, spheres.bones)
        normals = (centres_m[one] - centres_m[other]) / distances_m[one, other, None]
        rows = (normals[..., None] * (moves[one] - moves[other])).sum(1)
        step = gauss_newton_step(
            rows / (OVERLAP_M - AIM_M), (overlaps_m[one, other] - AIM_M) / (OVERLAP_M - AIM_M), free
        )
        wanted = skeleton.pose + (step / max(np.abs(step).max() / MAX_STEP_RAD, 1)).reshape(15, 3)
        skeleton = rig.within_limits(wanted, skeleton.shape)
        free[np.abs(skeleton.pose - wanted).ravel() > 1e-4] /= 10  # At a limit: the others must give way.
    return best
