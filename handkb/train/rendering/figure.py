"""One hand as it is photographed: with its arm, what it wears and holds, and at times without one of its digits."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkb.hand.rig import HandMesh, OpenRig, PosedSkeleton
from handkb.hand.skeleton import Side
from handkb.train.rendering.atlas import Atlas
from handkb.train.rendering.grasps import Solid
from handkb.train.rendering.props import Forearm, Mesh, band, solid
from handkb.train.rendering.surface import Paint, Skin

SLEEVE_SHARE, WATCH_SHARE, BRACELET_SHARE, RING_SHARE, MISSING_SHARE = 0.35, 0.1, 0.08, 0.15, 0.03
STUMP_M = 0.006
"""How far the round end of a stump reaches past the cut."""


class Part(NamedTuple):
    mesh: Mesh
    surface: Skin | Paint
    marks: Float[np.ndarray, "vertices 4"] | None = None


@dataclass(frozen=True)
class Figure:
    parts: list[Part]
    """The first is the hand with its bare arm."""
    joints_m: Float[np.ndarray, "21 3"]
    forearm: Float[np.ndarray, "3"]
    side: Side = "right"
    hidden: tuple[int, ...] = ()
    missing: Mesh | None = None
    """What the digit of the `hidden` keypoints would have filled."""

    def moved(self, linear: Float[np.ndarray, "3 3"], shift_m: Float[np.ndarray, "3"]) -> "Figure":
        """After a rotation and a shift. A reflection makes it a hand of the other side."""
        return replace(
            self,
            parts=[part._replace(mesh=part.mesh.moved(linear, shift_m)) for part in self.parts],
            joints_m=self.joints_m @ linear.T + shift_m,
            forearm=linear @ self.forearm,
            side="right" if (np.linalg.det(linear) > 0) == (self.side == "right") else "left",
            missing=self.missing and self.missing.moved(linear, shift_m),
        )


class Figures:
    """Dresses posed skeletons, in the wrist's frame."""

    def __init__(self, rig: OpenRig, atlas: Atlas) -> None:
        self._rig, self._atlas = rig, atlas
        shares = rig.skinning[:, 1:].reshape(-1, 5, 3).sum(-1)
        self._digits = np.where(shares.max(1) > 0.5, shares.argmax(1), -1)

    def __call__(self, skeleton: PosedSkeleton, held: Solid | None, skin: Skin, random: np.random.Generator) -> Figure:
        hand, marks = HandMesh(skeleton.joints_m, self._rig.skin(skeleton), self._rig.faces), self._atlas.marks
        hidden: tuple[int, ...] = ()
        worn, missing = [], None
        if random.random() < MISSING_SHARE:
            digit = int(random.integers(5))
            step = 1 if digit == 0 or random.random() < 0.35 else 0
            vertices_m, gone = self._with_stump(hand, skeleton, digit, step, random.uniform(0.45, 0.7))
            hidden = tuple(range(4 * digit + step + 2, 4 * digit + 5))
            missing = Mesh(hand.vertices_m, hand.faces[gone[hand.faces].any(1)])
            hand, marks = hand._replace(vertices_m=vertices_m), marks.copy()
            marks[gone, 1:] = marks[gone][marks[gone, 1].argmax(), 1], 0, -1
        elif skin.glove is None and random.random() < RING_SHARE:
            fingers = set(random.choice([1, 2, 3, 4], random.integers(1, 3), p=[0.15, 0.2, 0.55, 0.1]).tolist())
            worn += [Part(self._ring(skeleton, finger, random), Paint.metal(random)) for finger in sorted(fingers)]
        arm = Forearm.drawn(hand, random)
        body, unbent_m = arm.joined(hand)
        worn += _on_the_arm(arm, random)
        if held is not None:
            worn.append(Part(solid(held.radii_m, held.power).moved(held.turn, held.centre_m), Paint.drawn(random, 1)))
        bare = Part(body, skin, np.vstack([marks, self._atlas.arm_marks(unbent_m)]))
        return Figure([bare, *worn], hand.joints_m, arm.direction, "right", hidden, missing)

    def _about_bone(self, skeleton: PosedSkeleton, digit: int, step: int, share: float) -> tuple[np.ndarray, ...]:
        """The straight hand's vertices in a frame whose y runs back along this bone; and where that frame is posed."""
        straight = self._rig.posed(np.zeros((15, 3)), skeleton.shape)
        head, bone = 4 * digit + step + 1, 3 * digit + step
        axes = self._rig.frames[bone][:, [0, 2, 1]] * [1, -1, 1]
        rest_m, posed_m = ([1 - share, share] @ hand.joints_m[head : head + 2] for hand in (straight, skeleton))
        return (straight.vertices_m - rest_m) @ axes, skeleton.bone_rotations[bone + 1] @ axes, posed_m

    def _with_stump(
        self, hand: HandMesh, skeleton: PosedSkeleton, digit: int, step: int, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The vertices, with all past this share of the bone drawn back into a dome; and which those are."""
        local_m, turn, origin_m = self._about_bone(skeleton, digit, step, share)
        gone, vertices_m = (self._digits == digit) & (local_m[:, 1] < 0), hand.vertices_m.copy()
        angles = (-local_m[gone, 1] / 0.012).clip(max=np.pi / 2)
        middle_m = local_m[gone][angles < 1].mean(0)
        dome_m = middle_m + (local_m[gone] - middle_m) * np.cos(angles)[:, None]
        dome_m[:, 1] = -STUMP_M * np.sin(angles)
        vertices_m[gone] = dome_m @ turn.T + origin_m
        return vertices_m, gone

    def _ring(self, skeleton: PosedSkeleton, finger: int, random: np.random.Generator) -> Mesh:
        local_m, turn, origin_m = self._about_bone(skeleton, finger, 0, 0.68)
        near_m = local_m[(self._digits == finger) & (np.abs(local_m[:, 1]) < 0.006)]
        middle_m = (near_m.min(0) + near_m.max(0)) * [0.5, 0, 0.5]
        ring = band(random.uniform(0.003, 0.008), np.ptp(near_m, axis=0)[::2] / 2 + 0.0013)
        return ring.moved(turn, origin_m + turn @ middle_m)


def loose_object(joints_m: Float[np.ndarray, "21 3"], random: np.random.Generator) -> Part:
    """A rod, a ball or a box between the camera and some part of the hand. The joints are in the camera's frame."""
    radii_m = np.array([random.uniform(0.015, 0.12), *random.uniform(0.004, 0.028, 2)])
    turn = Rotation.from_euler("ZX", random.uniform(-np.pi, np.pi, 2)).as_matrix()
    centre_m = joints_m[random.integers(21)] + random.normal(0, 0.025, 3)
    centre_m *= (joints_m[:, 2].min() - 0.012 - radii_m[1:].max()) / centre_m[2]
    return Part(solid(radii_m, random.choice([2, 3, 8])).moved(turn, centre_m), Paint.drawn(random, 1))


def _on_the_arm(arm: Forearm, random: np.random.Generator) -> list[Part]:
    parts = [Part(arm.sleeve(random), Paint.drawn(random, 0.05))] if random.random() < SLEEVE_SHARE else []
    kind, distance_m = random.random(), random.uniform(0.032, 0.055)
    if kind < WATCH_SHARE:
        strap = Paint.metal(random) if random.random() < 0.5 else Paint.drawn(random, 0.3)
        parts.append(Part(arm.bracelet(distance_m, random.uniform(0.012, 0.024), 0.003), strap))
        parts.append(Part(arm.dial(distance_m, random), Paint.drawn(random, 2)))
    elif kind < WATCH_SHARE + BRACELET_SHARE:
        for number in range(random.integers(1, 5)):
            bracelet = arm.bracelet(
                distance_m + 0.008 * number, random.uniform(0.003, 0.008), random.uniform(2, 5) / 1e3
            )
            parts.append(Part(bracelet, Paint.metal(random) if random.random() < 0.5 else Paint.drawn(random, 1)))
    return parts
