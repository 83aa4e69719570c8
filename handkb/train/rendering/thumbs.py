"""The places of the thumb. Those that lean on a finger or on the palm are found by inverse kinematics."""

from typing import NamedTuple

import numpy as np

from handkb.estimate.solve import Placements, Rows, Term, collisions, prior, solve
from handkb.hand.gestures import THUMBS_DEG
from handkb.hand.kinematics import KEYPOINT_BONES
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import BONE_VALUES

FREE_DEG = {
    **THUMBS_DEG,
    "up": [(-18, -32, 0), (-5, 0, 0), (-15, 0, 0)],
    "bent": [(-10, -25, 0), (20, 0, 0), (60, 0, 0)],
    "forward": [(25, 0, -5), (5, 0, 0), (5, 0, 0)],
    "round": [(24, 2, -10), (18, 0, 0), (30, 0, 0)],
}
"""The angles of a thumb that touches nothing."""
_SCATTER_DEG = np.array([[7, 6, 5], [7, 3, 1], [11, 1, 1]])
MARGIN_M = 0.001
"""Drawn hands keep their spheres this much further apart than estimated ones must, to leave room for flesh."""
_AIM_SIGMA_M, _AIM_SCATTER_M = 0.004, 0.002
_CURL_STIFFNESS = np.append(np.zeros(9), np.tile([2, 0, 0, 12, 0, 0, 8, 0, 0], 4))
"""Per radian. A finger that the thumb lifts gives way at its knuckle, and stays curled round the thumb."""


class Rest(NamedTuple):
    """Where a thumb rests, measured from a point on a finger in the axes that the finger has when it is straight."""

    start: str
    """The place in `FREE_DEG` from which the thumb comes."""
    along: tuple[float, float]
    """The point's range: 0 is the knuckle, 1 the PIP, 2 the DIP and 3 the tip. The wrist is at -1."""
    tip_mm: tuple[float, float, float]
    """Towards the thumb's side, towards the wrist, and towards the back of the hand."""
    joint_mm: tuple[float, float, float] | None = None
    """The same for the thumb's last joint, where it matters."""


RESTS = {
    "over": Rest("round", (1.45, 1.95), (-4, 0, 15), (22, -6, 16)),
    "against": Rest("beside", (0.4, 0.95), (17, 0, 17)),
    "key": Rest("relaxed", (1.2, 1.9), (15, 0, 0)),
    "palm": Rest("across", (-0.2, -0.05), (0, 0, -29)),
    "under": Rest("across", (2.95, 3.0), (-6, -11, 0)),
    "between": Rest("opposed", (0.55, 0.9), (-12, 0, 0), (5, 0, -20)),
    "fork": Rest("opposed", (0.7, 1.05), (11, 0, -9)),
}


def free_thumb(place: str, random: np.random.Generator) -> np.ndarray:
    """The thumb's angles, (3, 3) in radians, near one of `FREE_DEG`."""
    return np.radians(random.normal(FREE_DEG[place], _SCATTER_DEG))


def rested(rig: Rig, skeleton: PosedSkeleton, rest: Rest, finger: int, random: np.random.Generator) -> PosedSkeleton:
    """The hand with its thumb laid on a finger, which is numbered from the index. The fingers make room for it."""
    chain, along = [0, *range(4 * finger + 5, 4 * finger + 9)], 1 + random.uniform(*rest.along)
    start, end = chain[int(along)], chain[int(along) + 1]
    point_m = skeleton.joints_m[start] + along % 1 * (skeleton.joints_m[end] - skeleton.joints_m[start])
    offsets_m = np.array([each for each in (rest.tip_mm, rest.joint_mm) if each]) / 1000
    targets_m = point_m + random.normal(offsets_m, _AIM_SCATTER_M) @ skeleton.bone_rotations[KEYPOINT_BONES[end]].T
    aim, sigmas = _aim(rig, np.array([4, 3][: len(targets_m)]), targets_m), step_sigmas(rig)
    skeleton = solve(rig, skeleton, [], [aim], sigmas * (np.arange(len(sigmas)) < 9), 3)[0]
    curl = prior(skeleton.pose.ravel(), np.diag(_CURL_STIFFNESS))
    return solve(rig, skeleton, [], [aim, curl, collisions(rig, MARGIN_M)], sigmas, 4)[0]


def step_sigmas(rig: Rig) -> np.ndarray:
    """For `solve`: each angle gives way in proportion to its range, and the shape is held."""
    return np.append((rig.high_rad - rig.low_rad) / 10, np.zeros(BONE_VALUES))


def _aim(rig: Rig, keypoints: np.ndarray, targets_m: np.ndarray) -> Term:
    def term(skeleton: PosedSkeleton, _: Placements) -> Rows:
        points_m = skeleton.joints_m[keypoints]
        rows = rig.jacobian(skeleton, points_m, KEYPOINT_BONES[keypoints]).reshape(-1, 45)
        return rows / _AIM_SIGMA_M, (targets_m - points_m).ravel() / _AIM_SIGMA_M

    return term
