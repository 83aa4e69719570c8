"""The open hand in torch, and the choice between it and MANO."""

from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from handkb.hand.rig import CLOSING_DEG, LIMITS, OPEN_HAND
from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINT_PARENTS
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
    vertex_shapes: Tensor
    keypoints: Tensor
    keypoint_shapes: Tensor
    frames: Tensor
    """For each bending joint, the axes of flexion, abduction and twist, as columns."""
    parents: Tensor
    joints: Tensor

    def __init__(self, asset: Path = OPEN_HAND) -> None:
        super().__init__()
        self.limits = JointLimits(LIMITS, CLOSING_DEG)
        with np.load(asset) as arrays:
            self.keep(**{name: torch.from_numpy(arrays[name]).float() for name in arrays.files if name != "faces"})
            self.keep(faces=torch.from_numpy(arrays["faces"].astype(np.int64)))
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
        keypoints, rotations = self.skeleton(pose, shape)
        rest = self._rest(shape)[..., self.joints, :, None]
        transforms = torch.cat([rotations, keypoints[..., self.joints, :, None] - rotations @ rest], -1)
        blended = (self.weights @ transforms.flatten(-2)).unflatten(-1, (3, 4))
        vertices = self.template + torch.tensordot(shape, self.vertex_shapes, 1)
        return (blended[..., :3] * vertices[..., None, :]).sum(-1) + blended[..., 3]

    def _rest(self, shape: Shape) -> Float[Tensor, "*n 21 3"]:
        return self.keypoints + torch.tensordot(shape, self.keypoint_shapes, 1)


def load_hand(mano: Path | None = None) -> HandModel:
    """The user's MANO file if there is one, else the open hand."""
    if mano is None:
        return OpenHand()
    from handkb.networks.mano import Mano  # smplx has a non-commercial licence, so only MANO's users import it.

    return Mano(mano)
