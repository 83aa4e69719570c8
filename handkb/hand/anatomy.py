"""The knowledge: how far each joint of a hand can move. Angles are (flexion, abduction, twist), in radians."""

import math
from collections.abc import Mapping

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.constraints import outside_range
from handkb.hand.skeleton import BENDING_JOINTS

Pose = Float[Tensor, "*n 15 3"]
Range = tuple[float, float]
LimitTable = Mapping[str, tuple[Range, Range, Range]]
"""Degrees, by joint."""

TOLERANCE_DEG = 5.0
"""A hand counts as breaking a limit when an angle is further than this outside it."""


class JointLimits(nn.Module):
    """A range for each angle. `closing_deg` names knuckles whose abduction narrows, and the flexion that ends it."""

    low: Tensor
    high: Tensor
    narrowing: Tensor

    def __init__(self, table: LimitTable, closing_deg: Mapping[str, float]) -> None:
        super().__init__()
        ranges = torch.tensor([table[joint] for joint in BENDING_JOINTS], dtype=torch.float32).deg2rad()
        rates = [[0, 1 / math.radians(closing_deg.get(joint, math.inf)), 0] for joint in BENDING_JOINTS]
        self.register_buffer("low", ranges[..., 0].clone(), persistent=False)
        self.register_buffer("high", ranges[..., 1].clone(), persistent=False)
        self.register_buffer("narrowing", torch.tensor(rates), persistent=False)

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
