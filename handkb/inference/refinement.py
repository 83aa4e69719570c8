"""Two small corrections of an answer: towards keypoints that were seen, and out of itself."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from handkb.hand.camera import Camera
from handkb.hand.kinematics import KEYPOINT_BONES, Twists, cross_matrices
from handkb.network.runtime import Posture, Rig

TURN_SIGMA_RAD, SHIFT_SIGMA = 0.06, 0.2
"""How far the wrist may turn, and move as a share of its distance."""
TAILS = 4.0
OVERLAP_M, SEPARATING_STEPS, MAX_STEP_RAD = 0.0008, 16, 0.25


class Seen(NamedTuple):
    """Keypoints where the labeller would put them. An infinite sigma leaves one out."""

    keypoints_px: Float[np.ndarray, "21 2"]
    sigmas_px: Float[np.ndarray, "21"]


class Placement(NamedTuple):
    """From the right hand's wrist frame into the camera's. For a left hand `linear` includes the mirror."""

    linear: Float[np.ndarray, "3 3"]
    translation_m: Float[np.ndarray, "3"]


def towards(
    seen: Seen, posture: Posture, placement: Placement, variances: Float[np.ndarray, "45"], rig: Rig, camera: Camera
) -> tuple[Float[np.ndarray, "15 3"], Placement]:
    """One Gauss-Newton step under full perspective. The present angles are the prior, with these `variances`."""
    linear, translation_m = placement
    points_m = posture.joints_m + (posture.bone_rotations[KEYPOINT_BONES] @ rig.label_offsets_m[..., None])[..., 0]
    turned_m = points_m @ linear.T
    centre_m = turned_m.mean(0)
    placed_m = turned_m + translation_m
    bending = linear @ Twists.at(rig.axes, posture.joints_m, posture.bone_rotations).jacobian(points_m)
    moves = np.concatenate([bending, -cross_matrices(turned_m - centre_m), np.broadcast_to(np.eye(3), (21, 3, 3))], -1)
    rays = placed_m[:, :2] / placed_m[:, 2:]
    jacobian = (moves[:, :2] - rays[..., None] * moves[:, 2:]) / placed_m[:, 2:, None]
    misses, sigmas = camera.normalise(seen.keypoints_px) - rays, seen.sigmas_px / camera.fx
    weights = np.sqrt((TAILS + 2) / (TAILS * sigmas**2 + np.square(misses).sum(-1)))[:, None]
    prior = np.sqrt(np.concatenate([variances, [TURN_SIGMA_RAD**2] * 3, [(SHIFT_SIGMA * translation_m[2]) ** 2] * 3]))
    rows = (jacobian * weights[..., None]).reshape(42, -1) * prior
    step = prior * (rows.T @ np.linalg.solve(rows @ rows.T + np.eye(42), (misses * weights).ravel()))
    turn = cv2.Rodrigues(step[45:48])[0]
    moved = Placement(turn @ linear, translation_m + step[48:] + centre_m - turn @ centre_m)
    return posture.pose + step[:45].reshape(15, 3), moved


def separated(
    posture: Posture, variances: Float[np.ndarray, "45"], rig: Rig, posed: Callable[[np.ndarray], Posture]
) -> Posture:
    """The digits pushed out of each other, mostly by the angles that are least certain. Most hands need no step."""
    spheres, free = rig.spheres, variances.copy()
    best, least_m = posture, np.inf
    for _ in range(SEPARATING_STEPS):
        centres_m = spheres.centres_m(posture.joints_m, posture.bone_rotations)
        products = centres_m @ centres_m.T
        distances_m = np.sqrt((products.diagonal()[:, None] + products.diagonal() - 2 * products).clip(1e-12))
        overlaps_m = spheres.clearance_m - distances_m
        if (deepest_m := overlaps_m.max(initial=0)) < least_m:
            best, least_m = posture, deepest_m
        if deepest_m <= OVERLAP_M:
            break
        one, other = np.nonzero(np.triu(overlaps_m > 0))
        moves = Twists.at(rig.axes, posture.joints_m, posture.bone_rotations).jacobian(centres_m, spheres.bones)
        normals = (centres_m[one] - centres_m[other]) / distances_m[one, other, None]
        rows = (normals[..., None] * (moves[one] - moves[other])).sum(1)
        gram = (rows * free) @ rows.T + (OVERLAP_M / 2) ** 2 * np.eye(len(rows))
        step = free * (rows.T @ np.linalg.solve(gram, overlaps_m[one, other] + OVERLAP_M / 2))
        wanted = posture.pose + (step / max(np.abs(step).max() / MAX_STEP_RAD, 1)).reshape(15, 3)
        posture = posed(wanted)
        free[np.abs(posture.pose - wanted).ravel() > 1e-4] /= 10  # At a limit: the others must give way.
    return best
