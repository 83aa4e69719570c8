"""Hands that hold something."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.solve import Placements, Rows, Term, collisions, solve
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.rotations import rotation_matrices
from handkb.train.rendering.thumbs import MARGIN_M, free_thumb, step_sigmas

SOLIDS = {
    "ball": ((0.016, 0.05), (0.85, 1.3), (0.85, 1.3), 2.0),
    "rod": ((0.005, 0.018), (6, 14), (1, 1), 2.6),
    "can": ((0.02, 0.04), (1.6, 3.2), (1, 1), 3.0),
    "box": ((0.012, 0.032), (1.2, 3.5), (1, 1.8), 8.0),
    "flat": ((0.003, 0.007), (8, 14), (5, 7), 8.0),
}
"""The ranges of half the thickness in metres, and of the length and the width over the thickness; and the power."""
PRESS_M = 0.002
"""A solid may press this far into the skin."""
FINGERTIP_SHARE = 0.4
"""These are held between the thumb and the fingertips. The others lie against the palm."""
_DIGIT_RADIUS_M = 0.008
_CLOSED_RAD = np.radians([[35, 45, 55], *[[85, 100, 60]] * 4])
_CLOSING = np.linspace(0, 1, 16)


class Solid(NamedTuple):
    """A superellipsoid in the wrist's frame."""

    centre_m: Float[np.ndarray, "3"]
    turn: Float[np.ndarray, "3 3"]
    """Its axes, as columns."""
    radii_m: Float[np.ndarray, "3"]
    power: float
    """The p-norm that is 1 on its skin: 2 makes an ellipsoid, and 8 nearly a box."""

    def heights_m(self, points_m: Float[np.ndarray, "*n 3"]) -> tuple[np.ndarray, np.ndarray]:
        """How far points near the skin are above it, to first order; and the skin's normals there."""
        local = (points_m - self.centre_m) @ self.turn / self.radii_m
        gauges = np.linalg.norm(local, self.power, axis=-1, keepdims=True) + 1e-9
        slopes = np.sign(local) * np.abs(local / gauges) ** (self.power - 1) / self.radii_m
        steepness = np.linalg.norm(slopes, axis=-1, keepdims=True) + 1e-9
        return ((gauges - 1) / steepness)[..., 0], slopes / steepness @ self.turn.T


def grasp(rig: Rig, shape: np.ndarray, random: np.random.Generator) -> tuple[PosedSkeleton, Solid] | None:
    """A solid is put into an open hand, whose digits close until they meet it. None if it does not fit there."""
    *ranges, power = list(SOLIDS.values())[random.integers(len(SOLIDS))]
    half_m, length, width = random.uniform(*np.transpose(ranges))
    solid = Solid(np.zeros(3), np.eye(3), half_m * np.array([length, width, 1]), power)
    placed = _at_fingertips if random.random() < FINGERTIP_SHARE else _on_palm
    skeleton, solid = placed(rig, shape, solid, random)
    skeleton = _closed(rig, skeleton, solid)
    terms = [_outside(rig, solid), collisions(rig, MARGIN_M)]
    skeleton = solve(rig, skeleton, [], terms, step_sigmas(rig), 5)[0]
    heights_m = solid.heights_m(rig.skin(skeleton))[0]
    touching = heights_m[rig.pads].min(1) < 2 * PRESS_M
    return (skeleton, solid) if heights_m.min() > -PRESS_M and touching.sum() >= 2 else None


def _opened(fingers_deg: np.ndarray, random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
    degrees = np.zeros((4, 3, 3))
    degrees[..., 0] = random.normal(fingers_deg, 4, (4, 3))
    degrees[:, 0, 1] = random.normal(random.uniform(-0.2, 0.8) * np.array([14, 0, -11, -24]), 2)
    return np.vstack([free_thumb("forward", random), *np.radians(degrees)])


def _on_palm(rig: Rig, shape: np.ndarray, solid: Solid, random: np.random.Generator) -> tuple[PosedSkeleton, Solid]:
    """The solid lies across the palm, slanting towards the index finger, as a handle does."""
    pose = _opened(np.array([0, 8, 4]), random)
    pose[0, :2] = np.radians([random.uniform(-25, 30), random.uniform(-10, 8)])
    skeleton = rig.within_limits(pose, shape)
    turn = rotation_matrices(random.normal([0, 0, -0.3], [0.15, 0.1, 0.25]))
    centre_m = skeleton.joints_m[9] * random.uniform(0.85, 1.1) + [random.normal(0, 0.2 * solid.radii_m[0]), 0, -0.1]
    solid, palm_m = solid._replace(centre_m=centre_m, turn=turn), rig.skin(skeleton)[rig.skinning[:, 0] > 0.5]
    for _ in range(5):
        solid = solid._replace(centre_m=solid.centre_m + [0, 0, solid.heights_m(palm_m)[0].min()])
    return skeleton, solid


def _at_fingertips(
    rig: Rig, shape: np.ndarray, solid: Solid, random: np.random.Generator
) -> tuple[PosedSkeleton, Solid]:
    """The fingers bend until the solid's thickness just fits between the thumb and the first two of them."""
    pose, bent = _opened(np.array([-5, 10, 5]), random), np.zeros((15, 3))
    curl = random.random()
    bent[3:, 0] = np.radians(np.tile([75 - 25 * curl, 10 + 45 * curl, 25 * curl], 4))
    skeletons = _swept(rig, pose, bent, shape)
    thumbs_m, fingers_m = skeletons.joints_m[:, 4], skeletons.joints_m[:, [8, 12]].mean(1)
    gaps_m = np.linalg.norm(thumbs_m - fingers_m, axis=-1)
    step = np.abs(gaps_m - 2 * (solid.radii_m[2] + _DIGIT_RADIUS_M)).argmin()
    through = (thumbs_m - fingers_m)[step] / gaps_m[step]
    outwards = np.cross(through, random.normal([1, 0, 0], 0.25))
    outwards /= np.linalg.norm(outwards)
    centre_m = (thumbs_m + fingers_m)[step] / 2 + outwards * (solid.radii_m[1] - solid.radii_m[2] - 0.01)
    turn = np.column_stack([np.cross(outwards, through), outwards, through])
    return PosedSkeleton(*(part[step] for part in skeletons)), solid._replace(centre_m=centre_m, turn=turn)


def _swept(rig: Rig, pose: np.ndarray, change: np.ndarray, shape: np.ndarray) -> PosedSkeleton:
    return rig.within_limits(pose + _CLOSING[:, None, None] * change, np.tile(shape, (len(_CLOSING), 1)))


def _closed(rig: Rig, skeleton: PosedSkeleton, solid: Solid) -> PosedSkeleton:
    """Each digit closes until it meets the solid. Then the joints beyond the bone that met it go on."""
    pose, bones = skeleton.pose, rig.spheres.bones
    for first in range(3):
        change = np.zeros((5, 3, 3))
        change[:, first:, 0] = (_CLOSED_RAD - pose[:, 0].reshape(5, 3)).clip(0)[:, first:]
        swept = _swept(rig, pose, change.reshape(15, 3), skeleton.shape)
        heights_m = solid.heights_m(rig.spheres.centres_m(swept.joints_m, swept.bone_rotations))[0]
        moving = ((bones[:, None] - 1) // 3 == np.arange(5)) & ((bones[:, None] - 1) % 3 >= first)
        met = (heights_m < _DIGIT_RADIUS_M) @ moving
        met[-1] = True
        pose = swept.pose[met.argmax(0).repeat(3), np.arange(15)]
    return rig.skeleton(pose, skeleton.shape)


def _outside(rig: Rig, solid: Solid) -> Term:
    """The skin of the digits stays out of the solid."""
    bones = rig.skinning.argmax(1)

    def term(skeleton: PosedSkeleton, _: Placements) -> Rows | None:
        heights_m, normals = solid.heights_m(skin_m := rig.skin(skeleton))
        if heights_m.min() > -PRESS_M:
            return None
        inside = heights_m < -PRESS_M / 2
        rows = np.einsum("na,nak->nk", normals[inside], rig.jacobian(skeleton, skin_m[inside], bones[inside]))
        return rows / PRESS_M, -heights_m[inside] / PRESS_M

    return term
