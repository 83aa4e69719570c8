"""A hand model on NumPy arrays: from angles and shape to joints and a skinned mesh.

A model is a right hand in metres, in the wrist's frame: the wrist at the origin, straight fingers along -y, the
palm facing -z, the thumb on the +x side. So under the identity rotation a camera sees an upright palm.
"""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from handkb.hand.contact import Spheres, fit_spheres
from handkb.hand.kinematics import KEYPOINT_BONES, bending, cross_matrices
from handkb.hand.limits import CLOSING_DEG, LIMITS, limit_arrays
from handkb.hand.skeleton import BONE_VALUES, JOINT_KEYPOINTS, KEYPOINT_PARENTS, SHAPE_VALUES, Side, reflection

OPEN_HAND = Path(__file__).with_name("assets") / "open_hand.npz"
FLESH = OPEN_HAND.with_name("flesh.npz")
MEAN_SHAPE, _HERE = np.zeros(SHAPE_VALUES), np.eye(4)
_PARENTS, _JOINTS = np.array(KEYPOINT_PARENTS), np.array(JOINT_KEYPOINTS)
_EXPANSION = np.array([[-2], [-2], [-2], [1], [1]], np.float32)
_ALONG_DIGITS = np.array([[k and j and (k - 1) // 4 == (j - 1) // 4 and j <= k for j in range(21)] for k in range(21)])
"""Which bones, each named by the keypoint at its end, add up to each keypoint."""


class PosedSkeleton(NamedTuple):
    """The bones of a right hand, in the wrist's frame. `Rig.skin` gives their mesh."""

    pose: Float[np.ndarray, "*n 15 3"]
    shape: Float[np.ndarray, "*n values"]
    joints_m: Float[np.ndarray, "*n 21 3"]
    bone_rotations: Float[np.ndarray, "*n 16 3 3"]


class HandMesh(NamedTuple):
    """A hand of either side, in the camera's frame, as `HandEstimator.rebuild` gives it.

    Examples:
        >>> (hand,) = estimator.predict("photo.jpg")
        >>> mesh = estimator.rebuild(hand.pose, hand.shape, hand.T_camera_wrist, hand.side, hand.scale)
        >>> bool(abs(mesh.vertices_m - hand.vertices_m).max() < 1e-5)
        True
    """

    joints_m: Float[np.ndarray, "21 3"]
    """The 21 joints."""
    vertices_m: Float[np.ndarray, "vertices 3"]
    """The skin's vertices."""
    faces: Int[np.ndarray, "faces 3"]
    """Its triangles, as numbers of vertices."""


class Rig(ABC):
    name: str
    faces: Int[np.ndarray, "faces 3"]
    skinning: Float[np.ndarray, "vertices 16"]
    """Each bone's share in each vertex."""
    axes: Float[np.ndarray, "2 15 3 3"]
    """Of flexion, abduction and twist in the straight hand, as columns; see `bending`."""
    low_rad: Float[np.ndarray, "15 3"]
    high_rad: Float[np.ndarray, "15 3"]
    narrowing: Float[np.ndarray, "15 3"]
    """The share of an angle's range that each radian of its joint's flexion takes away."""
    label_offsets_m: Float[np.ndarray, "21 3"] = np.zeros((21, 3))
    """From each joint to where a checkpoint's labels put it, in the frame of the bone that ends there."""
    permissive: bool = False
    """Whether it serves a checkpoint that rests on permissive sources alone."""

    @abstractmethod
    def skeleton(self, pose: np.ndarray, shape: np.ndarray) -> PosedSkeleton:
        """Forward kinematics, of one hand or of a batch. The limits are not applied."""

    @abstractmethod
    def skin(self, skeleton: PosedSkeleton) -> Float[np.ndarray, "vertices 3"]: ...

    def clamp(self, pose: Float[np.ndarray, "*n 15 3"]) -> Float[np.ndarray, "*n 15 3"]:
        share = (1 - pose[..., :1].clip(self.low_rad[:, :1], self.high_rad[:, :1]) * self.narrowing).clip(0, 1)
        return pose.clip(self.low_rad * share, self.high_rad * share)

    def within_limits(self, pose: np.ndarray, shape: np.ndarray = MEAN_SHAPE) -> PosedSkeleton:
        """The skeleton at the nearest pose that obeys the joint limits."""
        return self.skeleton(self.clamp(pose), shape)

    def mesh(self, skeleton: PosedSkeleton, T_camera_wrist: np.ndarray, side: Side = "right") -> HandMesh:
        linear, translation_m = (T_camera_wrist[:3, :3] @ reflection(side)).T, T_camera_wrist[:3, 3]
        joints_m, vertices_m = (points @ linear + translation_m for points in (skeleton.joints_m, self.skin(skeleton)))
        return HandMesh(joints_m, vertices_m, self.faces_of(side))

    def faces_of(self, side: Side) -> Int[np.ndarray, "faces 3"]:
        return (self.faces[:, ::-1] if side == "left" else self.faces).copy()

    def jacobian(
        self, skeleton: PosedSkeleton, points_m: np.ndarray | None = None, bones: np.ndarray = KEYPOINT_BONES
    ) -> Float[np.ndarray, "n 3 45"]:
        """How each angle moves the joints, or other points on these bones."""
        points_m = skeleton.joints_m if points_m is None else points_m
        return bending(self.axes, skeleton.joints_m, skeleton.bone_rotations, points_m, bones)

    def body_jacobian(self, skeleton: PosedSkeleton) -> Float[np.ndarray, "21 3 55"]:
        """How each angle and each of the bones' shape values moves the joints."""
        shapes = skeleton.shape + np.eye(BONE_VALUES, len(skeleton.shape))
        shaped_m = self.skeleton(np.tile(skeleton.pose, (len(shapes), 1, 1)), shapes).joints_m
        return np.concatenate([self.jacobian(skeleton), (shaped_m - skeleton.joints_m).transpose(1, 2, 0)], -1)

    def nearest_skin(self, vertices_m: Float[np.ndarray, "vertices 3"]) -> Float[np.ndarray, "2 4 3"]:
        """For each finger, the vertices of the thumb's last bone and of its own that are nearest to each other."""
        pads_m = vertices_m.take(self.pads, 0) - vertices_m[self.pads[0, 0]]
        # With its square and a one beside each point, one product gives all of |a - b|² = -2 a·b + |a|² + |b|².
        rows = np.ones((*self.pads.shape, 5), np.float32)
        rows[..., :3], rows[..., 3] = pads_m, np.einsum("dna,dna->dn", pads_m, pads_m)
        squares = rows[1:].reshape(-1, 5) @ (rows[0].T[[0, 1, 2, 4, 3]] * _EXPANSION)
        finger, thumb = np.divmod(squares.reshape(4, -1).argmin(1), self.pads.shape[1])
        return vertices_m[[self.pads[0, thumb], self.pads[[1, 2, 3, 4], finger]]]

    def skin_gaps_m(self, vertices_m: Float[np.ndarray, "vertices 3"]) -> Float[np.ndarray, "4"]:
        """From the skin of the thumb's last bone to that of each finger's."""
        return np.asarray(np.linalg.norm(np.subtract(*self.nearest_skin(vertices_m)), axis=-1))

    def posed(
        self, pose: np.ndarray, shape: np.ndarray = MEAN_SHAPE, T_camera_wrist: np.ndarray = _HERE, side: Side = "right"
    ) -> HandMesh:
        return self.mesh(self.skeleton(np.asarray(pose, float), np.asarray(shape, float)), T_camera_wrist, side)

    @cached_property
    def straight(self) -> HandMesh:
        return self.posed(np.zeros((15, 3)))

    @cached_property
    def vertex_shares(self) -> Float[np.ndarray, "vertices 21"]:
        """Spreads a value of each joint over the vertices near it."""
        nearness = (np.linalg.norm(self.straight.vertices_m[:, None] - self.straight.joints_m, axis=-1) + 1e-3) ** -4
        return np.asarray(nearness / nearness.sum(1, keepdims=True))

    @cached_property
    def pads(self) -> Int[np.ndarray, "5 n"]:
        """The vertices of each digit's last bone. Some are repeated, so that all digits have as many."""
        owners = self.skinning.argmax(1)
        pads = [np.flatnonzero(owners == bone) for bone in range(3, 16, 3)]
        return np.array([np.resize(pad, max(map(len, pads))) for pad in pads])

    @cached_property
    def spheres(self) -> Spheres[np.ndarray]:
        """They fill the lean hand, which is its firm core: the flesh around that gives."""
        lean = self.posed(np.zeros((15, 3)), np.zeros(BONE_VALUES))
        return fit_spheres(lean.joints_m, lean.vertices_m, self.skinning)


class OpenRig(Rig):
    """The open hand, which needs no sign-up. `tools/build_open_hand.py` and `build_flesh.py` make its assets."""

    name = "open"

    def __init__(self) -> None:
        asset = open_hand_arrays()
        self.fingerprint = hashlib.sha256(asset["template"].tobytes()).hexdigest()[:16]
        self.faces, self.skinning, self.frames = asset["faces"].astype(int), asset["weights"], asset["frames"]
        self.axes = np.stack([self.frames * [1.0, 0, 0], self.frames * [0, 1.0, 1]])
        self._mean = asset["mean"]
        self.low_rad, self.high_rad, self.narrowing = limit_arrays(LIMITS, CLOSING_DEG)
        self._joints_m, self._joint_shapes = asset["keypoints"], asset["keypoint_shapes"].reshape(SHAPE_VALUES, -1)
        self._vertices_m, self._vertex_shapes = asset["template"], asset["vertex_shapes"].reshape(SHAPE_VALUES, -1)

    def skeleton(self, pose: np.ndarray, shape: np.ndarray) -> PosedSkeleton:
        local = self.frames @ euler_rotations(pose) @ self.frames.swapaxes(1, 2)
        rotations = np.empty((*pose.shape[:-2], 16, 3, 3))
        rotations[..., 0, :, :], rotations[..., 1::3, :, :] = np.eye(3), local[..., ::3, :, :]
        for step in (1, 2):
            rotations[..., step + 1 :: 3, :, :] = rotations[..., step:-1:3, :, :] @ local[..., step::3, :, :]
        rest_m = self._rest_m(shape)
        bones_m = rotations[..., KEYPOINT_BONES, :, :] @ (rest_m - rest_m[..., _PARENTS, :])[..., None]
        return PosedSkeleton(pose, shape, _ALONG_DIGITS @ bones_m[..., 0], rotations)

    def skin(self, skeleton: PosedSkeleton) -> Float[np.ndarray, "vertices 3"]:
        _, shape, joints_m, rotations = skeleton
        shifts_m = joints_m[_JOINTS, :, None] - rotations @ self._rest_m(shape)[_JOINTS, :, None]
        blended = np.concatenate([rotations, shifts_m], -1, dtype=np.float32).reshape(16, 12).T @ self.skinning.T
        values = shape.astype(np.float32) + self._mean[: len(shape)]
        x, y, z = (self._vertices_m + (values @ self._vertex_shapes[: len(shape)]).reshape(-1, 3)).T
        return np.asarray((blended[::4] * x + blended[1::4] * y + blended[2::4] * z + blended[3::4]).T, float)

    def _rest_m(self, shape: np.ndarray) -> Float[np.ndarray, "*n 21 3"]:
        moves_m = shape @ self._joint_shapes[: shape.shape[-1]]
        return np.asarray(self._joints_m + moves_m.reshape(*shape.shape[:-1], 21, 3))


def open_hand_arrays() -> dict[str, np.ndarray]:
    """The `template` is lean. The mean hand's skin is `mean` times the `vertex_shapes` from it; its joints are its."""
    with np.load(OPEN_HAND) as bones, np.load(FLESH) as flesh:
        shapes = {name: np.vstack([bones[name], flesh[name]]) for name in ("vertex_shapes", "keypoint_shapes")}
        return dict(bones) | shapes | {"mean": np.pad(flesh["mean"], (BONE_VALUES, 0))}


def euler_rotations(angles: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3 3"]:
    """Rx(a) Ry(b) Rz(c)."""
    turns = _AXES + np.cos(angles)[..., None, None] * _PLANES + np.sin(angles)[..., None, None] * _QUARTERS
    return np.asarray(turns[..., 0, :, :] @ turns[..., 1, :, :] @ turns[..., 2, :, :])


_QUARTERS = cross_matrices(np.eye(3))
_PLANES = -_QUARTERS @ _QUARTERS
_AXES = np.eye(3) - _PLANES
