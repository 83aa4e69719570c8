"""Hands as one GLB scene in metres, coloured by uncertainty, above a legend."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from handkb.estimate.hand import Hand
from handkb.export.colours import legend, radius_colours
from handkb.export.gltf import Gltf
from handkb.imaging.raster import vertex_normals

TO_VIEWER = np.array([1.0, -1.0, -1.0])
"""glTF has y up and looks along -z."""
LEGEND_WIDTH_M = 0.13
_UNLIT = "KHR_materials_unlit"


def glb(hands: Sequence[Hand], facing: bool = False) -> bytes:
    """With `facing`, the scene is turned so that a viewer that looks along -z sees it as the photo does.

    Such a scene is also scaled, so that the ball around its hands is about one unit across.
    """
    if facing:
        turn = hands[0].camera.facing(np.mean([hand.keypoints_px for hand in hands], (0, 1)))
        turn = turn / np.linalg.norm(np.ptp(np.concatenate([hand.vertices_m for hand in hands]) @ turn, axis=0))
        hands = [replace(hand, vertices_m=hand.vertices_m @ turn) for hand in hands]
    file, nodes = Gltf(), []
    matt = matt_material(file)
    for number, hand in enumerate(hands, 1):
        attributes = surface(hand.vertices_m * TO_VIEWER, hand.faces, hand.vertex_radius_mm)
        nodes.append(file.mesh_node(f"hand_{number}_{hand.side}", hand.faces, matt, **attributes))
    everything = np.concatenate([hand.vertices_m for hand in hands]) * TO_VIEWER
    card = _legend_card(file, everything.min(0), everything.max(0), all(hand.calibrated for hand in hands))
    return file.to_bytes([*nodes, card])


def matt_material(file: Gltf) -> int:
    """glTF's default material is metal."""
    return file.add("materials", name="hand", pbrMetallicRoughness={"metallicFactor": 0, "roughnessFactor": 0.7})


def surface(vertices: np.ndarray, faces: np.ndarray, radius_mm: np.ndarray) -> dict[str, np.ndarray]:
    linear = (radius_colours(radius_mm) / 255) ** 2.2  # glTF's vertex colours are not sRGB.
    return {"POSITION": vertices, "NORMAL": vertex_normals(vertices, faces), "COLOR_0": linear}


def _legend_card(file: Gltf, low: np.ndarray, high: np.ndarray, calibrated: bool) -> int:
    """It ignores the viewer's light."""
    image = file.add("images", bufferView=file.view(_legend_png(calibrated)), mimeType="image/png")
    picture = {"baseColorTexture": {"index": file.add("textures", source=image)}, "metallicFactor": 0}
    file.tree["extensionsUsed"] = [_UNLIT]
    material = file.add("materials", name="legend", pbrMetallicRoughness=picture, extensions={_UNLIT: {}})
    corners = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    width = max(LEGEND_WIDTH_M, 0.5 * (high - low).max())
    x, _, z = (low + high) / 2
    vertices = np.column_stack([(corners - [0.5, 1.3]) * [width, width / 4], np.zeros(4)]) + [x, low[1], z]
    faces, normals = np.array([[0, 1, 2], [0, 2, 3]]), np.tile([0.0, 0, 1], (4, 1))
    return file.mesh_node("legend", faces, material, POSITION=vertices, NORMAL=normals, TEXCOORD_0=corners[::-1])


@cache
def _legend_png(calibrated: bool) -> bytes:
    content = io.BytesIO()
    legend(720, calibrated).save(content, "PNG")
    return content.getvalue()
