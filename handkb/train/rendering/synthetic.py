"""Pictures of the open hand with exact 3D truth."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from handkb.hand.camera import Camera
from handkb.hand.rig import HandMesh, Rig, euler_rotations
from handkb.imaging.crop import Image
from handkb.imaging.pixels import amplified
from handkb.imaging.raster import Light, draw_mesh, shade, vertex_normals
from handkb.train.rendering.poses import random_pose

SKIN_TONES = np.array([(240, 205, 185), (222, 170, 135), (185, 128, 92), (135, 88, 60), (85, 56, 42)])
_FOREARM = ((0.04, 1.02), (0.12, 1.25), (0.26, 1.5))
"""Rings beyond the wrist: how far, in metres, and how much wider."""


@dataclass(frozen=True)
class Scene:
    hand: HandMesh
    camera: Camera
    size: int


def stage(rig: Rig, pose: np.ndarray, shape: np.ndarray, rotation: np.ndarray, centre_m: np.ndarray) -> HandMesh:
    """The hand turned by `rotation`, with the middle of its joints at `centre_m`."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = centre_m - rig.posed(pose, shape, transform).joints_m.mean(0)
    return rig.posed(pose, shape, transform)


def turned(roll_rad: float, tilt_rad: float, turn_rad: float) -> Float[np.ndarray, "3 3"]:
    """Rz(roll) Rx(tilt) Ry(turn)."""
    return np.asarray(euler_rotations(np.array([0, 0, roll_rad])) @ euler_rotations(np.array([tilt_rad, turn_rad, 0])))


def random_scene(rig: Rig, random: np.random.Generator, size: int = 224) -> Scene:
    """Framed roughly as FreiHAND is: any side of the hand, at any roll, about half as wide as the picture."""
    shape = random.normal(0, 1, 10)
    rotation = turned(random.uniform(-np.pi, np.pi), random.normal(0, 0.45), random.uniform(-np.pi, np.pi))
    depth_m = random.uniform(0.5, 0.9)
    focal_px = size * depth_m / random.uniform(0.27, 0.36)
    hand = stage(rig, random_pose(rig, random), shape, rotation, np.append(random.normal(0, 0.008, 2), depth_m))
    return Scene(hand, Camera(focal_px, focal_px, size / 2, size / 2), size)


def photograph(
    scene: Scene, random: np.random.Generator, background: Image | None = None, tone: float | None = None
) -> Image:
    """Skin (`tone` runs from 0, light, to 1, dark), light and background are random unless given."""
    vertices, faces = _with_forearm(scene.hand)
    tone = random.random() if tone is None else tone
    skin = np.array([np.interp(tone, np.linspace(0, 1, len(SKIN_TONES)), channel) for channel in SKIN_TONES.T])
    colours = skin * random.normal(1, 0.02, 3) * random.normal(1, 0.012, (len(vertices), 1))
    x, y = random.normal(0, 0.55, 2)
    light = Light((x, y, -1.0), random.uniform(0.25, 0.5), random.uniform(0.5, 0.75), random.uniform(0.02, 0.12))
    colours = shade(colours, vertex_normals(vertices, faces), light)
    if background is None:
        from handkb.train.data.backgrounds import random_background  # It needs OpenCV, which the demo lacks.

        background = random_background(random, scene.size)
    image = draw_mesh(background, scene.camera.project(vertices), vertices[:, 2], faces, colours)
    grain = random.normal(0, random.uniform(0.5, 3), image.shape)
    return (amplified(image, 1, random.uniform(0.3, 0.8)) + grain).clip(0, 255).astype(np.uint8)


def _with_forearm(hand: HandMesh) -> tuple[Float[np.ndarray, "v 3"], np.ndarray]:
    """Draw the rim of the wrist out into a tube. The open hand's last vertex is the centre of its cap."""
    vertices, centre = hand.vertices_m, hand.vertices_m[-1]
    is_cap = hand.faces[:, 2] == len(vertices) - 1
    rim, edges = np.unique(hand.faces[is_cap, :2], return_inverse=True)
    start, end = edges.reshape(-1, 2).T
    axis = hand.joints_m[0] - hand.joints_m[9]
    ring, faces = rim, [hand.faces[~is_cap]]
    for distance_m, width in _FOREARM:
        new = len(vertices) + np.arange(len(rim))
        points = centre + width * (hand.vertices_m[rim] - centre) + distance_m * axis / np.linalg.norm(axis)
        vertices = np.vstack([vertices, points])
        faces += [
            np.column_stack([ring[start], ring[end], new[end]]),
            np.column_stack([ring[start], new[end], new[start]]),
        ]
        ring = new
    return vertices, np.vstack(faces)
