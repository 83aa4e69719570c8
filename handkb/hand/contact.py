"""The knowledge that digits are solid. Each is a row of spheres, fitted to the mesh of the straight hand."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from handkb.hand.skeleton import JOINT_KEYPOINTS

Array = TypeVar("Array")
SPACING_M = 0.011
SQUEEZE_M = 0.001
"""Flesh gives: two spheres may overlap by this much."""
_FIRST_BONE = 2
"""The wrist's bone and the thumb's first make up the palm."""


class Spheres(NamedTuple, Generic[Array]):
    """The fields are arrays of NumPy or of torch."""

    from_keypoints: Array
    """(spheres, 21): a point on the sphere's bone."""
    from_rotations: Array
    """(spheres, 48): an offset from that point, which turns with the bone."""
    clearance_m: Array
    """(spheres, spheres): the least distance of two centres. It is zero within a digit."""
    bones: Array

    def centres_m(self, keypoints_m: Array, rotations: Array) -> Array:
        columns = rotations.swapaxes(-1, -2).reshape(*rotations.shape[:-3], 48, 3)  # type: ignore[attr-defined]
        return self.from_keypoints @ keypoints_m + self.from_rotations @ columns  # type: ignore[operator]

    def overlaps_m(self, centres_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How deep each pair of spheres overlaps, which is negative if they do not; and their centres' distance."""
        products = centres_m @ centres_m.T
        distances_m = np.sqrt((products.diagonal()[:, None] + products.diagonal() - 2 * products).clip(1e-12))
        return self.clearance_m - distances_m, distances_m


def fit_spheres(
    keypoints_m: Float[np.ndarray, "21 3"],
    vertices_m: Float[np.ndarray, "vertices 3"],
    skinning: Float[np.ndarray, "vertices 16"],
) -> Spheres[np.ndarray]:
    """Each sphere is as wide as the slice of skin around it. Spheres that overlap in the straight hand may."""
    on_bones, offsets, radii, bones, centres = [], [], [], [], []
    for bone in range(_FIRST_BONE, 16):
        head, skin = JOINT_KEYPOINTS[bone], vertices_m[skinning.argmax(1) == bone]
        if not len(skin):
            continue
        length = np.linalg.norm(keypoints_m[head + 1] - keypoints_m[head])
        axes = np.linalg.svd((keypoints_m[head + 1] - keypoints_m[head])[None])[2]
        axes[0] = (keypoints_m[head + 1] - keypoints_m[head]) / length
        local = (skin - keypoints_m[head]) @ axes.T
        # A tip's last sphere ends where the skin does.
        start, end = local[:, 0].min() + SPACING_M / 3, local[:, 0].max() - SPACING_M * (0.55 if bone % 3 == 0 else 0.3)
        for along in np.linspace(start, end, 1 + max(round((end - start) / SPACING_M), 1)):
            ring = local[np.argsort(np.abs(local[:, 0] - along))[: max(len(local) // 3, 1)], 1:]
            offset = (ring.min(0) + ring.max(0)) / 2 @ axes[1:]
            on_bones.append(np.eye(21)[head] * (1 - along / length) + np.eye(21)[head + 1] * along / length)
            offsets.append(np.outer(np.eye(16)[bone], offset).ravel())
            radii.append(np.ptp(ring, axis=0).mean() / 2)
            bones.append(bone)
            centres.append(on_bones[-1] @ keypoints_m + offset)
    digits, straight = (np.array(bones) - 1) // 3, np.linalg.norm(np.array(centres)[:, None] - centres, axis=-1)
    clearance = (np.minimum(np.add.outer(radii, radii), straight) - SQUEEZE_M) * (digits[:, None] != digits)
    return Spheres(np.array(on_bones), np.array(offsets), clearance.clip(0), np.array(bones))
