"""The one solver: Gauss-Newton over a hand's angles, its shape and its placements, within the joint limits.

A term is a function of the skeleton and the placements. It gives rows and misses such that `rows @ step - misses`
should have unit variance, or None if it asks for nothing. A step is 45 angles and the bones' shape values, and then for
each placement a turn about the wrist, a shift and a growth. Rows may end before the step does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from handkb.estimate.posterior import Posterior, affine
from handkb.hand.alignment import align
from handkb.hand.camera import Camera
from handkb.hand.kinematics import KEYPOINT_BONES, similarities
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.rotations import rotation_matrices
from handkb.hand.skeleton import BONE_VALUES, Side, reflection

Placements = Sequence[Float[np.ndarray, "4 4"]]
"""Each is like a `Posterior.placement`. Views whose frames are not known to each other have one each."""
Rows = tuple[Float[np.ndarray, "n columns"], Float[np.ndarray, " n"]]
Term = Callable[[PosedSkeleton, Placements], Rows | None]
BODY, PLACING = 45 + BONE_VALUES, 7
MAX_STEP_RAD, SETTLED_RAD = 0.4, 0.01
TAILS = 4.0
"""The degrees of freedom of the keypoints' Student's t likelihood."""
OVERLAP_M, AIM_M = 0.002, 0.0012
"""Digits whose spheres overlap by more than the first are pushed apart until they overlap by the second."""
SKIN_SIGMA_M, TIP_SIGMA_M = 0.001, 0.002
"""How exactly the skins of a pinch must meet, and its tips keep their distance."""
TOUCHING_STEPS, SEPARATING_STEPS = 4, 16


def solve(
    rig: Rig, skeleton: PosedSkeleton, placements: Placements, terms: Sequence[Term], sigmas: np.ndarray, steps: int
) -> tuple[PosedSkeleton, Placements, Float[np.ndarray, "n n"]]:
    """The solution, and the precision that the terms last had there.

    `sigmas` say how far each value may move in one step, so the least certain give way most. One of zero is held.
    """
    precision = np.zeros((len(sigmas), len(sigmas)))
    for _ in range(steps):
        if not (parts := [part for term in terms if (part := term(skeleton, placements))]):
            break
        precision, slope = np.zeros_like(precision), np.zeros(len(sigmas))
        for rows, misses in parts:
            precision[: rows.shape[1], : rows.shape[1]] += rows.T @ rows
            slope[: rows.shape[1]] += misses @ rows
        # An angle that presses against its limit is held, so that the others make up for it.
        pushed, free = skeleton.pose + 1e-6 * np.sign(slope[:45]).reshape(15, 3), sigmas.copy()
        free[:45] *= (rig.clamp(pushed) == pushed).ravel()
        step = free * np.linalg.solve(free[:, None] * precision * free + np.eye(len(free)), free * slope)
        largest = max(np.abs(step[:45]).max(), np.abs(step[BODY:]).max(initial=0))
        step /= max(largest / MAX_STEP_RAD, 1)
        shape = np.append(skeleton.shape[:BONE_VALUES] + step[45:BODY], skeleton.shape[BONE_VALUES:])
        skeleton = rig.within_limits(skeleton.pose + step[:45].reshape(15, 3), shape)
        placements = list(map(_moved, placements, step[BODY:].reshape(-1, PLACING)))
        if largest < SETTLED_RAD and len(placements):
            break
    return skeleton, placements, precision


def _moved(placement: Float[np.ndarray, "4 4"], step: Float[np.ndarray, "7"]) -> Float[np.ndarray, "4 4"]:
    linear = np.exp(step[6]) * rotation_matrices(step[:3]) @ placement[:3, :3]
    return affine(linear, placement[:3, 3] + np.linalg.norm(linear[0]) * step[3:6])


def placement_between(joints_m: np.ndarray, target_m: np.ndarray, side: Side) -> Float[np.ndarray, "4 4"]:
    """The one that brings a right hand's joints nearest to those of a hand of this side."""
    mirror = reflection(side)
    origin, *axes = align(joints_m @ mirror, target_m, also=np.vstack([np.zeros(3), mirror]))
    return affine((axes - origin).T, origin)


def placed(
    points_m: np.ndarray, body: np.ndarray, placements: Placements, number: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Points of the wrist's frame under one placement, and their Jacobian, from that by the angles and the shape."""
    linear, start = placements[number][:3, :3], BODY + PLACING * number
    moves, turned_m = np.zeros((len(points_m), 3, start + PLACING)), points_m @ linear.T
    moves[..., : body.shape[-1]], moves[..., start:] = linear @ body, similarities(turned_m)
    moves[..., start + 3 : start + 6] *= np.linalg.norm(linear[0])
    return turned_m + placements[number][:3, 3], moves


def as_rays(points_m: Float[np.ndarray, "n 3"]) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3 3"]]:
    """x/z, y/z and log z, in which a camera's errors are nearly independent; and their derivatives."""
    depths_m = np.maximum(points_m[:, 2:], 1e-9)
    rays, slopes = points_m[:, :2] / depths_m, np.eye(3) / depths_m[..., None]
    slopes[:, :2, 2] = -rays / depths_m
    return np.hstack([rays, np.log(depths_m)]), slopes


def prior(body: Float[np.ndarray, " values"], whitening: Float[np.ndarray, "n n"]) -> Term:
    """A Gaussian over the first n values: the angles, or the angles and the bones' shape."""
    count = len(whitening)
    return lambda skeleton, _: (whitening, whitening @ (body[:count] - np.append(*skeleton[:2])[:count]))


def joints(
    rig: Rig,
    values: np.ndarray,
    whitening: np.ndarray,
    mapping: np.ndarray,
    number: int = 0,
    view: np.ndarray | None = None,
) -> Term:
    """A Gaussian over the joints of a convention's `mapping`, under one placement.

    With `view`, a transform into a camera's frame, `values` are the joints there `as_rays`.
    """

    def term(skeleton: PosedSkeleton, placements: Placements) -> Rows:
        body = np.tensordot(mapping, rig.body_jacobian(skeleton), 1)
        ours, moves = placed(mapping @ skeleton.joints_m, body, placements, number)
        if view is not None:
            ours, slopes = as_rays(ours @ view[:3, :3].T + view[:3, 3])
            moves = slopes @ view[:3, :3] @ moves
        return whitening @ moves.reshape(63, -1), whitening @ (values - ours).ravel()

    return term


def keypoints(rig: Rig, camera: Camera, points_px: np.ndarray, sigmas_px: np.ndarray) -> Term:
    """Keypoints where the checkpoint's labels would put them, under perspective. An infinite sigma leaves one out."""
    target, widths = camera.normalise(points_px), TAILS * np.square(sigmas_px / camera.fx)

    def term(skeleton: PosedSkeleton, placements: Placements) -> Rows:
        points_m = (
            skeleton.joints_m + (skeleton.bone_rotations[KEYPOINT_BONES] @ rig.label_offsets_m[..., None])[..., 0]
        )
        points_m, moves = placed(points_m, rig.jacobian(skeleton, points_m), placements)
        rays, slopes = as_rays(points_m)
        misses = target - rays[:, :2]
        weights = np.sqrt((TAILS + 2) / (widths + np.square(misses).sum(-1)))[:, None]
        return (weights[..., None] * slopes[:, :2] @ moves).reshape(42, -1), (weights * misses).ravel()

    return term


def keypoints_cost(misses: Float[np.ndarray, "42"]) -> float:
    """The negative log likelihood that goes with the misses of `keypoints`."""
    shares = np.minimum(np.square(misses).reshape(21, 2).sum(-1) / (TAILS + 2), 1 - 1e-12)
    return float(-(TAILS + 2) / 2 * np.log1p(-shares).sum())


def collisions(rig: Rig, margin_m: float = 0.0) -> Term:
    """The digits and the palm are solid, and most hands break that nowhere. `margin_m` is at most `AIM_M`."""
    aim_m = AIM_M - margin_m

    def term(skeleton: PosedSkeleton, _: Placements) -> Rows | None:
        centres_m = rig.spheres.centres_m(skeleton.joints_m, skeleton.bone_rotations)
        overlaps_m, distances_m = rig.spheres.overlaps_m(centres_m)
        if overlaps_m.max(initial=0) <= OVERLAP_M - margin_m:
            return None
        (one, other), moves = (
            np.nonzero(np.triu(overlaps_m > aim_m)),
            rig.jacobian(skeleton, centres_m, rig.spheres.bones),
        )
        normals = (centres_m[one] - centres_m[other]) / distances_m[one, other, None]
        rows = (normals[..., None] * (moves[one] - moves[other])).sum(1)
        return rows / (OVERLAP_M - AIM_M), (overlaps_m[one, other] - aim_m) / (OVERLAP_M - AIM_M)

    return term


def touches(rig: Rig, fingers: np.ndarray, tips_m: Float[np.ndarray, "4"]) -> Term:
    """The skin of the thumb meets that of these fingers, numbered from the index, with their tips this far apart."""
    tips = np.eye(21)[4::4]
    offsets, sigmas_m = (tips[1:] - tips[0])[fingers], np.repeat([SKIN_SIGMA_M, TIP_SIGMA_M], len(fingers))

    def term(skeleton: PosedSkeleton, _: Placements) -> Rows:
        thumb, finger = rig.nearest_skin(rig.skin(skeleton))[:, fingers]
        skin_moves = rig.jacobian(skeleton, finger, 3 * fingers + 6) - rig.jacobian(skeleton, thumb, 0 * fingers + 3)
        apart_m = np.vstack([finger - thumb, offsets @ skeleton.joints_m])
        distances_m = np.linalg.norm(apart_m, axis=-1) + 1e-9
        slopes = np.vstack([skin_moves, np.tensordot(offsets, rig.jacobian(skeleton), 1)])
        wanted_m = np.append(np.minimum(distances_m[: len(fingers)], SKIN_SIGMA_M), tips_m[fingers])
        return np.einsum("na,nak->nk", apart_m / (distances_m * sigmas_m)[:, None], slopes), (
            wanted_m - distances_m
        ) / sigmas_m

    return term


def in_contact(
    rig: Rig, skeleton: PosedSkeleton, sigmas: Float[np.ndarray, "15 3"], touching: np.ndarray, tips_m: np.ndarray
) -> PosedSkeleton:
    """With the pinches closed whose `touching` is positive, and no digit inside another."""
    sigmas = np.append(sigmas, np.zeros(BONE_VALUES))
    if (fingers := np.flatnonzero(touching > 0)).size:
        skeleton = solve(rig, skeleton, [], [touches(rig, fingers, tips_m)], sigmas, TOUCHING_STEPS)[0]
    return solve(rig, skeleton, [], [collisions(rig)], sigmas, SEPARATING_STEPS)[0]


def settled(posterior: Posterior) -> Posterior:
    """The posterior whose mean is `in_contact`."""
    rig, sigmas = posterior.rig, posterior.angle_sigmas
    skeleton = in_contact(rig, posterior.skeleton, sigmas, posterior.touching, posterior.tips_m)
    return posterior if skeleton is posterior.skeleton else replace(posterior, skeleton=skeleton)
