"""The skin laid out flat, the palm beside the back, and what is drawn on it: creases, tendons, veins and ink."""

import string

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import JOINT_KEYPOINTS
from handkb.imaging.raster import vertex_normals

TEXEL_M, WIDTH, HEIGHT, WRIST = 0.0008, 240, 440, np.array([85, 250])
"""Each side has this size. The wrist's joint lies on the texel `WRIST` of the palm's side."""
NAIL_M = 0.0135
PALM_LINES_MM = (
    ((-45, -62), (-16, -67), (2, -74), (13, -88)),
    ((37, -73), (10, -69), (-12, -58), (-28, -45)),
    ((37, -71), (6, -62), (-6, -32), (0, -6)),
    ((-3, -8), (-6, -28), (-7, -45), (-3, -66)),
)
"""The control points of the palm's two transverse creases, the thenar crease, and the one along the middle."""
_BACK, _ALONG = np.array([WIDTH, 0]), np.linspace(0, 1, 12)[:, None]


class Atlas:
    """Where each vertex lies on the two sides, and drawings for them. Lengths here are in texels."""

    def __init__(self, rig: OpenRig) -> None:
        pose, flat = np.zeros((15, 3)), Rotation.from_euler("z", 50, degrees=True).as_matrix() @ rig.frames[6]
        pose[0] = Rotation.from_matrix(rig.frames[0].T @ flat).as_euler("XYZ")
        joints_m, vertices_m, _ = rig.posed(pose)
        self._joints = joints_m[:, :2] / TEXEL_M + WRIST
        self.marks = np.column_stack([vertices_m[:, :2] / TEXEL_M + WRIST, *_palm_and_nails(rig)])
        """Of each vertex: its texel, how much it faces as the palm does, and its depth inside a nail."""

    @staticmethod
    def arm_marks(points_m: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 4"]:
        facing = -points_m[:, 2] / np.linalg.norm(points_m[:, ::2], axis=1)
        return np.column_stack([points_m[:, :2] / TEXEL_M + WRIST, facing, np.full(len(facing), -1)])

    def anatomy(self, random: np.random.Generator) -> UInt8[np.ndarray, "height width 4"]:
        """One person's creases; flush, about 128; veins; and relief, in 1/40 mm about 128."""
        creases, flush, veins, raised = np.zeros((4, HEIGHT, 2 * WIDTH), np.uint8)
        for number, line in enumerate(PALM_LINES_MM):
            controls = (np.array(line) + random.normal(0, 2.2, (4, 2))) / 1000 / TEXEL_M + WRIST
            _curve(creases, controls, random.uniform(150, 255) if number < 3 else random.uniform(0, 150))
        for y in (random.normal(-3, 1.5), random.normal(5, 2), random.normal(14, 3)):
            _across(creases, WRIST + [0, y], np.array([0, -1]), 32, 3, random.uniform(40, 200) - 4 * max(y, 0), random)
        for centre in WRIST + random.uniform([-45, -95], [55, -15], (36, 2)):
            way = _unit(random.uniform(0, np.pi))
            _across(creases, centre, way, random.uniform(4, 14), 2, random.uniform(15, 60), random)
        for digit, chain in enumerate(self._joints[1:].reshape(5, 4, 2)):
            way = (chain[3] - chain[0]) / np.linalg.norm(chain[3] - chain[0])
            base = chain[0] + 0.5 * (chain[1] - chain[0])
            for fold, offsets in (
                (base, (-1, 2) if digit else ()),
                (chain[1], (-1.5, 1.5)),
                (chain[2] - 2 * way, (0,)),
            ):
                for offset in offsets:
                    _across(creases, fold + offset * way, way, 13, 0.8, random.uniform(130, 255), random)
            for joint, count in ((chain[1], 5), (chain[2], 3)):
                for offset in 2.6 * (np.arange(count) - count // 2):
                    centre = joint + _BACK + offset * way
                    _across(creases, centre, way, random.uniform(6, 10), 0.4 * offset, random.uniform(60, 170), random)
                _spot(flush, joint + _BACK, 9, random.uniform(50, 110))
                _spot(raised, joint + _BACK, 6, 45)
            for side in (0, _BACK):
                _spot(flush, chain[3] - 8 * way + side, 13, random.uniform(60, 120))
            knuckle = chain[0 if digit else 1] + _BACK
            _spot(flush, knuckle, 9, random.uniform(40, 110))
            _spot(flush, chain[0] + 5 * way, 13, random.uniform(20, 80))
            tendon = np.linspace(knuckle, WRIST + _BACK + 0.25 * (knuckle - _BACK - WRIST) * [1, 0], 4)
            for end, height in ((1.0, 15), (0.7, 35), (0.45, 55)):
                _curve(raised, knuckle + end * (tendon - knuckle), height, 4)
            _spot(raised, knuckle, 7, 150)
        for pad, radius in (([-30, -32], 19), ([24, -28], 22)):
            _spot(flush, WRIST + pad, radius, random.uniform(30, 90))
            _spot(raised, WRIST + pad, radius, 50)
        _spot(raised, WRIST + _BACK + [-20, 18], 8, 110)  # The head of the ulna.
        for x in (-2, 9):
            _curve(raised, WRIST + np.linspace([x, 4], [x, 75], 4), random.uniform(10, 50), 3)
        for side, start, end in ((_BACK, -90, 30), (_BACK, -40, 150), (0, 2, 150)) * 3:
            course = np.column_stack([random.normal(0, 20, 4), np.linspace(start, end, 4)])
            _curve(veins, WRIST + side + course, random.uniform(60, 200), 3)
        relief = (
            128 + _blur(raised, 2.8) + 0.15 * _blur(veins, 1.5) - 0.08 * _blur(creases, 1) - 0.3 * _blur(creases, 3)
        )
        planes = _blur(creases, 0.55), 110 + _blur(flush, 5), _blur(veins, 1.8), relief
        return np.asarray(np.dstack(planes).clip(0, 255).astype(np.uint8))

    def henna(self, random: np.random.Generator) -> UInt8[np.ndarray, "height width"]:
        """Rosettes on the hand and the arm, bands and dots along the digits, and often dipped fingertips."""
        ink = np.zeros((HEIGHT, WIDTH), np.uint8)
        for centre in WRIST + np.array([[-3, -58], [0, 15], [0, 85]])[: random.integers(1, 4)]:
            _rosette(ink, centre + random.normal(0, 5, 2), random.uniform(28, 58), random)
        dipped, step = random.choice([0, 14, 26]), random.uniform(4, 9)
        kinds = random.integers(0, 4, 40)
        for chain in self._joints[1:].reshape(5, 4, 2):
            way = (chain[3] - chain[0]) / (length := np.linalg.norm(chain[3] - chain[0]))
            for kind, distance in zip(kinds, np.arange(0, length * random.uniform(0.6, 0.9), step), strict=False):
                if kind == 0:
                    _spot(ink, chain[3] - distance * way, 2.5, 255)
                else:
                    _across(ink, chain[3] - distance * way, way, 14, 6 * (kind - 2), 255, random, 1 + int(kind == 2))
            if dipped:
                _spot(ink, chain[3], dipped * 0.7, 255)
        return np.hstack([ink, ink])

    def tattoo(self, random: np.random.Generator) -> UInt8[np.ndarray, "height width"]:
        """Strokes, shaded patches and letters, on the back of the hand and round the arm."""
        ink = np.zeros((HEIGHT, 2 * WIDTH), np.uint8)
        for place in ([WIDTH, -55], [WIDTH, 40], [0, 50], [WIDTH, 120], [0, 130]):
            if random.random() < 0.7:
                centre, reach = WRIST + place + random.normal(0, 8, 2), random.uniform(10, 28)
                for _ in range(random.integers(3, 16)):
                    controls = centre + random.normal(0, reach, (4, 2))
                    _curve(ink, controls, random.uniform(120, 255), int(random.choice([1, 1, 2, 3, 7])))
        if random.random() < 0.5:
            for x, y in ((self._joints[5::4] + self._joints[6::4]) / 2 + _BACK + [-6, 0]).astype(int).tolist():
                cv2.putText(ink, random.choice(list(string.ascii_uppercase)), (x, y), cv2.FONT_HERSHEY_DUPLEX, 0.6, 255)
        return ink


def _palm_and_nails(rig: OpenRig) -> tuple[np.ndarray, np.ndarray]:
    (joints, vertices, faces), weights = rig.straight, rig.skinning
    heads = np.array(JOINT_KEYPOINTS[1:])
    along = (joints[heads + 1] - joints[heads]) / np.linalg.norm(joints[heads + 1] - joints[heads], axis=-1)[:, None]
    palmward = np.vstack([[0, 0, -1], np.cross(rig.frames[:, :, 0], along)])
    palmward[1] = [-0.4, -0.3, -0.85]  # The ball of the thumb belongs to the palm.
    facing, nails = (vertex_normals(vertices, faces) * (weights @ palmward)).sum(1), np.full(len(vertices), -1.0)
    for digit in range(5):
        own = weights[:, 3 * digit + 3] > 0.3
        from_middle = 1 + (vertices[own] - joints[4 * digit + 4]) @ along[3 * digit + 2] / (NAIL_M / 2)
        nails[own] = (1 - np.hypot(from_middle, 1.5 * (1 + facing[own]).clip(0) ** 0.5)).clip(-1)
    return facing, nails


def _rosette(ink: np.ndarray, centre: np.ndarray, size: float, random: np.random.Generator) -> None:
    radius = random.uniform(3, 7)
    _spot(ink, centre, radius - 1, 255)
    while (radius := radius + (step := random.uniform(4, 9))) < size:
        cv2.circle(ink, centre.astype(int).tolist(), int(radius), 255, int(random.integers(1, 3)), cv2.LINE_AA)
        petal, filled = int(step * random.uniform(0.25, 0.55)), int(random.choice([-1, 1]))
        for angle in np.linspace(0, 2 * np.pi, int(6 * radius / step), endpoint=False):
            cv2.circle(ink, (centre + (radius - step / 2) * _unit(angle)).astype(int).tolist(), petal, 255, filled)


def _across(
    plane: np.ndarray,
    centre: np.ndarray,
    way: np.ndarray,
    reach: float,
    bow: float,
    value: float,
    random: np.random.Generator,
    width: int = 1,
) -> None:
    """A stroke across the direction `way`, which bows along it."""
    controls = np.outer([-1, -0.3, 0.3, 1], reach * way[::-1] * [1, -1]) + np.outer([0, bow, bow, 0], way)
    _curve(plane, centre + controls + random.normal(0, 0.6, (4, 2)), value, width)


def _curve(plane: np.ndarray, controls: Float[np.ndarray, "4 2"], value: float, width: int = 1) -> None:
    """A cubic Bézier curve."""
    points = (np.array([1, 3, 3, 1]) * _ALONG ** np.arange(4) * (1 - _ALONG) ** np.arange(3, -1, -1)) @ controls
    cv2.polylines(plane, [(16 * points).astype(np.int32)], False, float(value), width, cv2.LINE_AA, 4)


def _spot(plane: np.ndarray, centre: np.ndarray, radius: float, value: float) -> None:
    cv2.circle(plane, centre.round().astype(int).tolist(), round(radius), float(value), -1, cv2.LINE_AA)


def _unit(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def _blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma)
