"""A robot hand's collision shapes as convex solids. A mesh counts as its convex hull, as it does in MuJoCo."""

import logging
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.robot.linkage import Linkage
from handkb.robot.urdf import Shape, origin
from handkb.support.errors import InputError

MAX_SHAPES, MAX_MESH_BYTES = 1000, 100_000_000
THICKNESS = 0.09
"""The radius of a rod that stands in for a mesh, as a share of a finger's length."""
_log = logging.getLogger(__name__)


class Solid(NamedTuple):
    link: str
    T_link_solid: Float[np.ndarray, "4 4"]
    geometry: Any
    """One of Coal's shapes, whose middle is at its origin."""
    half_m: Float[np.ndarray, "3"]
    """Half of each side of the box that holds it."""


def read_solids(linkage: Linkage, links: Collection[str]) -> list[Solid]:
    """Return the solids of these links. Where a digit's mesh cannot be read, a rod along its bone stands in."""
    path, shapes = linkage.urdf.path, [shape for shape in linkage.urdf.shapes if shape.link in links]
    if len(shapes) > MAX_SHAPES:
        raise InputError(f"{path}: its hand has {len(shapes):,} collision shapes, and the limit is {MAX_SHAPES:,}")
    if not shapes:
        _log.warning("%s: its hand has no <collision> shapes, so nothing keeps its links apart", path)
    hull = cache(lambda filename: _hull(path, filename))
    solids, unread = [], {}
    for shape in shapes:
        try:
            solids.append(_mesh(shape, hull(shape.filename)) if shape.kind == "mesh" else _primitive(shape))
        except InputError as error:
            unread[shape.link] = error
    if unread:
        message = "%s: %s; %d link(s) lack a shape, and may overlap others. In a digit, a rod stands in for it"
        _log.warning(message, path, next(iter(unread.values())), len(unread))
    return solids + _rods(linkage, unread)


def _primitive(shape: Shape) -> Solid:
    import coal

    if min(size := shape.size, default=0) <= 0:
        raise InputError(f"the link {shape.link!r} has a shape of no known kind, or of no size")
    half_m = {
        "box": np.divide(size, 2),
        "sphere": [size[0]] * 3,
        "cylinder": [size[0], size[0], size[-1] / 2],
        "capsule": [size[0], size[0], size[-1] / 2 + size[0]],
    }[shape.kind]
    return Solid(shape.link, origin(shape), getattr(coal, shape.kind.title())(*size), np.array(half_m))


def _mesh(shape: Shape, hull: Any) -> Solid:
    import coal

    corners_m = hull.bounds * shape.size
    points, triangles = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
    points.extend(list(np.asarray(hull.vertices) * shape.size - corners_m.mean(0)))
    triangles.extend([coal.Triangle(*face) for face in hull.faces.tolist()])
    pose = origin(shape)
    pose[:3, 3] += pose[:3, :3] @ corners_m.mean(0)
    return Solid(shape.link, pose, coal.Convex(points, triangles), np.ptp(corners_m, axis=0) / 2)


def _hull(urdf: Path, filename: str) -> Any:
    """A `package://` is a folder of its name in or above the URDF's own, or one of those under another name."""
    import trimesh

    folder, name = urdf.resolve().parent, filename.removeprefix("package://").removeprefix("file://")
    places = [folder / name]
    if filename.startswith("package://"):
        places = [above / end for end in (name, name.partition("/")[2]) for above in (folder, *folder.parents)]
    try:
        file = next(filter(Path.is_file, places))
        if file.stat().st_size > MAX_MESH_BYTES:
            raise ValueError(f"it is over {MAX_MESH_BYTES / 1e6:.0f} MB")
        return trimesh.convex.convex_hull(trimesh.load_mesh(file, process=False, skip_materials=True).vertices)
    except StopIteration as error:
        raise InputError(f"its mesh {filename!r} is not found") from error
    except Exception as error:  # Each format's reader has errors of its own.
        raise InputError(f"its mesh {filename!r} cannot be read ({str(error).strip():.80})") from error


def _rods(linkage: Linkage, links: Collection[str]) -> list[Solid]:
    """A capsule for each bone that has one of these links: from its joint to the next, or to end at the fingertip."""
    radius_m = THICKNESS * float(np.mean([np.linalg.norm(each.tip_m - each.knuckle_m) for each in linkage.fingers()]))
    rods = []
    for digit in linkage.digits:
        moving = [n for n, joint in enumerate(digit) if joint.kind != "fixed"]
        for first, last in zip(moving, [*moving[1:], len(digit)], strict=True):
            end_m = np.linalg.multi_dot([np.eye(4), np.eye(4), *map(origin, digit[first + 1 : last + 1])])[:3, 3]
            length_m = float(np.linalg.norm(end_m)) - radius_m * (last == len(digit))
            if length_m > 0 and any(joint.child in links for joint in digit[first:last]):
                x, y, z = way = end_m / np.linalg.norm(end_m)
                place = tuple(way * length_m / 2), (0, np.arccos(z), np.arctan2(y, x))
                rods.append(_primitive(Shape(digit[first].child, "capsule", *place, (radius_m, length_m), "")))
    return rods
