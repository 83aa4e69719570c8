"""The meshes beside a hand: its forearm, a sleeve, and something to hold. All are in the wrist's frame."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from handkb.hand.rig import HandMesh
from handkb.hand.skeleton import TIP_KEYPOINTS

FOREARM = ((0.015, 1.0), (0.04, 1.03), (0.08, 1.15), (0.14, 1.35), (0.3, 1.55))
"""Rings beyond the wrist: how far, in metres, and how much wider."""
WRIST_BEND_RAD = (0.45, 0.0, 0.22)
"""Standard deviations about the axes of flexion, twist and deviation."""
_AROUND = 16


class Mesh(NamedTuple):
    vertices_m: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]


def with_forearm(hand: HandMesh, random: np.random.Generator) -> tuple[Mesh, Mesh]:
    """The hand drawn out into a bent forearm, whose vertices follow the hand's; and a sleeve that fits that arm."""
    centre, is_cap = hand.vertices_m[-1], hand.faces[:, 2] == len(hand.vertices_m) - 1
    rim, edges = np.unique(hand.faces[is_cap, :2], return_inverse=True)
    spokes, bend, girth = hand.vertices_m[rim] - centre, random.normal(0, WRIST_BEND_RAD), random.uniform(0.6, 1.3)

    def tube(rings: list[tuple[float, float]]) -> np.ndarray:
        turns = Rotation.from_rotvec([bend * min(distance_m / 0.05, 1) for distance_m, _ in rings]).as_matrix()
        straight = np.array([width * spokes + [0, distance_m, 0] for distance_m, width in rings])
        return np.asarray((centre + straight @ turns.swapaxes(1, 2)).reshape(-1, 3))

    arm = tube([(distance_m, 1 + girth * (width - 1)) for distance_m, width in FOREARM])
    rings = np.vstack([rim, len(hand.vertices_m) + np.arange(len(arm)).reshape(-1, len(rim))])
    faces = np.vstack([hand.faces[~is_cap], _strips(rings, edges.reshape(-1, 2))])
    cuff_m, loose = random.uniform(0.0, 0.08), random.uniform(1.25, 1.6)
    sleeve = tube([(cuff_m + 0.004, 0.8), (cuff_m, loose), (cuff_m + 0.04, 1.1 * loose), (0.32, 1.6 * loose)])
    sleeve_faces = _strips(np.arange(len(sleeve)).reshape(-1, len(rim)), edges.reshape(-1, 2))
    return Mesh(np.vstack([hand.vertices_m, arm]), faces), Mesh(sleeve, sleeve_faces)


def held_object(hand: HandMesh, random: np.random.Generator) -> Mesh | None:
    """A ball, a rod, a can or a box between the fingertips, shrunk until it only presses on the skin."""
    tips_m, skin_m = hand.joints_m[list(TIP_KEYPOINTS)], hand.vertices_m[::4]
    centre_m = np.vstack([tips_m[:3], tips_m[:1], hand.joints_m[[9]]]).mean(0) + random.normal([0, 0, -0.012], 0.006)
    turn = Rotation.from_rotvec(random.normal(0, 0.35, 3)).as_matrix()
    radii_m = np.array([random.uniform(0.04, 0.22), *random.uniform(0.025, 0.06, 2)])
    power = random.choice([2.0, 3.0, 8.0])

    def gauge(points_m: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.norm(points_m / radii_m, power, axis=-1))

    room = min(1.1 * gauge((skin_m - centre_m) @ turn).min(), 1.0)
    if room * radii_m.min() < 0.005:
        return None
    polar, azimuth = np.meshgrid(
        np.linspace(0.01, np.pi - 0.01, 13), np.arange(_AROUND) * 2 * np.pi / _AROUND, indexing="ij"
    )
    sphere = np.stack([np.cos(polar), np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth)], -1)
    points_m = radii_m * sphere.reshape(-1, 3)
    edges = np.column_stack([np.roll(np.arange(_AROUND), -1), np.arange(_AROUND)])
    faces = _strips(np.arange(len(points_m)).reshape(-1, _AROUND), edges)
    return Mesh(centre_m + room * points_m / gauge(points_m)[:, None] @ turn.T, faces)


def _strips(rings: Int[np.ndarray, "rings around"], edges: Int[np.ndarray, "around 2"]) -> Int[np.ndarray, "faces 3"]:
    """Two triangles from each edge of each ring to the next ring."""
    (a, b), (d, c) = (np.moveaxis(part[:, edges], -1, 0) for part in (rings[:-1], rings[1:]))
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
