"""The gaps between a robot hand's links, by Coal, and how fast each joint closes them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from handkb.hand.rotations import rotation_matrices
from handkb.robot.linkage import Linkage
from handkb.robot.solids import read_solids
from handkb.robot.urdf import Joint, origin

NEAR_M = 0.02
"""Solids that are further apart than this are not measured."""


class Gaps(NamedTuple):
    positions: Float[np.ndarray, " joints"]
    gaps_m: Float[np.ndarray, " pairs"]
    """For each pair of solids. An overlap is negative, and a pair that is not near has `NEAR_M`."""
    near: Int[np.ndarray, " near"]
    rates: Float[np.ndarray, "near joints"]
    """The derivatives of the near pairs' gaps."""


class Collisions:
    """The solids of the palm, of all that is fixed to it, and of all that hangs from it.

    As in simulators, the two sides of one joint may overlap. So may solids of one digit, or of it and the palm, that
    overlap at rest, as the parts of a knuckle do. A joint that no command moves is taken to be at zero. Unless they are
    `wanted`, there are no solids, and no mesh is read.
    """

    def __init__(self, linkage: Linkage, wanted: bool = True) -> None:
        base, joints = _hand_joints(linkage)
        links = {link: n for n, link in enumerate([base, *(joint.child for joint in joints)])}
        self._parents, self._origins = [links[joint.parent] for joint in joints], np.array(list(map(origin, joints)))
        self._axes, self._slides = np.array([j.axis for j in joints]), np.array([j.kind == "prismatic" for j in joints])
        self._factors = np.array([[j.factor * (j.leader == name) for name in linkage.names] for j in joints])
        self._offsets = np.array([joint.offset for joint in joints])
        carried = np.zeros((len(links), len(joints)))
        for n, (joint, parent) in enumerate(zip(joints, self._parents, strict=True)):
            carried[n + 1], carried[n + 1, n] = carried[parent], joint.kind != "fixed"

        self._solids = read_solids(linkage, links) if wanted else []
        self._links = np.array([links[solid.link] for solid in self._solids], int)
        self._places = np.reshape([solid.T_link_solid for solid in self._solids], (-1, 4, 4))
        self._halves_m = np.reshape([solid.half_m for solid in self._solids], (-1, 3))
        self._carried = carried[self._links]
        """For each solid and joint, 1 if the joint carries it."""
        self._pairs = np.column_stack(np.triu_indices(len(self._solids), 1))
        between = np.diff(self._carried[self._pairs], axis=1)[:, 0]
        kept = (np.abs(between).sum(1) > 1) & (np.abs(between) @ np.abs(self._factors)).any(1)
        self._pairs, in_line = self._pairs[kept], np.ptp(between[kept], axis=1) == 1
        self._pairs = self._pairs[~(in_line & (self.gaps(linkage.rest).gaps_m < 0))]
        self.pairs = len(self._pairs)

    def gaps(self, positions: Float[np.ndarray, " joints"]) -> Gaps:
        import coal

        links = self._poses(positions)
        poses = links[self._links] @ self._places
        near, placed = self._near(poses), [coal.Transform3s(pose[:3, :3], pose[:3, 3]) for pose in poses]
        gaps_m, (normals, points_m) = np.full(len(self._pairs), NEAR_M), np.zeros((2, len(near), 3))
        request, result, solids = coal.DistanceRequest(), coal.DistanceResult(), self._solids
        for n, (one, other) in enumerate(self._pairs[near].tolist()):
            result.clear()
            gap_m = coal.distance(
                solids[one].geometry, placed[one], solids[other].geometry, placed[other], request, result
            )
            gaps_m[near[n]], normals[n], points_m[n] = gap_m, result.normal, result.getNearestPoint1()
        # A joint moves the nearest point of whichever solid it carries; the gap changes by that along the normal.
        axes, pivots_m = np.einsum("jab,jb->ja", links[1:, :3, :3], self._axes), links[1:, :3, 3]
        turning = np.cross(points_m, normals) @ axes.T + normals @ np.cross(pivots_m, axes).T
        between = np.diff(self._carried[self._pairs[near]], axis=1)[:, 0]
        rates = (between * np.where(self._slides, normals @ axes.T, turning)) @ self._factors
        return Gaps(positions, gaps_m, near, rates)

    def _poses(self, positions: Float[np.ndarray, " joints"]) -> Float[np.ndarray, "links 4 4"]:
        steps, slides = (self._factors @ positions + self._offsets)[:, None] * self._axes, self._slides[:, None]
        motions = np.tile(np.eye(4), (len(steps), 1, 1))
        motions[:, :3, :3], motions[:, :3, 3] = rotation_matrices(steps * ~slides), steps * slides
        poses = [np.eye(4)]
        for parent, step in zip(self._parents, self._origins @ motions, strict=True):
            poses.append(poses[parent] @ step)
        return np.array(poses)

    def _near(self, poses: Float[np.ndarray, "solids 4 4"]) -> Int[np.ndarray, " near"]:
        """Return the pairs in which each solid's bounding sphere is near the other's bounding box."""
        middles_m = (poses[None, :, :3, 3] - poses[:, None, :3, 3]) @ poses[:, :3, :3]
        outside_m = np.linalg.norm((np.abs(middles_m) - self._halves_m[:, None]).clip(0), axis=-1)
        near = outside_m - np.linalg.norm(self._halves_m, axis=-1) < NEAR_M
        return np.flatnonzero((near & near.T)[tuple(self._pairs.T)])


def _hand_joints(linkage: Linkage) -> tuple[str, list[Joint]]:
    """Return the first link that is fixed to the palm, and the joints from there to the hand's links, parents first."""
    joints, base = linkage.urdf.joints, linkage.palm
    while base in joints and joints[base].kind == "fixed":
        base = joints[base].parent
    found, links = [], [(base, base == linkage.palm)]
    for link, in_hand in links:
        for joint in joints.values():
            if joint.parent == link and (in_hand or joint.kind == "fixed"):
                found.append(joint)
                links.append((joint.child, in_hand or joint.child == linkage.palm))
    return base, found
