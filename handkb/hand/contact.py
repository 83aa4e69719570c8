"""The knowledge that a hand is solid. Spheres, fitted to the mesh of the straight hand, stand for its firm core."""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from handkb.hand.skeleton import JOINT_KEYPOINTS

Array = TypeVar("Array")
SPACING_M = 0.011
SQUEEZE_M = 0.001
"""Flesh gives: two spheres may overlap by this much."""
WEB_M = 0.002
"""Against another finger, the web and the fat round a finger's first bone give this much more. So fingers can cross."""
PALM_SPHERES, BALL_SPHERES = 13, 3
"""For the wrist's bone, and for the thumb's first bone, whose flesh is the thumb's ball."""
_THUMB_SWING_M = 0.025
"""Skin that follows the thumb may draw back by its share of this, so the palm's spheres keep as far from it."""
_REACH_PALM = [3, 5, 6, 8, 9, 11, 12, 14, 15]
"""The thumb's last bone and the fingers' last two. The others are joined to the palm, whose skin folds with them."""


class Spheres(NamedTuple, Generic[Array]):
    """The fields are arrays of NumPy or of torch."""

    from_keypoints: Array
    """(spheres, 21): a point on the sphere's bone."""
    from_rotations: Array
    """(spheres, 48): an offset from that point, which turns with the bone."""
    clearance_m: Array
    """(spheres, spheres): the least distance of two centres. It is zero for a pair that cannot collide."""
    bones: Array

    def centres_m(self, keypoints_m: Array, rotations: Array) -> Array:
        columns = rotations.swapaxes(-1, -2).reshape(*rotations.shape[:-3], 48, 3)  # type: ignore[attr-defined]
        return self.from_keypoints @ keypoints_m + self.from_rotations @ columns  # type: ignore[operator]

    def overlaps_m(self, centres_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How deep each pair of spheres overlaps, which is negative if they do not; and their centres' distance."""
        products = centres_m @ centres_m.T
        distances_m = np.sqrt((products.diagonal()[:, None] + products.diagonal() - 2 * products).clip(1e-12))
        return self.clearance_m - distances_m, distances_m


class _Sphere(NamedTuple):
    bone: int
    shares: Float[np.ndarray, "21"]
    """Of each keypoint in the point that the sphere follows when the hand's shape changes."""
    centre_m: Float[np.ndarray, "3"]
    radius_m: float


def fit_spheres(
    keypoints_m: Float[np.ndarray, "21 3"],
    vertices_m: Float[np.ndarray, "vertices 3"],
    skinning: Float[np.ndarray, "vertices 16"],
) -> Spheres[np.ndarray]:
    """Spheres for the digits, the palm and the thumb's ball. Those that overlap in the straight hand may."""
    owners = skinning.argmax(1)
    spheres = [each for bone in range(2, 16) for each in _along_bone(keypoints_m, vertices_m[owners == bone], bone)]
    spheres += _under_palm(keypoints_m, vertices_m, skinning)
    bones, shares, centres, radii = map(np.array, zip(*spheres, strict=True))
    offsets = np.eye(16)[bones, :, None] * (centres - shares @ keypoints_m)[:, None]
    digits, free = (bones - 1) // 3, (bones > 1) | np.isin(bones, _REACH_PALM)[:, None]
    collide = (digits[:, None] != digits) & free & free.T
    clearance = np.minimum(np.add.outer(radii, radii), np.linalg.norm(centres[:, None] - centres, axis=-1)) - SQUEEZE_M
    soft = WEB_M * (bones % 3 == 1)
    clearance -= np.add.outer(soft, soft) * np.outer(digits > 0, digits > 0)
    return Spheres(shares, offsets.reshape(-1, 48), (clearance * collide).clip(0), bones)


def _along_bone(keypoints_m: np.ndarray, skin_m: np.ndarray, bone: int) -> Iterator[_Sphere]:
    """A row of spheres, each as wide as the slice of skin around it."""
    if not len(skin_m):
        return
    head = JOINT_KEYPOINTS[bone]
    length = np.linalg.norm(keypoints_m[head + 1] - keypoints_m[head])
    axes = np.linalg.svd((keypoints_m[head + 1] - keypoints_m[head])[None])[2]
    axes[0] = (keypoints_m[head + 1] - keypoints_m[head]) / length
    local = (skin_m - keypoints_m[head]) @ axes.T
    # A tip's last sphere ends where the skin does.
    start, end = local[:, 0].min() + SPACING_M / 3, local[:, 0].max() - SPACING_M * (0.55 if bone % 3 == 0 else 0.3)
    for along in np.linspace(start, end, 1 + max(round((end - start) / SPACING_M), 1)):
        ring = local[np.argsort(np.abs(local[:, 0] - along))[: max(len(local) // 3, 1)], 1:]
        shares = np.eye(21)[head] * (1 - along / length) + np.eye(21)[head + 1] * along / length
        centre_m = shares @ keypoints_m + (ring.min(0) + ring.max(0)) / 2 @ axes[1:]
        yield _Sphere(bone, shares, centre_m, np.ptp(ring, axis=0).mean() / 2)


def _under_palm(keypoints_m: np.ndarray, vertices_m: np.ndarray, skinning: np.ndarray) -> Iterator[_Sphere]:
    """The few spheres that come nearest to the skin of the palm and of the thumb's ball, without passing it.

    The palm's may stand out of the back of the hand, where no digit goes. Being large, they make a smooth surface,
    and push a fingertip out on the palm's side however deep it is.
    """
    eye, owners = np.eye(21), skinning.argmax(1)
    knuckles = eye[5] + np.linspace(-0.4, 1.2, 13)[:, None, None] * (eye[17] - eye[5])
    palm = (eye[0] + np.linspace(0.4, 0.95, 8)[:, None] * (knuckles - eye[0])).reshape(-1, 21)
    ball = eye[1] + np.linspace(0, 1, 5)[:, None] * (eye[2] - eye[1])
    in_front = vertices_m[:, 2] < keypoints_m[[0, 5, 9, 13, 17], 2].mean()
    reached = vertices_m[:, 1] < keypoints_m[1, 1]  # No fingertip comes nearer to the wrist than the thumb's base.
    behind_m = np.outer([-0.006, -0.002, 0.003, 0.009], [0, 0, 1])
    around_m = 0.006 * (np.indices((3, 3, 3)).reshape(3, -1).T - 1)
    for bone, count, shares, shifts_m in ((0, PALM_SPHERES, palm, behind_m), (1, BALL_SPHERES, ball, around_m)):
        centres_m = ((shares @ keypoints_m)[:, None] + shifts_m).reshape(-1, 3)
        walls = owners <= 2 if bone else (owners <= 2) & in_front
        if not (own := ((skinning[:, bone] > (0.15 if bone else 0.7)) & reached)[walls]).any():
            continue
        distances_m = np.linalg.norm(centres_m[:, None] - vertices_m[walls], axis=-1)
        distances_m -= _THUMB_SWING_M * skinning[walls, 1] * (bone == 0)
        radii_m = distances_m.min(1)
        gaps_m, left_m = distances_m[:, own] - radii_m[:, None], np.full(own.sum(), SPACING_M)
        # A vertex stands for the skin as far as its neighbours, and the mesh is coarse in the middle of the palm.
        areas = np.sort(np.square(vertices_m[walls][own, None] - vertices_m[walls]).sum(-1))[:, :5].sum(1)
        for _ in range(count):
            best = (np.square(np.minimum(gaps_m, left_m)) @ areas).argmin()
            left_m = np.minimum(gaps_m[best], left_m)
            yield _Sphere(bone, shares[best // len(shifts_m)], centres_m[best], radii_m[best])
