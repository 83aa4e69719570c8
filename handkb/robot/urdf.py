"""What retargeting needs of a URDF file: its links, their collision shapes, and its joints."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float

from handkb.hand.rotations import rotation_matrices
from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import open_text

Triple = tuple[float, ...]
_SIZES = {
    "box": {"size": "0 0 0"},
    "sphere": {"radius": "0"},
    "cylinder": {"radius": "0", "length": "0"},
    "capsule": {"radius": "0", "length": "0"},
    "mesh": {"scale": "1 1 1"},
}
"""For each kind of shape, the attributes that give its size, with their defaults."""


class Joint(NamedTuple):
    """A joint, whose position is in radians, or in metres if it slides."""

    name: str
    kind: str
    parent: str
    child: str
    xyz: Triple = (0.0, 0.0, 0.0)
    rpy: Triple = (0.0, 0.0, 0.0)
    axis: Triple = (1.0, 0.0, 0.0)
    low: float = -np.inf
    high: float = np.inf
    speed: float = np.inf
    leader: str = ""
    """The joint that is commanded to move this one: itself, unless it is a mimic joint."""
    factor: float = 1.0
    offset: float = 0.0
    """This joint's position is `factor` times its leader's, plus `offset`."""


class Shape(NamedTuple):
    """A `<collision>` element of a link."""

    link: str
    kind: str
    xyz: Triple
    rpy: Triple
    size: Triple
    """A box's sides; a radius, and any length along z; or a mesh's scale."""
    filename: str


def origin(part: Joint | Shape) -> Float[np.ndarray, "4 4"]:
    """Return the pose of a joint in its parent link, or of a shape in its link."""
    (roll, pitch, yaw), pose = rotation_matrices(np.diag(part.rpy)), np.eye(4)
    pose[:3, :3], pose[:3, 3] = yaw @ pitch @ roll, part.xyz
    return pose


@dataclass(frozen=True)
class Urdf:
    path: Path
    links: list[str]
    joints: dict[str, Joint]
    """By their child link, in the file's order."""
    shapes: list[Shape]

    def chain(self, link: str) -> list[Joint]:
        """Return the joints from the root out to a link, fixed ones included."""
        if link not in self.links:
            near = difflib.get_close_matches(link, self.links, 5, 0)
            raise InputError(f"{self.path}: has no link {link!r}; the nearest names are {', '.join(near)}")
        joints: list[Joint] = []
        while link in self.joints:
            joints.append(self.joints[link])
            link = joints[-1].parent
            if len(joints) > len(self.joints):
                raise InputError(f"{self.path}: its joints form a loop at the link {link!r}")
        return joints[::-1]


def read_urdf(path: Path) -> Urdf:
    with open_text(path, MAX_RECORD_BYTES) as file:
        xml = file.buffer.read()  # XML states its own encoding.
    try:
        robot = ElementTree.fromstring(xml.lstrip())
        if robot.tag != "robot":
            raise ValueError(f"its root element is <{robot.tag}>, not <robot>")
        values = [value for part in robot.findall("joint") for each in part.iter() for value in each.attrib.values()]
        if any("${" in value for value in values) or any("xacro" in element.tag for element in robot.iter()):
            raise ValueError("it is a xacro file; expand it first, with xacro")
        links = [link.attrib["name"] for link in robot.findall("link")]
        joints = list(map(_joint, robot.findall("joint")))
        if unknown := {link for joint in joints for link in (joint.parent, joint.child)} - set(links):
            raise ValueError(f"a joint names the link {min(unknown)!r}, which it does not define")
        if not len({joint.child for joint in joints}) == len(joints) == len(set(links)) - 1:
            raise ValueError(f"{len(joints)} joints do not join its {len(links)} links into one tree")
        if len(named := {joint.name: joint for joint in joints}) < len(joints):
            raise ValueError("two of its joints have the same name")
        shapes = [_shape(link, each) for link in robot.findall("link") for each in link.findall("collision[geometry]")]
        return Urdf(path, links, {joint.child: _with_first_leader(joint, named) for joint in joints}, shapes)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        cause = f"an element lacks its {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a usable URDF ({cause})") from error


def _numbers(owner: str, parts: Mapping[str, Mapping[str, str]], tag: str, key: str, default: str) -> Triple:
    text, count = parts.get(tag, {}).get(key, default), len(default.split())
    if len(found := tuple(map(float, text.split()))) != count or not np.isfinite(found).all():
        raise ValueError(f"{owner} has {key}={text!r}, where {count} finite numbers belong")
    return found


def _shape(link: ElementTree.Element, element: ElementTree.Element) -> Shape:
    name, parts = link.attrib["name"], {part.tag: part.attrib for part in element.iter()}
    numbers, kind = partial(_numbers, f"the link {name!r}", parts), next(filter(_SIZES.get, parts), "unknown")
    size = tuple(value for key, default in _SIZES.get(kind, {}).items() for value in numbers(kind, key, default))
    place = numbers("origin", "xyz", "0 0 0"), numbers("origin", "rpy", "0 0 0")
    return Shape(name, kind, *place, size, parts.get("mesh", {}).get("filename", ""))


def _joint(element: ElementTree.Element) -> Joint:
    name, kind, parts = element.attrib["name"], element.attrib["type"], {part.tag: part.attrib for part in element}
    numbers, limited = partial(_numbers, f"the joint {name!r}", parts), kind in ("revolute", "prismatic")
    if missing := [tag for tag in ("parent", "child", *["limit"] * limited) if tag not in parts]:
        raise ValueError(f"the joint {name!r} has no <{missing[0]}>")
    place = numbers("origin", "xyz", "0 0 0"), numbers("origin", "rpy", "0 0 0")
    joint = Joint(name, kind, parts["parent"]["link"], parts["child"]["link"], *place, leader=name)
    if not limited and kind != "continuous":
        return joint
    if not (length := np.linalg.norm(axis := numbers("axis", "xyz", "1 0 0"))):
        raise ValueError(f"the joint {name!r} has an axis of no length")
    low, high = (*numbers("limit", "lower", "0"), *numbers("limit", "upper", "0")) if limited else (-np.inf, np.inf)
    speed = float(parts.get("limit", {}).get("velocity", 0))
    if not (low <= high and speed >= 0):
        raise ValueError(f"the joint {name!r} has the limits {low:g} to {high:g}, and the velocity {speed:g}")
    return joint._replace(
        axis=tuple(np.divide(axis, length)),
        low=low,
        high=high,
        speed=speed or np.inf,  # CAD exporters write 0 for no limit.
        leader=parts["mimic"]["joint"] if "mimic" in parts else name,
        factor=numbers("mimic", "multiplier", "1")[0],
        offset=numbers("mimic", "offset", "0")[0],
    )


def _with_first_leader(joint: Joint, named: dict[str, Joint]) -> Joint:
    """Follow a joint that mimics another mimic joint back to the one that is commanded."""
    for _ in range(16):
        if (leader := named.get(joint.leader)) is None or (leader.kind == "fixed" and leader is not joint):
            raise ValueError(f"the joint {joint.name!r} mimics {joint.leader!r}, which is no joint that moves")
        if leader.leader == leader.name:
            return joint
        factor, offset = joint.factor * leader.factor, joint.factor * leader.offset + joint.offset
        joint = joint._replace(leader=leader.leader, factor=factor, offset=offset)
    raise ValueError(f"the joints that {joint.name!r} mimics never lead to one that is commanded")
