"""Pinches: the gap from the thumb to each finger, whether they touch, and closing the mesh where they do.

A regressor answers with a mean of what it thinks possible, which leaves a pinch a little open. The contact model is a
small network that reads the answer and says which tips touch, and how far apart their keypoints then are.
`tools/train_contact.py` makes it.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from handkb.detect.detection import Detection
from handkb.estimate.hand import Interval
from handkb.estimate.refinement import MAX_STEP_RAD, gauss_newton_step, resolve_collisions
from handkb.hand.conventions import joint_map
from handkb.hand.kinematics import Twists
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import FINGERS
from handkb.runtime.ensemble import EnsembleOutput
from handkb.runtime.probes import Weights, layer

ASSET = Path(__file__).with_name("assets") / "contact.npz"
NEAR_M, TOUCH_M = 0.06, 0.004
"""Tips further apart than the first are not asked about. A gap below the second counts as a touch."""
STEPS, SKIN_SIGMA_M, TIP_SIGMA_M = 4, 0.001, 0.002
UNIT_M = 0.02
_EXPANSION = np.array([[-2], [-2], [-2], [1], [1]], np.float32)
"""The factors of |a - b|² = -2 a·b + |a|² + |b|², by the columns of `nearest_skin`'s rows."""


class Contacts(NamedTuple):
    """Of the thumb with each finger."""

    touching: Float[np.ndarray, "4"] = np.zeros(4)
    """Log odds above the threshold: positive is a touch."""
    tips_m: Float[np.ndarray, "4"] = np.zeros(4)
    """The distance of their tips, as MANO puts them."""


@cache
def shipped() -> Weights:
    with np.load(ASSET) as arrays:
        return dict(arrays)


def tip_offsets(points: Float[np.ndarray, "*n 21 axes"]) -> Float[np.ndarray, "*n 4 axes"]:
    return points[..., 8::4, :] - points[..., 4:5, :]


def nearest_skin(vertices_m: Float[np.ndarray, "vertices 3"], rig: Rig) -> Int[np.ndarray, "4 2"]:
    """For each finger, the vertices of the thumb's last bone and of its own that are nearest to each other."""
    pads_m = vertices_m.take(rig.pads, 0) - vertices_m[rig.pads[0, 0]]
    # With its square and a one beside each point, one product gives all the squared distances.
    rows = np.ones((*rig.pads.shape, 5), np.float32)
    rows[..., :3], rows[..., 3] = pads_m, np.einsum("dna,dna->dn", pads_m, pads_m)
    squares = rows[1:].reshape(-1, 5) @ (rows[0].T[[0, 1, 2, 4, 3]] * _EXPANSION)
    finger, thumb = np.divmod(squares.reshape(4, -1).argmin(1), rig.pads.shape[1])
    return np.column_stack([rig.pads[0, thumb], rig.pads[[1, 2, 3, 4], finger]])


def skin_gaps_m(vertices_m: Float[np.ndarray, "vertices 3"], rig: Rig) -> Float[np.ndarray, "4"]:
    thumb, finger = nearest_skin(vertices_m, rig).T
    return np.asarray(np.linalg.norm(vertices_m[thumb] - vertices_m[finger], axis=-1))


def pinches_mm(
    vertices_m: Float[np.ndarray, "vertices 3"], joint_radius_mm: Float[np.ndarray, "21"], rig: Rig
) -> dict[str, Interval]:
    """An interval reaches as far as the two tips' radii say. Under the mesh's own spacing, a gap is zero."""
    gaps_mm = 1000 * skin_gaps_m(vertices_m, rig)
    gaps_mm *= gaps_mm > 1000 * TOUCH_M / 2
    reaches_mm = shipped()["reach"] * np.hypot(joint_radius_mm[4], joint_radius_mm[8::4])
    rows = np.column_stack([gaps_mm, (gaps_mm - reaches_mm).clip(0), gaps_mm + reaches_mm]).tolist()
    return {finger: Interval(*row) for finger, row in zip(FINGERS[1:], rows, strict=True)}


def tip_distances_m(skeleton: PosedSkeleton, rig: Rig) -> Float[np.ndarray, "4"]:
    return np.asarray(np.linalg.norm(tip_offsets(joint_map(rig.name, "mano") @ skeleton.joints_m), axis=-1))


def contact_cues(
    skeleton: PosedSkeleton, output: EnsembleOutput, detection: Detection, joint_radius_mm: np.ndarray, rig: Rig
) -> Float[np.ndarray, "4 cues"]:
    """The first is the tips' distance. Depth has its own cues, since tips may overlap in the picture alone."""
    assert detection.reading is not None
    seen_m = tip_offsets(skeleton.joints_m) @ output.rotation.T
    lengths_m = [
        tip_distances_m(skeleton, rig),
        skin_gaps_m(rig.skin(skeleton), rig),
        np.linalg.norm(seen_m[:, :2], axis=-1),
        np.abs(seen_m[:, 2]),
        np.linalg.norm(tip_offsets(detection.reading.keypoints), axis=-1) / output.scale,
        np.abs(tip_offsets(detection.reading.depths[:, None])[:, 0]) / output.scale,
        np.linalg.norm(tip_offsets(output.member_joints_m), axis=-1).std(0) * 5,
        np.hypot(joint_radius_mm[4], joint_radius_mm[8::4]) / 2000,
    ]
    hidden = np.maximum(detection.hidden[4], detection.hidden[8::4])
    flexions = skeleton.pose[3:, 0].reshape(4, 3)
    # A finger that pinches on purpose is more bent than the others, and nearer to the thumb in the picture.
    curls, in_picture = flexions.sum(1), np.log(0.2 + lengths_m[4] / UNIT_M)
    apart = [curls - curls.mean(), in_picture, in_picture - in_picture.mean()]
    return np.column_stack([*np.divide(lengths_m, UNIT_M), hidden, flexions, *apart])


def answers(weights: Weights, cues: Any) -> tuple[Any, Any]:
    """The log odds of a touch, and the tips' distance in `UNIT_M`. It takes arrays of NumPy or of torch."""
    outputs = layer(weights, "out", layer(weights, "hidden", cues).clip(0)) + layer(weights, "direct", cues)
    return outputs[..., 0], cues[..., 0] + outputs[..., 1]


def find_contacts(
    skeleton: PosedSkeleton, output: EnsembleOutput, detection: Detection | None, radius_mm: np.ndarray, rig: Rig
) -> Contacts:
    distances_m = tip_distances_m(skeleton, rig)
    if detection is None or detection.reading is None or distances_m.min() > NEAR_M:
        return Contacts(np.full(4, -np.inf), distances_m)
    odds, tips = answers(shipped(), contact_cues(skeleton, output, detection, radius_mm, rig))
    return Contacts(np.where(distances_m <= NEAR_M, odds - shipped()["threshold"], -np.inf), UNIT_M * tips.clip(0.3))


def closed(skeleton: PosedSkeleton, contacts: Contacts, variances: Float[np.ndarray, "45"], rig: Rig) -> PosedSkeleton:
    """The touching tips brought together, mostly by the angles that are least certain."""
    if not (fingers := np.flatnonzero(contacts.touching > 0)).size:
        return skeleton
    mapping, free = joint_map(rig.name, "mano"), variances.copy()
    for _ in range(STEPS):
        vertices_m, twists = rig.skin(skeleton), Twists.at(rig.axes, skeleton.joints_m, skeleton.bone_rotations)
        thumb, finger = vertices_m[nearest_skin(vertices_m, rig)[fingers].T]
        skin_moves = twists.jacobian(finger, 3 * fingers + 6) - twists.jacobian(thumb, 0 * fingers + 3)
        moves = np.tensordot(mapping, twists.jacobian(skeleton.joints_m), 1)
        offsets_m = np.vstack([finger - thumb, tip_offsets(mapping @ skeleton.joints_m)[fingers]])
        distances_m = np.linalg.norm(offsets_m, axis=-1) + 1e-9
        slopes = np.vstack([skin_moves, (moves[8::4] - moves[4])[fingers]])
        rows = np.einsum("na,nak->nk", offsets_m / distances_m[:, None], slopes)
        misses_m = (
            np.append(np.minimum(distances_m[: len(fingers)], SKIN_SIGMA_M), contacts.tips_m[fingers]) - distances_m
        )
        sigmas_m = np.repeat([SKIN_SIGMA_M, TIP_SIGMA_M], len(fingers))
        step = gauss_newton_step(rows / sigmas_m[:, None], misses_m / sigmas_m, free)
        wanted = skeleton.pose + (step / max(np.abs(step).max() / MAX_STEP_RAD, 1)).reshape(15, 3)
        skeleton = rig.within_limits(wanted, skeleton.shape)
        free[np.abs(skeleton.pose - wanted).ravel() > 1e-4] /= 10
    return resolve_collisions(skeleton, variances, rig)
