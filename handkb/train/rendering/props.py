"""The meshes beside a hand: its forearm, what is worn on it, and solids. All are in the wrist's frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from handkb.hand.rig import HandMesh

FOREARM = np.array(
    [(0.034, 0.98, 1), (0.06, 1.02, 1.08), (0.1, 1.14, 1.3), (0.16, 1.38, 1.68), (0.22, 1.5, 1.9), (0.34, 1.45, 1.95)]
)
"""Sections of the arm: metres from the wrist, then breadth and thickness over the wrist's."""
FLEXION_DEG, DEVIATION_DEG = (-60, 70), (-35, 25)
"""Flexion is towards the palm, and deviation towards the thumb."""
_AROUND = np.arange(16) * 2 * np.pi / 16
_BEND = np.linspace(0, 1, 6)[1:-1, None, None]


class Mesh(NamedTuple):
    vertices_m: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]

    def moved(self, linear: Float[np.ndarray, "3 3"], shift_m: Float[np.ndarray, "3"]) -> "Mesh":
        """After a rotation or a reflection, and a shift. The faces still face outwards."""
        return Mesh(self.vertices_m @ linear.T + shift_m, self.faces[:, :: 1 if np.linalg.det(linear) > 0 else -1])


@dataclass(frozen=True)
class Forearm:
    """A straight arm of elliptical section, whose axis passes through the wrist's joint."""

    turn: Float[np.ndarray, "3 3"]
    """Its columns point across the arm, to the elbow, and out of the arm's back."""
    radii_m: Float[np.ndarray, "sections 2"]

    @classmethod
    def drawn(cls, hand: HandMesh, random: np.random.Generator) -> "Forearm":
        """An arm that fits this wrist. It is bent within the ellipse that the limits span, and mostly by little."""
        while np.linalg.norm(shares := random.normal(-0.05, 0.5 if random.random() < 0.7 else 0.9, 2)) > 1:
            pass
        limits = np.array([FLEXION_DEG, DEVIATION_DEG])
        flexion, deviation = np.abs(shares) * np.where(shares < 0, *limits.T)
        turn = Rotation.from_rotvec([-flexion, 0, -deviation], degrees=True).as_matrix()
        wrist_m = np.ptp(hand.vertices_m[_rim(hand)], axis=0)[::2] / 2
        return cls(turn, wrist_m * (1 + random.uniform(0.6, 1.25) * (FOREARM[:, 1:] - 1)) * random.normal(1, 0.025))

    @property
    def direction(self) -> Float[np.ndarray, "3"]:
        return self.turn[:, 1]

    def radii_at(self, distances_m: np.ndarray) -> Float[np.ndarray, "n 2"]:
        return np.column_stack([np.interp(distances_m, FOREARM[:, 0], radii) for radii in self.radii_m.T])

    def joined(self, hand: HandMesh) -> tuple[Mesh, Float[np.ndarray, "added 3"]]:
        """The hand with this arm, whose vertices follow the hand's; and where those would lie with a straight wrist."""
        rim = _rim(hand)
        start = hand.vertices_m[rim]
        spokes = (start[:, ::2] - (start.min(0) + start.max(0))[::2] / 2) / np.ptp(start[:, ::2], axis=0)
        distances_m = np.append(FOREARM[:, 0], FOREARM[-1, 0] + np.array([0.025, 0.035]))
        radii_m = np.vstack([self.radii_m, np.outer([0.7, 0.01], self.radii_m[-1])])
        straight = _rings(distances_m, radii_m, np.arctan2(spokes[:, 1], spokes[:, 0]))
        arm = straight @ self.turn.T
        # Each point of the rim reaches the arm by a cubic: long and round outside the bend, and short inside it.
        chord = arm[0] - start
        leaving, arriving = (
            0.25 * (chord @ axis + 0.4 * np.linalg.norm(chord, axis=1)).clip(0)[:, None] * axis
            for axis in (np.eye(3)[1], self.direction)
        )
        t, s = _BEND, 1 - _BEND
        bend = s**3 * start + 3 * s * s * t * (start + leaving) + 3 * s * t * t * (arm[0] - arriving) + t**3 * arm[0]
        added = np.vstack([bend, arm]).reshape(-1, 3)
        rings = np.vstack([rim, len(hand.vertices_m) + np.arange(len(added)).reshape(-1, len(rim))])
        faces = np.vstack([hand.faces[hand.faces[:, 2] != len(hand.vertices_m) - 1], _strips(rings)])
        unbent = np.vstack([s * start + t * straight[0], straight]).reshape(-1, 3)
        return Mesh(np.vstack([hand.vertices_m, added]), faces), unbent

    def sleeve(self, random: np.random.Generator) -> Mesh:
        """Cloth with folds, from a cuff to past the elbow."""
        cuff_m = 0.018 + 0.11 * random.random() ** 2
        distances_m = cuff_m + (0.385 - cuff_m) * np.append([0.005, 0], np.linspace(0.08, 1, 15) ** 2)
        slack_m = random.uniform(0.003, 0.009) + random.uniform(0, 0.012) * ((distances_m - cuff_m) / 0.05).clip(0, 1)
        radii_m = self.radii_at(distances_m) + slack_m[:, None]
        radii_m[[0, -1]] *= [[0.6], [0.01]]
        mesh = tube(distances_m, radii_m)
        folds = 1 + random.uniform(0.02, 0.12) * random.random(len(mesh.vertices_m))
        mesh.vertices_m[:, ::2] *= folds[:, None]
        return mesh.moved(self.turn, np.zeros(3))

    def bracelet(self, distance_m: float, width_m: float, slack_m: float) -> Mesh:
        return band(width_m, self.radii_at(np.array([distance_m]))[0] + slack_m).moved(
            self.turn, distance_m * self.direction
        )

    def dial(self, distance_m: float, random: np.random.Generator) -> Mesh:
        """A watch's case, on the back of the arm."""
        radius_m, back_m = random.uniform(0.012, 0.021), self.radii_at(np.array([distance_m]))[0, 1]
        case = solid(np.array([radius_m, radius_m, 0.006]), random.uniform(2.3, 5))
        return case.moved(self.turn, self.turn @ [0, distance_m, back_m + 0.003])


def solid(radii_m: Float[np.ndarray, "3"], power: float) -> Mesh:
    """A superellipsoid: an ellipsoid at a power of 2, and nearly a box at 8."""
    polar = np.linspace(0.01, np.pi - 0.01, 17)
    sphere = tube(-np.cos(polar), np.sin(polar)[:, None] * np.ones(2))
    return sphere._replace(vertices_m=radii_m * sphere.vertices_m / np.linalg.norm(sphere.vertices_m, power, 1, True))


def band(width_m: float, radii_m: Float[np.ndarray, "2"]) -> Mesh:
    """A ring or a strap round the y axis, with rounded edges."""
    return tube(width_m * np.array([-0.5, -0.4, 0.4, 0.5]), radii_m - np.array([[0.0025], [0], [0], [0.0025]]))


def tube(distances_m: Float[np.ndarray, " n"], radii_m: Float[np.ndarray, "n 2"]) -> Mesh:
    """Ellipses along the y axis, with their radii in x and z."""
    rings = _rings(distances_m, radii_m, _AROUND)
    return Mesh(rings.reshape(-1, 3), _strips(np.arange(rings.size // 3).reshape(len(rings), -1)))


def _rings(distances_m: np.ndarray, radii_m: np.ndarray, angles: np.ndarray) -> Float[np.ndarray, "rings around 3"]:
    x, z = radii_m[:, :1] * np.cos(angles), radii_m[:, 1:] * np.sin(angles)
    return np.stack([x, np.broadcast_to(distances_m[:, None], x.shape), z], -1)


def _rim(hand: HandMesh) -> Int[np.ndarray, " around"]:
    """The vertices round the wrist's cap, in order from x towards z. The cap's centre is the last vertex."""
    rim = hand.faces[hand.faces[:, 2] == len(hand.vertices_m) - 1, 0]
    x, _, z = (hand.vertices_m[rim] - hand.vertices_m[-1]).T
    return np.asarray(rim[np.arctan2(z, x).argsort()])


def _strips(rings: Int[np.ndarray, "rings around"]) -> Int[np.ndarray, "faces 3"]:
    """Two triangles from each edge of each ring to the next ring."""
    onward = np.roll(rings, -1, 1)
    a, b, c, d = onward[:-1], rings[:-1], rings[1:], onward[1:]
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
