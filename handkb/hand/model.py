"""What every hand model offers, and the kinematics that they share.

A model is a right hand in metres, in the wrist's frame: the wrist at the origin, straight fingers along -y, the
palm facing -z, the thumb on the +x side. So under the identity rotation a camera sees an upright palm.
"""

import hashlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.hand.anatomy import JointLimits, Pose
from handkb.hand.contact import Spheres, fit_spheres

Shape = Float[Tensor, "*n 10"]


class Skeleton(NamedTuple):
    keypoints_m: Float[Tensor, "*n 21 3"]
    rotations: Float[Tensor, "*n 16 3 3"]
    """How far each joint's bone has turned from the straight hand, in the wrist's frame."""


class HandModel(nn.Module, ABC):
    """Has no trained weights, and adds nothing to a state dictionary."""

    name: str
    limits: JointLimits
    faces: Tensor
    weights: Tensor
    template: Tensor
    """Vertices of the straight hand of mean shape, as the model's file has them."""
    file: Path | None = None
    """Where the user keeps a model that cannot be shipped."""

    @abstractmethod
    def skeleton(self, pose: Pose, shape: Shape) -> Skeleton: ...

    @abstractmethod
    def mesh(self, pose: Pose, shape: Shape) -> Float[Tensor, "*n vertices 3"]: ...

    def skinning(self) -> Float[Tensor, "vertices 16"]:
        """Each bone's share in each vertex, in this project's order of joints."""
        return self.weights

    def spheres(self) -> Spheres[np.ndarray]:
        pose, shape = self.template.new_zeros(15, 3), self.template.new_zeros(10)
        parts = (self.skeleton(pose, shape).keypoints_m, self.mesh(pose, shape), self.skinning())
        return fit_spheres(*(part.cpu().double().numpy() for part in parts))

    def fingerprint(self) -> str:
        """The same for one model in any file format."""
        return hashlib.sha256(self.template.cpu().numpy().tobytes()).hexdigest()[:16]

    def keep(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)


def euler_rotations(angles: Float[Tensor, "*n 3"]) -> Float[Tensor, "*n 3 3"]:
    """Rx(a) Ry(b) Rz(c). It is written out because roma's, by way of quaternions, slows a training step."""
    (ca, cb, cc), (sa, sb, sc) = angles.cos().unbind(-1), angles.sin().unbind(-1)
    sasb, casb = sa * sb, ca * sb
    rows = [
        *(cb * cc, -cb * sc, sb),
        *(ca * sc + sasb * cc, ca * cc - sasb * sc, -sa * cb),
        *(sa * sc - casb * cc, sa * cc + casb * sc, ca * cb),
    ]
    return torch.stack(rows, -1).unflatten(-1, (3, 3))


def chain(local: Float[Tensor, "*n 15 3 3"]) -> Float[Tensor, "*n 16 3 3"]:
    """Compose the rotations along all five fingers at once. The wrist's is the identity."""
    base, middle, end = local.unflatten(-3, (5, 3)).unbind(-3)
    middle = base @ middle
    fingers = torch.stack([base, middle, middle @ end], -3).flatten(-4, -3)
    wrist = torch.eye(3, dtype=local.dtype, device=local.device).expand_as(local[..., :1, :, :])
    return torch.cat([wrist, fingers], -3)


def carry(rotations: Float[Tensor, "*n 16 3 3"], vectors: Float[Tensor, "*n 21 3"]) -> Float[Tensor, "*n 21 3"]:
    """Turn one vector for each keypoint with the bone that ends there. The wrist's and the knuckles' stay."""
    wrist, fingers = vectors[..., :1, :], vectors[..., 1:, :].unflatten(-2, (5, 4))
    bones = rotations[..., 1:, :, :].unflatten(-3, (5, 3))
    turned = (bones * fingers[..., 1:, None, :]).sum(-1)
    fingers = torch.cat([fingers[..., :1, :].expand_as(turned[..., :1, :]), turned], -2).flatten(-3, -2)
    return torch.cat([wrist.expand_as(fingers[..., :1, :]), fingers], -2)
