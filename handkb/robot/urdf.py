"""What retargeting needs of a URDF file: its links, and its joints with their limits."""

import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import read_text


class Joint(NamedTuple):
    """In radians, or in metres if it slides."""

    name: str
    parent: str
    low: float = 0.0
    high: float = 0.0
    speed: float = np.inf
    moves: bool = False
    follows: tuple[str, float] | None = None
    """The joint that it mimics, and the factor."""


@dataclass(frozen=True)
class Urdf:
    path: Path
    xml: bytes
    """Without meshes, which retargeting does not need and the user may not have."""
    links: list[str]
    joints: dict[str, Joint]
    """By their child link."""

    def chain(self, link: str) -> list[Joint]:
        """The joints that move a link, from the root outwards."""
        if link not in self.links:
            near = difflib.get_close_matches(link, self.links, 5, 0) or self.links
            raise InputError(f"{self.path}: has no link {link!r}; the nearest names are {', '.join(near)}")
        joints: list[Joint] = []
        while link in self.joints:
            joints.insert(0, self.joints[link])
            link = joints[0].parent
            if len(joints) > len(self.joints):
                raise InputError(f"{self.path}: its joints form a loop at the link {link!r}")
        return [joint for joint in joints if joint.moves]

    @property
    def root(self) -> str:
        return next(link for link in self.links if link not in self.joints)


def read_urdf(path: Path) -> Urdf:
    text = read_text(path, MAX_RECORD_BYTES)
    try:
        robot = ElementTree.fromstring(text.lstrip())
        if robot.tag != "robot":
            raise ValueError(f"its root element is <{robot.tag}>, not <robot>")
        if "${" in text or any("xacro" in element.tag for element in robot.iter()):
            raise ValueError("it is a xacro file; expand it first, with xacro")
        links = [link.attrib["name"] for link in robot.findall("link")]
        pairs = [(_child(joint, "child").attrib["link"], _joint(joint)) for joint in robot.findall("joint")]
        if unknown := [name for child, joint in pairs for name in (child, joint.parent) if name not in links]:
            raise ValueError(f"a joint names the link {unknown[0]!r}, which it does not define")
        if len(joints := dict(pairs)) != len(pairs) or len(links) != len(pairs) + 1:
            raise ValueError(f"{len(pairs)} joints do not join its {len(links)} links into one tree")
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        cause = f"an element lacks its {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a usable URDF ({cause})") from error
    robot[:] = [*robot.findall("link"), *robot.findall("joint")]
    for link in robot.findall("link"):
        link[:] = []
    return Urdf(path, ElementTree.tostring(robot), links, joints)


def _child(joint: ElementTree.Element, tag: str) -> ElementTree.Element:
    if (found := joint.find(tag)) is None:
        raise ValueError(f"the joint {joint.get('name')!r} has no <{tag}>")
    return found


def _joint(element: ElementTree.Element) -> Joint:
    name, kind, parent = element.attrib["name"], element.attrib["type"], _child(element, "parent").attrib["link"]
    if kind == "fixed":
        return Joint(name, parent)
    if kind not in ("revolute", "prismatic"):
        raise ValueError(f"the joint {name!r} is {kind}; only fixed, revolute and prismatic ones have limits")
    limit, mimic = _child(element, "limit"), element.find("mimic")
    low, high, speed = float(limit.get("lower", 0)), float(limit.get("upper", 0)), float(limit.attrib["velocity"])
    if not (np.isfinite([low, high]).all() and low <= high and speed >= 0):
        raise ValueError(f"the joint {name!r} has the limits {low:g} to {high:g}, and the velocity {speed:g}")
    follows = None if mimic is None else (mimic.attrib["joint"], float(mimic.get("multiplier", 1)))
    return Joint(name, parent, low, high, speed or np.inf, True, follows)  # CAD exporters write 0 for no limit.
