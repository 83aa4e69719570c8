"""How far the digits of a mesh pass through each other."""

from itertools import permutations

import numpy as np
from jaxtyping import Float
from trimesh.triangles import closest_point

from handkb.hand.rig import OpenRig

TOLERANCE_MM = 3.0


class Penetration:
    """For meshes of the open hand. The thumb's first bone counts as palm, and the palm is left out."""

    def __init__(self) -> None:
        hand = OpenRig()
        joint, faces = hand.skinning.argmax(1), hand.faces
        digit = np.where(joint <= 1, -1, (joint - 1) // 3)
        self._vertices = [np.flatnonzero(digit == n) for n in range(5)]
        self._faces = [faces[(digit[faces] == n).all(1)] for n in range(5)]

    def depth_mm(self, vertices_m: Float[np.ndarray, "vertices 3"]) -> float:
        """The greatest distance of one digit's vertex below the skin of another."""
        deepest = 0.0
        for one, other in permutations(range(5), 2):
            points, triangles = vertices_m[self._vertices[one]], vertices_m[self._faces[other]]
            points = points[((points > triangles.min((0, 1))) & (points < triangles.max((0, 1)))).all(1)]
            # A digit is open at its base, so inside it the winding number is near one, and not exactly one.
            for point in points[np.abs(_winding_numbers(points, triangles)) > 0.5]:
                nearest = closest_point(triangles, np.tile(point, (len(triangles), 1)))
                deepest = max(deepest, float(np.linalg.norm(nearest - point, axis=-1).min()))
        return 1000 * deepest


def _winding_numbers(
    points: Float[np.ndarray, "n 3"], triangles: Float[np.ndarray, "f 3 3"]
) -> Float[np.ndarray, " n"]:
    """The triangles' solid angles at each point, by Van Oosterom and Strackee's formula, in whole spheres."""
    rays = triangles - points[:, None, None]
    a, b, c = np.moveaxis(rays / (np.linalg.norm(rays, axis=-1, keepdims=True) + 1e-20), 2, 0)
    halves = np.arctan2((a * np.cross(b, c)).sum(-1), 1 + (a * b + b * c + c * a).sum(-1))
    return np.asarray(halves.sum(-1) / (2 * np.pi))
