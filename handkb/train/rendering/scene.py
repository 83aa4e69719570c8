"""Rendered photos of hands, from any direction, with their labels and masks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from handkb.hand.camera import Camera
from handkb.hand.rig import OpenRig, PosedSkeleton
from handkb.hand.skeleton import SHAPE_VALUES, reflection
from handkb.imaging.crop import Crop, Image
from handkb.imaging.raster import rasterise
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.labels import LabelledHand
from handkb.train.rendering.atlas import WRIST, Atlas
from handkb.train.rendering.figure import Figure, Figures, loose_object
from handkb.train.rendering.grasps import Solid
from handkb.train.rendering.lighting import Lighting
from handkb.train.rendering.picture import DRAWN, SIZE, Fragments, backdrop, photograph, shaded, surfaces
from handkb.train.rendering.poses import candid_pose, training_pose
from handkb.train.rendering.props import Mesh
from handkb.train.rendering.surface import Skin, Skins

VIEWS = 3
SECOND_HAND_SHARE, LOOSE_OBJECT_SHARE = 0.12, 0.07
FLAT_ON_SHARE, PALM_SHARE = 0.45, 0.62
"""These show the palm or the back, as people sign to a camera. The others are turned in any way."""
DISTANT_SHARE, DISTANT_PX = 0.5, (70, 180)
"""Of candid photos, these hold only so many pixels' worth of detail a side, as a small hand in a large scene does."""
MIN_VISIBLE = 0.5
"""A hand is labelled if this share of it is clear of arms, objects and the other hand."""
NEAREST_M = 0.08
UNKNOWN, UNKNOWN_PX = 128, 8
"""A mask has this grey within this distance of where a missing digit would be."""

Mask = UInt8[np.ndarray, "size size"]


class Rendered(NamedTuple):
    image: Image
    hands: list[LabelledHand]
    masks: list[Mask]
    """Of each hand: its whole outline with its bare arm, also where something covers it."""


class Renderer:
    """Most hands sign to the camera. `candid` ones are busy or at rest, turned in any way, and often far off."""

    def __init__(
        self,
        real_poses: Float[np.ndarray, "n 15 3"],
        backgrounds: Backgrounds,
        second_hand_share: float = SECOND_HAND_SHARE,
        candid: bool = False,
    ) -> None:
        self._rig, self._poses, self._backgrounds = OpenRig(), real_poses, backgrounds
        self._atlas, self._second_hand_share = Atlas(self._rig), second_hand_share
        self._figures, self._candid = Figures(self._rig, self._atlas), candid
        self._flat_on_share = 0 if candid else FLAT_ON_SHARE

    def __call__(self, random: np.random.Generator) -> Iterator[Rendered]:
        """One pose after another, each in up to `VIEWS` photos of other arms, skins and lights."""
        skins, (earlier, _) = Skins(self._atlas, random), self._posed(random)
        while True:
            skeleton, held = self._posed(random)
            for _ in range(VIEWS):
                skin = skins(random)
                figures = [_placed(self._figures(skeleton, held, skin, random), random, self._flat_on_share)]
                if held is None and random.random() < self._second_hand_share:
                    other = self._figures(earlier, None, skin if random.random() < 0.8 else skins(random), random)
                    figures.append(_touching(other, figures[0], random))
                if rendered := self._photograph(figures, skin, random):
                    yield rendered
            earlier = skeleton

    def _posed(self, random: np.random.Generator) -> tuple[PosedSkeleton, Solid | None]:
        shape = random.standard_normal(SHAPE_VALUES)
        rig = self._rig
        posed = candid_pose(rig, random, shape) if self._candid else training_pose(rig, self._poses, random, shape)
        return rig.skeleton(posed.pose, shape), posed.held

    def _photograph(self, figures: list[Figure], skin: Skin, random: np.random.Generator) -> Rendered | None:
        """None if no hand can be seen well enough to be labelled, or if the second has been pushed into the camera."""
        if min(figure.joints_m[:, 2].min() for figure in figures) < NEAREST_M:
            return None
        parts = [figure.parts[0] for figure in figures] + [part for figure in figures for part in figure.parts[1:]]
        if random.random() < LOOSE_OBJECT_SHARE:
            parts.append(loose_object(figures[0].joints_m, random))
        camera = _framing(figures, random)
        seen = Fragments.of(parts, camera)
        if not (shown := [figure for n, figure in enumerate(figures) if _visible(figure, n, seen) >= MIN_VISIBLE]):
            return None
        surface, centre_m = surfaces(seen, parts, self._backgrounds, random), figures[0].joints_m.mean(0)
        light = shaded(seen, surface, centre_m, Lighting.drawn(random))
        image = photograph(light, seen, backdrop(self._backgrounds, skin, random), random)
        if self._candid and random.random() < DISTANT_SHARE:
            small = cv2.resize(image, (int(random.integers(*DISTANT_PX)),) * 2, interpolation=cv2.INTER_AREA)
            image = cv2.resize(small, (SIZE, SIZE))
        return Rendered(image, [_label(figure, camera) for figure in shown], [mask(figure, camera) for figure in shown])


def mask(figure: Figure, camera: Camera) -> Mask:
    """White at the pixels whose centres lie inside the outline."""

    def inside(mesh: Mesh) -> Mask:
        points_px, ones = camera.project(mesh.vertices_m), np.ones((len(mesh.vertices_m), 1))
        return (rasterise(points_px, mesh.vertices_m[:, 2], mesh.faces, ones, np.full(2, SIZE))[..., 0] > 0).view("u1")

    pixels = 255 * inside(figure.parts[0].mesh)
    if figure.missing is not None:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * UNKNOWN_PX + 1,) * 2)
        pixels = np.maximum(pixels, UNKNOWN * cv2.dilate(inside(figure.missing), disc))
    return pixels


def _label(figure: Figure, camera: Camera) -> LabelledHand:
    label = LabelledHand.of_joints(figure.side, figure.joints_m, camera)
    return replace(label, forearm=figure.forearm, hidden=figure.hidden)


def _rotation(figure: Figure, random: np.random.Generator, flat_on_share: float) -> Float[np.ndarray, "3 3"]:
    """The arm seldom points at the camera, where it would hide the hand."""
    if random.random() < flat_on_share:
        turn = random.normal(np.pi * (random.random() >= PALM_SHARE), 0.35)
        turned = Rotation.from_euler("ZXY", [random.uniform(-np.pi, np.pi), random.normal(0, 0.28), turn])
        return np.asarray(turned.as_matrix())
    while (rotation := Rotation.from_quat(random.normal(size=4)).as_matrix())[2] @ figure.forearm < -0.85:
        pass
    return np.asarray(rotation)


def _placed(figure: Figure, random: np.random.Generator, flat_on_share: float) -> Figure:
    rotation, distance_m = _rotation(figure, random, flat_on_share), 0.38 * 3 ** random.random()
    return figure.moved(rotation, np.array([0, 0, distance_m]) - rotation @ figure.joints_m.mean(0))


def _touching(figure: Figure, first: Figure, random: np.random.Generator) -> Figure:
    """The figure, mostly as a left hand, brought up to the first from some side until the two touch."""
    linear = _rotation(figure, random, FLAT_ON_SHARE) @ reflection("left" if random.random() < 0.85 else "right")
    shift_m = first.joints_m.mean(0) - linear @ figure.joints_m.mean(0) + random.normal(0, [0.035, 0.035, 0.005])
    way = random.normal(0, [0.6, 0.6, 1])
    way /= np.linalg.norm(way)
    (own_m, own_radii_m), (its_m, its_radii_m) = _spheres(figure), _spheres(first)
    apart_m = its_m[:, None] - (own_m @ linear.T + shift_m)
    along_m = apart_m @ way
    room = np.square(its_radii_m[:, None] + own_radii_m) - np.square(apart_m).sum(-1) + np.square(along_m)
    distance_m = (along_m + np.sqrt(room.clip(0)))[room > 0].max(initial=0)
    return figure.moved(linear, shift_m + distance_m * way)


def _spheres(figure: Figure) -> tuple[Float[np.ndarray, "spheres 3"], np.ndarray]:
    """Centres and radii that roughly fill the digits, the palm and the arm."""
    wrist_m, digits_m = figure.joints_m[0], figure.joints_m[1:].reshape(5, 4, 3)
    bones = [digits_m[:, :-1] + share * np.diff(digits_m, axis=1) for share in (0.3, 0.75)]
    palm = [wrist_m + share * (digits_m[:, 0] - wrist_m) for share in (0.4, 0.7, 0.95)]
    arm = wrist_m + np.outer(np.linspace(0, 0.25, 10), figure.forearm)
    radii_m = np.concatenate([[0.009] * 30, [0.015] * 15, np.linspace(0.024, 0.042, 10)])
    return np.vstack([np.reshape(bones, (-1, 3)), *palm, arm]), radii_m


def _framing(figures: list[Figure], random: np.random.Generator) -> Camera:
    """The first hand's crop fills most of the picture, unless a second hand needs the room."""
    points = np.vstack([1000 * figure.joints_m[:, :2] / figure.joints_m[:, 2:] for figure in figures])
    crop = Crop.around(points) if len(figures) == 1 else Crop.level(points, 1.05)
    focal = 1000 * SIZE * random.uniform(0.75, 0.95) / max(crop.size_px, 110 / figures[0].joints_m[0, 2])
    x, y = (SIZE - 1) / 2 - np.array(crop.centre_px) * focal / 1000
    return Camera(focal, focal, x, y)


def _visible(figure: Figure, number: int, seen: Fragments) -> float:
    """The share of points in the hand at whose pixels the picture shows this hand, and not its arm."""
    shows = seen.plane((seen.owners == number) & (seen.marks[1] < WRIST[1] + 15))
    x, y = seen.camera.project(_spheres(figure)[0][:-10]).round().clip(0, DRAWN - 1).astype(int).T
    return float(shows[y, x].mean())
