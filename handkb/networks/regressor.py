"""The iterative regressor, which corrects its own estimate several times, and the projection before it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import roma
import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.members import MemberLinear
from handkb.hand.skeleton import BONE_VALUES
from handkb.hand.wrist import STRAIGHT, UNKNOWN_RAD
from handkb.networks.hand_model import JointLimits
from handkb.runtime.architecture import FLESH_HIDDEN, FLESH_SIZES, MIN_SIGMA, STATE_SIZES
from handkb.support.errors import InputError

_STATE = sum(STATE_SIZES)
MIN_FOREARM_SIGMA = 0.05


class Estimate(NamedTuple):
    pose: Float[Tensor, "members batch 15 3"]
    shape: Float[Tensor, "members batch values"]
    rotation: Float[Tensor, "members batch 3 3"]
    scale: Float[Tensor, "members batch 1"]
    """Crop coordinates per metre."""
    shift: Float[Tensor, "members batch 2"]
    sigma: Float[Tensor, "members batch 21"]
    """Of each keypoint along each axis, in crop coordinates."""
    depth_sigma: Float[Tensor, "members batch 21"] | None = None
    forearm: Float[Tensor, "members batch 3"] | None = None
    """A unit vector towards the elbow, in the wrist's frame."""
    forearm_sigma: Float[Tensor, "members batch"] | None = None
    """Of that along each axis across it, in radians."""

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
        rest = [0.0] * BONE_VALUES + [1, 0, 0, 1, 0, 0, math.log(scale), 0, wrist_y] + [math.log(0.15)] * sigmas
        self.register_buffer("start", torch.cat([relaxed.flatten(), torch.tensor(rest)]))

    def forward(self, features: Float[Tensor, "#members batch features"]) -> Estimate:
        evidence = self.from_features(features)
        change = self.start.new_zeros(*evidence.shape[:2], len(self.start))
        for _ in range(self.iterations):
            hidden = nn.functional.silu(evidence + self.from_state(change[..., :_STATE]))
            change = change + self.last(nn.functional.silu(self.middle(hidden)))
        pose, shape, columns, camera, log_sigma = (self.start + change).split(
            [*STATE_SIZES, len(self.start) - _STATE], -1
        )
        with torch.autocast(features.device.type, enabled=False):
            rotation = roma.special_gramschmidt(columns.unflatten(-1, (3, 2)), epsilon=1e-6)
        sigmas = (MIN_SIGMA + log_sigma.exp()).split(21, -1)
        return Estimate(pose.unflatten(-1, (15, 3)), shape, rotation, camera[..., :1].exp(), camera[..., 1:], *sigmas)


class FleshHead(nn.Module):
    """What the joints do not show. While it is zero, it gives the mean flesh and knows nothing of the forearm."""

    def __init__(self, members: int, features: int) -> None:
        super().__init__()
        self.first = MemberLinear(members, features, FLESH_HIDDEN)
        self.from_turn = MemberLinear(members, 9, FLESH_HIDDEN)
        self.middle = MemberLinear(members, FLESH_HIDDEN, FLESH_HIDDEN, gain=2**0.5)
        self.last = MemberLinear(members, FLESH_HIDDEN, sum(FLESH_SIZES), gain=0.0)

    def forward(self, features: Float[Tensor, "#members batch features"], estimate: Estimate) -> Estimate:
        hidden = nn.functional.silu(self.first(features) + self.from_turn(estimate.rotation.detach().flatten(-2)))
        shape, bend, log_sigma = self.last(nn.functional.silu(self.middle(hidden))).float().split(list(FLESH_SIZES), -1)
        forearm = nn.functional.normalize(bend + bend.new_tensor(STRAIGHT), dim=-1)
        sigma = MIN_FOREARM_SIGMA + (UNKNOWN_RAD - MIN_FOREARM_SIGMA) * log_sigma[..., 0].exp()
        return estimate._replace(shape=torch.cat([estimate.shape, shape], -1), forearm=forearm, forearm_sigma=sigma)


class Projection(nn.Module):
    """A fixed linear map from a frozen encoder's channels to their principal components. It needs no labels."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        if outputs > inputs:
            raise InputError(f"channels is {outputs}, but the encoder has only {inputs}")
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("matrix", torch.eye(inputs, outputs))

    def fit(
        self,
        samples: Iterable[Float[Tensor, "rows inputs"]],
        readout: Float[Tensor, "inputs n"] | None = None,
        kept: int = 0,
    ) -> None:
        """The last `kept` outputs are the components of what `readout` reads, which a cut would otherwise blur."""
        rows = torch.cat(list(samples)).cpu()
        mean, deviation = rows.mean(0), rows.std(0, correction=0)
        deviation = deviation + 0.3 * deviation.mean() + 1e-6
        self.mean.copy_(mean)
        self.matrix.copy_(_components((rows - mean) / deviation, self.matrix.shape[1]) / deviation[:, None])
        if readout is not None and kept:
            self.matrix[:, -kept:] = readout @ _components((rows - mean) @ readout, kept).float()

    def forward(self, features: Float[Tensor, "*n inputs"]) -> Float[Tensor, "*n outputs"]:
        return (features - self.mean) @ self.matrix


def _components(rows: Float[Tensor, "rows inputs"], count: int) -> Float[Tensor, "inputs count"]:
    """Principal axes, whitened halfway: full whitening would lift noise to the level of signal."""
    variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    variances, axes = variances.flip(0)[:count], axes.flip(1)[:, :count]
    gains = variances.clamp_min(1e-4 * variances[0] + 1e-12) ** -0.25
    gains /= (variances * gains**2).mean().clamp_min(1e-12).sqrt()
    return axes * gains
