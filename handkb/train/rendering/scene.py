"""Rendered photos of right hands, from any direction, with their labels."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkb.hand.camera import Camera
from handkb.hand.rig import HandMesh, OpenRig
from handkb.hand.skeleton import reflection
from handkb.imaging.crop import Crop, Image
from handkb.imaging.raster import rasterise, vertex_normals
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.labels import LabelledHand
from handkb.train.rendering.lighting import Lighting
from handkb.train.rendering.poses import training_pose
from handkb.train.rendering.props import Mesh, held_object, with_forearm
from handkb.train.rendering.surface import MARKS, Skin, skin_marks

SIZE, VIEWS = 224, 3
SLEEVE_SHARE, OBJECT_SHARE, SECOND_HAND_SHARE = 0.4, 0.3, 0.07
FLAT_ON_SHARE = 0.35
"""These show the palm or the back, as most photos do. The others are turned in any way."""
_SKIN, _CLOTH, _OBJECT = 1.0, 2.0, 3.0


class _Part(NamedTuple):
    mesh: Mesh
    material: float
    marks: Float[np.ndarray, "vertices 4"] | None = None


class Renderer:
    def __init__(self, real_poses: Float[np.ndarray, "n 15 3"], backgrounds: Backgrounds) -> None:
        self._model, self._backgrounds = OpenRig(), backgrounds
        self._poses, self._marks = real_poses, skin_marks(self._model)

    def __call__(self, random: np.random.Generator) -> Iterator[tuple[Image, LabelledHand]]:
        """One pose after another, each in `VIEWS` photos of other skins and lights."""
        while True:
            hand, parts = self._figure(random)
            if random.random() < OBJECT_SHARE and (held := held_object(hand, random)):
                parts.append(_Part(held, _OBJECT))
            for _ in range(VIEWS):
                yield self._photograph(hand, parts, random)

    def _photograph(
        self, hand: HandMesh, parts: list[_Part], random: np.random.Generator
    ) -> tuple[Image, LabelledHand]:
        skin, distance_m, rotation = Skin.drawn(random), random.uniform(0.35, 1.0), _rotation(random)
        if not skin.gloved and random.random() >= SLEEVE_SHARE:
            parts = [part for part in parts if part.material != _CLOTH]
        shift_m = np.array([0, 0, distance_m]) - rotation @ hand.joints_m.mean(0)
        joints_m, parts = hand.joints_m @ rotation.T + shift_m, _moved(parts, rotation, shift_m)
        spheres_m = [_spheres(joints_m), *(_ball(part.mesh) for part in parts if part.material == _OBJECT)]
        if random.random() < SECOND_HAND_SHARE:
            other, other_parts = self._figure(random)
            linear, angle = _rotation(random) @ reflection("left"), random.uniform(0, 2 * np.pi)
            place_m = np.array([0.11 * np.cos(angle), 0.11 * np.sin(angle), distance_m + random.uniform(-0.03, 0.12)])
            parts += _moved(other_parts, linear, place_m - linear @ other.joints_m.mean(0))
        camera = _framing(joints_m, random)
        image = self._picture(parts, np.vstack(spheres_m), camera, skin, random)
        return image, LabelledHand.of_joints("right", joints_m, camera)

    def _figure(self, random: np.random.Generator) -> tuple[HandMesh, list[_Part]]:
        """A hand with its arm and a sleeve, in the wrist's frame. Its flesh is made thicker or thinner."""
        hand = self._model.posed(training_pose(self._model, self._poses, random), random.normal(0, 1, 10))
        swelling_m = random.normal(0.0008, 0.0007)
        hand = hand._replace(vertices_m=hand.vertices_m + swelling_m * vertex_normals(hand.vertices_m, hand.faces))
        arm, sleeve = with_forearm(hand, random)
        marks = np.vstack([self._marks, np.tile([-0.1, -1, 0, 0.5], (len(arm.vertices_m) - len(self._marks), 1))])
        return hand, [_Part(arm, _SKIN, marks), _Part(sleeve, _CLOTH)]

    def _picture(
        self, parts: list[_Part], spheres_m: np.ndarray, camera: Camera, skin: Skin, random: np.random.Generator
    ) -> Image:
        starts = np.cumsum([0] + [len(part.mesh.vertices_m) for part in parts])
        vertices_m = np.vstack([part.mesh.vertices_m for part in parts])
        faces = np.vstack([part.mesh.faces + start for part, start in zip(parts, starts, strict=False)])
        values = np.zeros((len(vertices_m), 5 + MARKS))
        values[:, :4] = Lighting.drawn(random).at(vertices_m, vertex_normals(vertices_m, faces), spheres_m)
        for part, start, stop in zip(parts, starts, starts[1:], strict=False):
            values[start:stop, 4], values[start:stop, 5:] = part.material, 0 if part.marks is None else part.marks
        layer = rasterise(camera.project(vertices_m), vertices_m[:, 2], faces, values, np.array([SIZE, SIZE]))
        materials, image = layer[..., 4].round().ravel(), self._backgrounds(random, SIZE)
        for material in {part.material for part in parts}:
            where = np.flatnonzero(materials == material)
            pixels = layer.reshape(SIZE * SIZE, -1).take(where, 0)
            if material == _SKIN:
                colours = skin.colours(pixels[:, 5:]) * _mottling(random).ravel()[where, None]
            else:
                plain, pattern = random.uniform(15, 240) + random.normal(0, 35, 3), self._backgrounds(random, SIZE)
                colours = plain + random.choice([0.15, 0.4, 1]) * (pattern.reshape(-1, 3)[where] - plain)
            image.reshape(-1, 3)[where] = (colours * pixels[:, :3] + pixels[:, 3:4]).clip(0, 255)
        grain = cv2.merge([random.integers(0, random.integers(1, 10), (SIZE, SIZE), np.uint8)] * 3)
        return cv2.add(cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 1.0)), grain)


def _rotation(random: np.random.Generator) -> Float[np.ndarray, "3 3"]:
    if random.random() >= FLAT_ON_SHARE:
        return np.asarray(Rotation.from_quat(random.normal(size=4)).as_matrix())
    angles = [random.uniform(-np.pi, np.pi), random.normal(0, 0.35), random.normal(random.choice([0, np.pi]), 0.45)]
    return np.asarray(Rotation.from_euler("ZXY", angles).as_matrix())


def _moved(parts: list[_Part], linear: np.ndarray, shift_m: np.ndarray) -> list[_Part]:
    winding = 1 if np.linalg.det(linear) > 0 else -1
    return [p._replace(mesh=Mesh(p.mesh.vertices_m @ linear.T + shift_m, p.mesh.faces[:, ::winding])) for p in parts]


def _framing(joints_m: np.ndarray, random: np.random.Generator) -> Camera:
    """The hand's crop fills most of the picture."""
    crop = Crop.around(1000 * joints_m[:, :2] / joints_m[:, 2:])
    focal = 1000 * SIZE * random.uniform(0.65, 0.9) / crop.size_px
    x, y = (SIZE - 1) / 2 - np.array(crop.centre_px) * focal / 1000
    return Camera(focal, focal, x, y)


def _spheres(joints_m: np.ndarray) -> Float[np.ndarray, "spheres 4"]:
    """Two on each bone of the digits, and two between the wrist and each knuckle."""
    digits = joints_m[1:].reshape(5, 4, 3)
    bones = [digits[:, :-1] + share * np.diff(digits, axis=1) for share in (0.3, 0.75)]
    palm = [joints_m[0] + share * (digits[:, 0] - joints_m[0]) for share in (0.45, 0.85)]
    return np.column_stack([np.vstack([np.reshape(bones, (-1, 3)), *palm]), [0.008] * 30 + [0.012] * 10])


def _ball(mesh: Mesh) -> Float[np.ndarray, "4"]:
    centre_m = mesh.vertices_m.mean(0)
    return np.append(centre_m, np.linalg.norm(mesh.vertices_m - centre_m, axis=-1).min())


def _mottling(random: np.random.Generator) -> Float[np.ndarray, "size size"]:
    fields = (cv2.resize(random.standard_normal((cells, cells), np.float32), (SIZE, SIZE)) for cells in (14, 70))
    return np.asarray(1 + sum(random.uniform(0.01, 0.045) * field for field in fields))
