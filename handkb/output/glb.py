"""Hands as one GLB scene in metres, coloured by uncertainty, above a legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import trimesh
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from handkb.imaging.raster import vertex_normals
from handkb.inference.result import Hand
from handkb.output.colours import legend, radius_colours

TO_VIEWER = np.array([1.0, -1.0, -1.0])
"""glTF has y up and looks along -z."""
LEGEND_WIDTH_M = 0.13


def glb(hands: Sequence[Hand]) -> bytes:
    scene = trimesh.Scene()
    for number, hand in enumerate(hands, 1):
        vertices = hand.vertices_m * TO_VIEWER
        linear = 255 * (radius_colours(hand.vertex_radius_mm) / 255) ** 2.2  # glTF's vertex colours are not sRGB.
        mesh = trimesh.Trimesh(
            vertices,
            hand.faces,
            vertex_normals=vertex_normals(vertices, hand.faces),
            vertex_colors=linear.round().astype(np.uint8),
            process=False,
        )
        scene.add_geometry(mesh, geom_name=f"hand_{number}_{hand.side}")
    scene.add_geometry(_legend_card(*scene.bounds), geom_name="legend")
    return trimesh.exchange.gltf.export_glb(scene, include_normals=True, tree_postprocessor=_finish_materials)


def _legend_card(low: np.ndarray, high: np.ndarray) -> trimesh.Trimesh:
    corners = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    width = max(LEGEND_WIDTH_M, 0.5 * (high - low).max())
    x, _, z = (low + high) / 2
    vertices = np.column_stack([(corners - [0.5, 1.3]) * [width, width / 4], np.zeros(4)]) + [x, low[1], z]
    visual = TextureVisuals(corners, PBRMaterial(baseColorTexture=legend(720), metallicFactor=0.0))
    normals = np.tile([0.0, 0, 1], (4, 1))
    return trimesh.Trimesh(vertices, [[0, 1, 2], [0, 2, 3]], vertex_normals=normals, visual=visual, process=False)


def _finish_materials(tree: dict[str, Any]) -> None:
    """The legend ignores the viewer's light. Hands get a matt material, since glTF's default is metal."""
    (card,) = tree["materials"]
    card["extensions"] = {"KHR_materials_unlit": {}}
    tree["extensionsUsed"] = [*tree.get("extensionsUsed", []), "KHR_materials_unlit"]
    tree["materials"].append({"name": "hand", "pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 0.7}})
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            primitive.setdefault("material", 1)
