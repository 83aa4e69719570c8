"""Rendered clips of the filming guide's set poses, and of taps and tremor, with their exact angles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkb.hand.camera import Camera
from handkb.hand.rig import HandMesh, OpenRig
from handkb.hand.skeleton import SHAPE_VALUES, Side, reflection
from handkb.hand.wrist import wrist_angles
from handkb.imaging.video import Frame
from handkb.measure.angles import clinical_angles_deg
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.rendering.atlas import Atlas
from handkb.train.rendering.figure import Figure, Part
from handkb.train.rendering.handshapes import Handshape, formed
from handkb.train.rendering.lighting import Lighting
from handkb.train.rendering.picture import SIZE, Fragments, backdrop, photograph, shaded, surfaces
from handkb.train.rendering.props import Forearm
from handkb.train.rendering.surface import Skin, Skins

RIG, DISTANCE_M = OpenRig(), 0.55
FLAT, FIST, ROUND = Handshape("||||", "beside"), Handshape("cccc", "up"), Handshape("rrrr", "round", spread="apart")


class Posture(NamedTuple):
    hand: Handshape = FLAT
    arm_deg: tuple[float, float, float] = (0, 0, 0)
    """The wrist's flexion and radial deviation, and the forearm's supination."""


class SetPose(NamedTuple):
    start: Posture
    end: Posture
    turn_deg: float = 0.0
    """Of the camera about the vertical: from the palm towards the thumb, or towards the fingertips if `level`."""
    level: bool = False
    """The forearm is level, with the thumb up. Otherwise it is upright."""


_OPEN = Posture(Handshape("||||", "up"))
SET_POSES = {
    "fist": SetPose(_OPEN, Posture(FIST), 45),
    "spread": SetPose(Posture(), Posture(Handshape("||||", "out", spread="apart"))),
    "thumb across": SetPose(_OPEN, Posture(Handshape("||||", "palm", 3))),
    "thumb forward": SetPose(Posture(), Posture(Handshape("||||", "forward")), 90),
    "wrist bend": SetPose(Posture(ROUND, (-65, 0, 0)), Posture(ROUND, (70, 0, 0)), 90),
    "wrist wave": SetPose(Posture(FLAT, (0, -35, 0)), Posture(FLAT, (0, 20, 0))),
    "forearm turn": SetPose(Posture(ROUND, (0, 0, -70)), Posture(ROUND, (0, 0, 85)), 30, True),
}
TAP = SetPose(Posture(Handshape("p|||", "tip", 0, "apart")), Posture(Handshape("||||", "out", 0, "apart")), 30)
SHAKE = SetPose(Posture(Handshape("ssss", "out"), (0, -3, 0)), Posture(Handshape("ssss", "out"), (0, 3, 0)))
STEPS = 24
"""A fast motion is drawn at this many places between its ends, since drawing takes most of the time."""


class State(NamedTuple):
    pose: Float[np.ndarray, "15 3"]
    arm_deg: Float[np.ndarray, "3"]

    def towards(self, other: "State", share: float) -> "State":
        return State(*(one + share * (another - one) for one, another in zip(self, other, strict=True)))


class Clip(NamedTuple):
    frames: list[Frame]
    figures: list[Figure]
    """In the camera's frame."""
    angles_deg: Float[np.ndarray, "frames movements"]


@cache
def _skins() -> tuple[Atlas, Skins]:
    return (atlas := Atlas(RIG)), Skins(atlas, np.random.default_rng(0))


@dataclass(frozen=True)
class Person:
    """The seed decides the hand's shape, skin and habits, the room, and how far the camera misses its place."""

    seed: int
    side: Side = "right"
    stiffness: float = 0.0
    """The share of each motion that is lost: a quarter of it at its start, and the rest at its end."""

    @property
    def shape(self) -> np.ndarray:
        return np.random.default_rng([self.seed, 0]).standard_normal(SHAPE_VALUES)

    @cached_property
    def skin(self) -> Skin:
        return replace(_skins()[1](np.random.default_rng([self.seed, 3])), glove=None)

    def ends(self, pose: SetPose) -> tuple[State, State]:
        start, end = (
            State(formed(RIG, hand, self.shape, np.random.default_rng([self.seed, 1])).pose, np.array(arm_deg, float))
            for hand, arm_deg in pose[:2]
        )
        return start.towards(end, self.stiffness / 4), end.towards(start, 3 * self.stiffness / 4)

    def performs(self, pose: SetPose, rate: float = 10) -> Clip:
        """Each end is held for half a second, and the way between them takes as long."""
        (start, end), times_s = self.ends(pose), np.arange(round(1.5 * rate)) / rate
        shares = (1 - np.cos(np.pi * np.interp(times_s, [0.45, 0.95], [0, 1]))) / 2
        return self.filmed(pose, [start.towards(end, share) for share in shares], times_s)

    def moves(self, pose: SetPose, shares: np.ndarray, times_s: np.ndarray) -> Clip:
        """At each time the hand is that share of the way from the pose's start to its end."""
        start, end = self.ends(pose)
        return self.filmed(pose, [start.towards(end, share) for share in np.round(STEPS * shares) / STEPS], times_s)

    def gap_mm(self, pose: SetPose, share: float) -> float:
        """Between the skin of the thumb and that of the index finger."""
        start, end = self.ends(pose)
        return 1000 * float(RIG.skin_gaps_m(RIG.skin(RIG.skeleton(start.towards(end, share).pose, self.shape)))[0])

    def figure(self, state: State, pose: SetPose, miss: Rotation | None = None) -> Figure:
        """In the camera's axes, with the wrist at the origin."""
        (atlas, _), skeleton = _skins(), RIG.skeleton(state.pose, self.shape)
        hand, (flexion, deviation, supination) = (
            HandMesh(skeleton.joints_m, RIG.skin(skeleton), RIG.faces),
            state.arm_deg,
        )
        bend = Rotation.from_rotvec([-flexion, 0, -deviation], degrees=True)
        arm = replace(Forearm.drawn(hand, np.random.default_rng([self.seed, 2])), turn=bend.as_matrix())
        body, unbent_m = arm.joined(hand)
        part = Part(body, self.skin, np.vstack([atlas.marks, atlas.arm_marks(unbent_m)]))
        angles_deg = [-pose.turn_deg, -90, -supination] if pose.level else [pose.turn_deg, 0, -supination]
        turn = Rotation.from_euler("YZY", angles_deg, degrees=True) * bend.inv()
        linear = reflection(self.side) @ (turn if miss is None else miss * turn).as_matrix()
        return Figure([part], hand.joints_m, arm.direction).moved(linear, np.zeros(3))

    def filmed(self, pose: SetPose, states: Sequence[State], times_s: np.ndarray) -> Clip:
        random = np.random.default_rng([self.seed, 4, round(pose.turn_deg) + 180])
        miss = Rotation.from_euler("XYZ", random.normal(0, [4, 8, 2]), degrees=True)
        _, firsts, which = np.unique([np.append(*state) for state in states], True, True, axis=0)  # Each is drawn once.
        figures, camera = framed([self.figure(states[n], pose, miss) for n in firsts], SIZE)
        lighting, room, pictures = Lighting.drawn(random), backdrop(Backgrounds(), self.skin, random), []
        for figure in figures:
            seen = Fragments.of(figure.parts, camera)
            light = shaded(seen, surfaces(seen, figure.parts, Backgrounds(), random), figure.joints_m.mean(0), lighting)
            pictures.append(photograph(light, seen, room, np.random.default_rng([self.seed, 5])))
        noisy = ((pictures[n] + random.normal(0, 2, (SIZE, SIZE, 3))).clip(0, 255).astype(np.uint8) for n in which)
        angles_deg = np.array([self._angles_deg(state, pose.level) for state in states])
        return Clip(list(map(Frame, noisy, times_s.tolist())), [figures[n] for n in which], angles_deg)

    def _angles_deg(self, state: State, level: bool) -> np.ndarray:
        flexion, deviation, supination = state.arm_deg
        forearm = Rotation.from_rotvec([-flexion, 0, -deviation], degrees=True).as_matrix()[:, 1]
        digits_deg = clinical_angles_deg(state.pose, RIG.skeleton(state.pose, self.shape).joints_m)
        return np.concatenate([digits_deg, np.degrees(wrist_angles(forearm)), [supination if level else np.nan]])


def framed(figures: Sequence[Figure], size_px: int) -> tuple[list[Figure], Camera]:
    """Put before one camera, whose square picture holds every hand and a part of its forearm."""
    points_m = np.vstack([np.vstack([figure.joints_m, 0.08 * figure.forearm]) for figure in figures])
    shift_m = [0, 0, DISTANCE_M] - (points_m.min(0) + points_m.max(0)) / 2
    focal = 0.44 * size_px / np.abs((points_m + shift_m)[:, :2] / (points_m + shift_m)[:, 2:]).max()
    centre_px = (size_px - 1) / 2
    return [figure.moved(np.eye(3), shift_m) for figure in figures], Camera(focal, focal, centre_px, centre_px)
