"""The open hand: a skinned right hand that needs no sign-up. `tools/build_open_hand.py` makes its asset."""

from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from handkb.hand.anatomy import JointLimits, LimitTable, Pose
from handkb.hand.model import HandModel, Shape, Skeleton, carry, chain, euler_rotations
from handkb.hand.skeleton import FINGERS, JOINT_KEYPOINTS, KEYPOINT_PARENTS

ASSET = Path(__file__).with_name("assets") / "open_hand.npz"

_PLAY = (-3, 3)
LIMITS: LimitTable = {
    "thumb_cmc": ((-30, 50), (-50, 5), (-25, 15)),
    "thumb_mcp": ((-15, 65), (-12, 12), (-5, 5)),
    "thumb_ip": ((-25, 85), _PLAY, _PLAY),
    "index_mcp": ((-25, 95), (-15, 28), (-8, 8)),
    "middle_mcp": ((-25, 95), (-18, 18), (-8, 8)),
    "ring_mcp": ((-25, 95), (-25, 12), (-8, 8)),
    "little_mcp": ((-30, 100), (-42, 12), (-12, 12)),
    **{f"{finger}_pip": ((-5, 110), _PLAY, _PLAY) for finger in FINGERS[1:]},
    **{f"{finger}_dip": ((-8, 85), _PLAY, _PLAY) for finger in FINGERS[1:]},
}
CLOSING_DEG = {f"{finger}_mcp": 120.0 for finger in FINGERS[1:]}
"""A knuckle at 90° keeps a quarter of its abduction."""


class OpenHand(HandModel):
    name = "open"
    vertex_shapes: Tensor
    keypoints: Tensor
    keypoint_shapes: Tensor
    frames: Tensor
    """For each bending joint, the axes of flexion, abduction and twist, as columns."""
    parents: Tensor
    joints: Tensor

    def __init__(self, asset: Path = ASSET) -> None:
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
