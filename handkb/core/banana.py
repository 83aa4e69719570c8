"""Our reading of BANANA, the paper's main baseline: a low-rank Gaussian prior, fitted by variational inference.

We have not seen its paper's equations or its code. Each member has q = N(mean, V V^T + sigma^2 I), and minimises
E_q[phi^2 / (2 noise^2)] + KL(q || isotropic prior) without labels. Stage 2 then has q as its only knowledge.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.constraints import total
from handkb.core.members import with_weights
from handkb.core.posteriors.ensemble import Problem
from handkb.core.task import Batch, Tensors
from handkb.support.errors import InputError

Vectors = Float[Tensor, "members weights"]
Factors = Float[Tensor, "members rank weights"]


def _flatten(model: nn.Module) -> Vectors:
    return torch.cat([weight.reshape(len(weight), -1) for weight in model.parameters()], 1)


def _capacitance(gram: Float[Tensor, "members rank rank"], variance: float) -> Float[Tensor, "members rank rank"]:
    """I + V^T V / sigma^2, through which the covariance is inverted and its determinant taken."""
    return torch.eye(gram.shape[1], device=gram.device) + gram / variance


@dataclass(frozen=True)
class LowRankPrior:
    mean: Vectors
    factors: Factors
    variance: float
    examples: int

    @cached_property
    def _directions(self) -> Factors:
        """W, such that the precision is (I - W^T W) / sigma^2."""
        root = torch.linalg.cholesky(_capacitance(self.factors @ self.factors.mT, self.variance))
        return torch.linalg.solve_triangular(root, self.factors, upper=False) / self.variance**0.5

    def energy(self, model: nn.Module) -> Tensor:
        offset = _flatten(model) - self.mean
        with torch.autocast(offset.device.type, enabled=False):
            along = offset[:, None] @ self._directions.mT
        return (offset.square().sum() - along.square().sum()) / (2 * self.variance * self.examples)


class Banana(nn.Module):
    """The factors V while they are fitted. The mean is the model's own weights."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        members, settings = len(problem.last_weight), problem.recipe.banana
        for name, weight in problem.model.named_parameters():
            if weight.shape[:1] != (members,):
                raise InputError(f"method banana needs weights of its own for each member, but {name} is shared")
        self.problem = problem
        self.base_variance = 1 / (2 * problem.examples * problem.recipe.weight_decay)
        self.variance = settings.variance_share * self.base_variance
        self.factors = nn.Parameter(1e-3 * torch.randn(members, settings.rank, _flatten(problem.model).shape[1]))

    def objective(self, batch: Batch) -> Tensors:
        task, model = self.problem.task, self.problem.model
        phi = with_weights(
            model, self.draw(), lambda: total(task.violation(model, batch.inputs, task.predict(model, batch.inputs)))
        )
        knowledge = phi.square().mean() / (2 * self.problem.recipe.banana.noise**2)
        return {"stage1/knowledge": knowledge, "stage1/divergence": self.divergence() / self.problem.scale}

    def divergence(self) -> Tensor:
        """KL(q || isotropic prior), summed over members."""
        mean, share = _flatten(self.problem.model), self.variance / self.base_variance
        with torch.autocast(mean.device.type, enabled=False):
            gram = self.factors @ self.factors.mT
            volume = _capacitance(gram, self.variance).logdet().sum()
        squares = mean.square().sum() + gram.diagonal(dim1=1, dim2=2).sum()
        return (squares / self.base_variance - volume + mean.numel() * (share - 1 - math.log(share))) / 2

    def draw(self) -> Tensors:
        members, rank, _ = self.factors.shape
        offset = (torch.randn(members, 1, rank, device=self.factors.device) @ self.factors)[:, 0]
        offset = offset + self.variance**0.5 * torch.randn_like(offset)
        weights = dict(self.problem.model.named_parameters())
        parts = offset.split([weight[0].numel() for weight in weights.values()], 1)
        return {name: w + part.reshape_as(w) for (name, w), part in zip(weights.items(), parts, strict=True)}

    def tensors(self) -> Tensors:
        return {"mean": _flatten(self.problem.model), "factors": self.factors}

    def prior(self, tensors: Tensors) -> LowRankPrior:
        return LowRankPrior(tensors["mean"], tensors["factors"], self.variance, self.problem.examples)
