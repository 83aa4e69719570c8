"""Hands as plain OBJ and PLY meshes, in metres with y up."""

from collections.abc import Sequence

import numpy as np

from handkb.estimate.hand import Hand
from handkb.export.colours import radius_colours
from handkb.export.glb import TO_VIEWER

_VERTEX = np.dtype([("place", "<f4", 3), ("colour", "u1", 3), ("radius", "<f4")])
_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])
_PROPERTIES = ("float x", "float y", "float z", "uchar red", "uchar green", "uchar blue", "float radius_mm")


def obj(hands: Sequence[Hand]) -> bytes:
    """An object for each hand."""
    lines, first = [], 1
    for number, hand in enumerate(hands, 1):
        lines.append(f"o hand_{number}_{hand.side}")
        lines += ["v {:.6f} {:.6f} {:.6f}".format(*vertex) for vertex in (hand.vertices_m * TO_VIEWER).tolist()]
        lines += ["f {} {} {}".format(*face) for face in (hand.faces + first).tolist()]
        first += len(hand.vertices_m)
    return "\n".join([*lines, ""]).encode()


def ply(hands: Sequence[Hand]) -> bytes:
    """One mesh. Each vertex has its radius, and that radius's colour."""
    radii_mm = np.concatenate([hand.vertex_radius_mm for hand in hands])
    corners = np.concatenate([hand.faces + n * len(hand.vertices_m) for n, hand in enumerate(hands)])
    vertices, faces = np.empty(len(radii_mm), _VERTEX), np.empty(len(corners), _FACE)
    vertices["place"] = np.concatenate([hand.vertices_m for hand in hands]) * TO_VIEWER
    vertices["colour"], vertices["radius"] = radius_colours(radii_mm).round(), radii_mm
    faces["count"], faces["corners"] = 3, corners
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [f"property {name}" for name in _PROPERTIES]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header", ""]
    return "\n".join(header).encode() + vertices.tobytes() + faces.tobytes()
