"""The open hand in torch, and the choice between it and MANO."""

from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from handkb.hand.limits import CLOSING_DEG, LIMITS
from handkb.hand.rig import open_hand_arrays
from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINT_PARENTS, SHAPE_VALUES
from handkb.networks.hand_model import (
    HandModel,
    JointLimits,
    Pose,
    Shape,
    Skeleton,
    carry,
    chain,
    euler_rotations,
)


class OpenHand(HandModel):
    name = "open"
    shape_values = SHAPE_VALUES
    mean: Tensor
    vertex_shapes: Tensor
    keypoints: Tensor
    keypoint_shapes: Tensor
    frames: Tensor
    """For each bending joint, the axes of flexion, abduction and twist, as columns."""
    parents: Tensor
    joints: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.limits = JointLimits(LIMITS, CLOSING_DEG)
        arrays = open_hand_arrays()
        self.keep(faces=torch.from_numpy(arrays.pop("faces").astype(np.int64)))
        self.keep(**{name: torch.from_numpy(array).float() for name, array in arrays.items()})
        self.keep(parents=torch.tensor(KEYPOINT_PARENTS), joints=torch.tensor(JOINT_KEYPOINTS))

    def skeleton(self, pose: Pose, shape: Shape) -> Skeleton:
        """The joints-only path, for training."""
        turns = euler_rotations(pose)
        rotations = chain(torch.einsum("jab,...jbc,jdc->...jad", self.frames, turns, self.frames))
        rest = self._rest(shape)
        bones = carry(rotations, rest - rest[..., self.parents, :])
        fingers = bones[..., 1:, :].unflatten(-2, (5, 4)).cumsum(-2).flatten(-3, -2)
        return Skeleton(torch.cat([bones[..., :1, :], fingers], -2), rotations)

    def mesh(self, pose: Pose, shape: Shape) -> Float[Tensor, "*n vertices 3"]:
        count = shape.shape[-1]
        rest = self.template + torch.tensordot(shape + self.mean[:count], self.vertex_shapes[:count], 1)
        return self._skinned(pose, shape, rest, self.weights)

    def picked(self, pose: Pose, shape: Shape, vertices: Int[Tensor, "batch k"]) -> Float[Tensor, "*n batch k 3"]:
        count = shape.shape[-1]
        moves = torch.einsum("...bs,sbka->...bka", shape + self.mean[:count], self.vertex_shapes[:count, vertices])
        return self._skinned(pose, shape, self.template[vertices] + moves, self.weights[vertices])

    def _skinned(self, pose: Pose, shape: Shape, vertices: Tensor, weights: Tensor) -> Float[Tensor, "*n vertices 3"]:
        keypoints, rotations = self.skeleton(pose, shape)
        rest = self._rest(shape)[..., self.joints, :, None]
        transforms = torch.cat([rotations, keypoints[..., self.joints, :, None] - rotations @ rest], -1)
        blended, (x, y, z) = (transforms.mT.flatten(-2).mT @ weights.mT).split(3, -2), vertices.mT.split(1, -2)
        return (blended[0] * x + blended[1] * y + blended[2] * z + blended[3]).mT

    def _rest(self, shape: Shape) -> Float[Tensor, "*n 21 3"]:
        return self.keypoints + torch.tensordot(shape, self.keypoint_shapes[: shape.shape[-1]], 1)


def load_hand(mano: Path | None = None) -> HandModel:
    """The user's MANO file if there is one, else the open hand."""
    if mano is None:
        return OpenHand()
    from handkb.networks.mano import Mano  # smplx has a non-commercial licence, so only MANO's users import it.

    return Mano(mano)
