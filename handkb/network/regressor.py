"""The iterative regressor: three fully connected layers that correct their own estimate several times."""

import math
from typing import NamedTuple

import roma
import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.members import MemberLinear
from handkb.hand.anatomy import JointLimits
from handkb.hand.skeleton import SHAPE_VALUES

_SIZES = (45, SHAPE_VALUES, 6, 3)
"""Angles, shape, two columns of the rotation, and the camera: what one iteration hands to the next."""
_STATE = sum(_SIZES)
MIN_SIGMA = 0.02
"""In crop coordinates: about two pixels. With a lower floor, the easiest examples take all of the gradient."""


class Estimate(NamedTuple):
    pose: Float[Tensor, "members batch 15 3"]
    shape: Float[Tensor, "members batch 10"]
    rotation: Float[Tensor, "members batch 3 3"]
    scale: Float[Tensor, "members batch 1"]
    """Crop coordinates per metre."""
    shift: Float[Tensor, "members batch 2"]
    sigma: Float[Tensor, "members batch 21"]
    """Of each keypoint along each axis, in crop coordinates."""
    depth_sigma: Float[Tensor, "members batch 21"] | None = None

    def project(self, points_m: Float[Tensor, "members batch n 3"]) -> Float[Tensor, "members batch n 2"]:
        """Weak perspective (Eq. 63), from the wrist's frame into the crop."""
        return points_m @ (self.rotation[..., :2, :] * self.scale[..., None]).mT + self.shift[..., None, :]


class Regressor(nn.Module):
    start: Tensor

    def __init__(
        self,
        members: int,
        features: int,
        hidden: int,
        iterations: int,
        limits: JointLimits,
        scale: float,
        wrist_y: float,
        depth_sigma: bool = False,
    ) -> None:
        """The first guess is a relaxed hand that shows its palm, at `scale`, with its wrist at (0, `wrist_y`)."""
        super().__init__()
        self.iterations, sigmas = iterations, 42 if depth_sigma else 21
        # The first layer is kept as two blocks, so that the features' block is applied only once.
        self.from_features = MemberLinear(members, features, hidden)
        self.from_state = MemberLinear(members, _STATE, hidden, gain=0.5)
        self.middle = MemberLinear(members, hidden, hidden, gain=2**0.5)
        self.last = MemberLinear(members, hidden, _STATE + sigmas, gain=0.02)
        relaxed = torch.zeros(15, 3)
        relaxed[:, 0] = 0.35 * limits.high[:, 0]
        rest = [0.0] * SHAPE_VALUES + [1, 0, 0, 1, 0, 0, math.log(scale), 0, wrist_y] + [math.log(0.15)] * sigmas
        self.register_buffer("start", torch.cat([relaxed.flatten(), torch.tensor(rest)]))

    def forward(self, features: Float[Tensor, "#members batch features"]) -> Estimate:
        evidence = self.from_features(features)
        change = self.start.new_zeros(*evidence.shape[:2], len(self.start))
        for _ in range(self.iterations):
            hidden = nn.functional.silu(evidence + self.from_state(change[..., :_STATE]))
            change = change + self.last(nn.functional.silu(self.middle(hidden)))
        pose, shape, columns, camera, log_sigma = (self.start + change).split([*_SIZES, len(self.start) - _STATE], -1)
        with torch.autocast(features.device.type, enabled=False):
            rotation = roma.special_gramschmidt(columns.unflatten(-1, (3, 2)), epsilon=1e-6)
        sigmas = (MIN_SIGMA + log_sigma.exp()).split(21, -1)
        return Estimate(pose.unflatten(-1, (15, 3)), shape, rotation, camera[..., :1].exp(), camera[..., 1:], *sigmas)
