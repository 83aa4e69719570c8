"""What every hand model offers in torch, and the knowledge of how far each joint can move.

Its frame is a `Rig`'s. Angles are (flexion, abduction, twist), in radians.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import roma
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from handkb.core.constraints import outside_range
from handkb.hand.limits import LimitTable, limit_arrays
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import BONE_VALUES

Pose = Float[Tensor, "*n 15 3"]

TOLERANCE_DEG = 5.0
"""A hand counts as breaking a limit when an angle is further than this outside it."""


class JointLimits(nn.Module):
    """A range for each angle. `closing_deg` names knuckles whose abduction narrows, and the flexion that ends it."""

    low: Tensor
    high: Tensor
    narrowing: Tensor

    def __init__(self, table: LimitTable, closing_deg: Mapping[str, float]) -> None:
        super().__init__()
        for name, values in zip(("low", "high", "narrowing"), limit_arrays(table, closing_deg), strict=True):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def bounds(self, pose: Pose) -> tuple[Pose, Pose]:
        """The limits at this pose. Flexion is held fixed, so that a violation is mended by closing the fingers."""
        flexion = pose[..., :1].detach().clamp(self.low[:, :1], self.high[:, :1])
        share = (1 - flexion * self.narrowing).clamp(0, 1)
        return self.low * share, self.high * share

    def excess(self, pose: Pose) -> Pose:
        return outside_range(pose, *self.bounds(pose))

    def violation(self, pose: Pose) -> Float[Tensor, "*n"]:
        """phi (Eq. 15): the sum of the excesses."""
        return self.excess(pose).sum((-2, -1))

    def broken(self, pose: Pose) -> Tensor:
        return self.excess(pose).amax((-2, -1)) > math.radians(TOLERANCE_DEG)

    def clamp(self, pose: Pose) -> Pose:
        return pose.clamp(*self.bounds(pose))


Shape = Float[Tensor, "*n values"]


class Skeleton(NamedTuple):
    keypoints_m: Float[Tensor, "*n 21 3"]
    rotations: Float[Tensor, "*n 16 3 3"]
    """How far each joint's bone has turned from the straight hand, in the wrist's frame."""


class HandModel(nn.Module, ABC):
    """Has no trained weights, and adds nothing to a state dictionary."""

    name: str
    shape_values = BONE_VALUES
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

    def picked(self, pose: Pose, shape: Shape, vertices: Int[Tensor, "batch k"]) -> Float[Tensor, "*n batch k 3"]:
        """Some vertices of the mesh, which are other ones for each example of a batch."""
        return self.mesh(pose, shape)[..., torch.arange(len(vertices), device=vertices.device)[:, None], vertices, :]

    def skinning(self) -> Float[Tensor, "vertices 16"]:
        """Each bone's share in each vertex, in this project's order of joints."""
        return self.weights

    def fingerprint(self) -> str:
        """The same for one model in any file format."""
        return hashlib.sha256(self.template.cpu().numpy().tobytes()).hexdigest()[:16]

    def keep(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)


class TorchRig(Rig):
    """Any hand model as a `Rig`. The model must be on the CPU."""

    def __init__(self, model: HandModel) -> None:
        self._model, self.name, self.faces, self.skinning = (
            model,
            model.name,
            model.faces.numpy(),
            model.skinning().numpy(),
        )
        self.low_rad, self.high_rad, self.narrowing = (part.double().numpy() for part in model.limits.buffers())
        # An angle of one radian alone gives its axis. Two together show which of them the other one turns.
        alone = torch.eye(45).view(15, 3, 15, 3)
        poses = torch.cat([alone, alone[:, :2].sum(1, keepdim=True)], 1)
        own = model.skeleton(poses, torch.zeros(15, 4, 10)).rotations[torch.arange(15), :, torch.arange(1, 16)]
        flexion_first = (own[:, 0] @ own[:, 1] - own[:, 3]).abs().amax((1, 2)) < 1e-3
        with_parent = torch.stack([flexion_first, ~flexion_first, ~flexion_first], 1)[:, None]
        axes = roma.rotmat_to_rotvec(own[:, :3]).mT
        self.axes = torch.stack([axes * with_parent, axes * ~with_parent]).double().numpy()

    def skeleton(self, pose: np.ndarray, shape: np.ndarray) -> PosedSkeleton:
        shape = shape[..., : self._model.shape_values]
        parts = self._model.skeleton(*map(self._model.template.new_tensor, (pose, shape)))
        return PosedSkeleton(pose, shape, *(part.double().numpy() for part in parts))

    def skin(self, skeleton: PosedSkeleton) -> Float[np.ndarray, "vertices 3"]:
        return np.asarray(self._model.mesh(*map(self._model.template.new_tensor, skeleton[:2])).double().numpy())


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
