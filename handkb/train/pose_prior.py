"""Knowledge of which poses hands take: a mixture of Gaussians over the open hand's 45 angles."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

ASSET = Path(__file__).with_name("assets") / "pose_prior.npz"
COMPONENTS, FLOOR_RAD = 16, 0.06
"""No angle is held more tightly than the floor: the pose sets' skeletons are not ours."""
USUAL_SHARE = 0.5
"""This share of real poses breaks the rule not at all."""


class PosePrior(NamedTuple):
    means: Float[Tensor, "components 45"]
    whitening: Float[Tensor, "components 45 45"]
    log_peaks: Float[Tensor, " components"]
    """Each component's weighted density at its mean, less the greatest."""
    usual: Float[Tensor, ""]

    def distance(self, pose: Float[Tensor, "*n 15 3"]) -> Float[Tensor, "*n"]:
        """For one Gaussian it would be Mahalanobis's."""
        squares = ((pose.reshape(-1, 45) - self.means[:, None]) @ self.whitening).square().sum(-1)
        energy = -(self.log_peaks[:, None] - squares / 2).logsumexp(0)
        return (2 * energy).clamp_min(1e-6).sqrt().reshape(pose.shape[:-2])

    def excess(self, pose: Float[Tensor, "*n 15 3"]) -> Float[Tensor, "*n"]:
        """How many deviations further from real poses a pose is than they usually are."""
        here = PosePrior(*(part.to(pose) for part in self))
        return (here.distance(pose) - here.usual).relu()


def fit_pose_prior(poses: Float[Tensor, "n 15 3"]) -> PosePrior:
    """Fit the mixture by expectation-maximisation, and find how far from it the poses usually are."""
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(COMPONENTS, reg_covar=FLOOR_RAD**2, random_state=0).fit(poses.reshape(-1, 45).double())
    whitening = torch.tensor(mixture.precisions_cholesky_)
    peaks = torch.tensor(mixture.weights_).log() + whitening.logdet()
    prior = PosePrior(torch.tensor(mixture.means_), whitening, peaks - peaks.max(), torch.zeros(()))
    return prior._replace(usual=prior.distance(poses.double()).quantile(USUAL_SHARE))


@cache
def shipped_pose_prior() -> PosePrior:
    """`tools/fit_pose_prior.py` makes it."""
    with np.load(ASSET) as arrays:
        return PosePrior(*(torch.tensor(arrays[name]) for name in PosePrior._fields))
