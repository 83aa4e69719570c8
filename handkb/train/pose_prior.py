"""Knowledge of which poses hands take: a mixture of Gaussians over the open hand's 45 angles."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

ASSET = Path(__file__).with_name("assets") / "pose_prior.npz"
COMPONENTS, STEPS, FLOOR_RAD = 16, 40, 0.06
"""No angle is held more tightly than the floor: the pose sets' skeletons are not ours."""
USUAL_SHARE = 0.5
"""This share of real poses breaks the rule not at all."""


class PosePrior(NamedTuple):
    means: Float[Tensor, "components 45"]
    whitening: Float[Tensor, "components 45 45"]
    log_peaks: Float[Tensor, " components"]
    """Each component's weighted density at its mean, less the greatest."""
    usual: Float[Tensor, ""]

    def log_densities(self, angles: Float[Tensor, "n 45"]) -> Float[Tensor, "components n"]:
        return self.log_peaks[:, None] - ((angles - self.means[:, None]) @ self.whitening).square().sum(-1) / 2

    def distance(self, pose: Float[Tensor, "*n 15 3"]) -> Float[Tensor, "*n"]:
        """For one Gaussian it would be Mahalanobis's."""
        energy = -self.log_densities(pose.reshape(-1, 45)).logsumexp(0)
        return (2 * energy).clamp_min(1e-6).sqrt().reshape(pose.shape[:-2])

    def excess(self, pose: Float[Tensor, "*n 15 3"]) -> Float[Tensor, "*n"]:
        """How many deviations further from real poses a pose is than they usually are."""
        here = PosePrior(*(part.to(pose) for part in self))
        return (here.distance(pose) - here.usual).relu()


def fit_pose_prior(poses: Float[Tensor, "n 15 3"]) -> PosePrior:
    """Expectation-maximisation, from the clusters around evenly spaced poses."""
    angles = poses.reshape(-1, 45).double()
    seeds = angles[torch.linspace(0, len(angles) - 1, COMPONENTS).long()]
    shares = torch.eye(COMPONENTS).double()[torch.cdist(angles, seeds).argmin(1)].T + 1e-9
    for _ in range(STEPS):
        counts = shares.sum(1)
        offsets = angles - (means := shares @ angles / counts[:, None])[:, None]
        covariances = (shares[..., None] * offsets).mT @ offsets / counts[:, None, None] + FLOOR_RAD**2 * torch.eye(45)
        peaks = counts.log() - covariances.logdet() / 2
        prior = PosePrior(
            means, torch.linalg.cholesky(covariances).inverse().mT, peaks - peaks.max(), torch.tensor(math.inf)
        )
        shares = prior.log_densities(angles).softmax(0) + 1e-9
    return prior._replace(usual=prior.distance(angles.view(-1, 15, 3)).quantile(USUAL_SHARE))


@cache
def shipped_pose_prior() -> PosePrior:
    """`tools/fit_pose_prior.py` makes it."""
    with np.load(ASSET) as arrays:
        return PosePrior(*(torch.tensor(arrays[name]) for name in PosePrior._fields))
