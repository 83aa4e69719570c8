"""Variational inference (Eq. 51): each member is a Gaussian with its own spread for every weight.

KL(q || prior) is the prior's energy under q less the entropy of q. So Eq. 51 is the ensemble's objective at a
random draw, less that entropy, whatever the prior.
"""

import math

import torch
from torch import nn

from handkb.core.posteriors.ensemble import Ensemble, Problem
from handkb.core.task import Batch, Objective, Tensors


class Variational(Ensemble):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.draws = problem.recipe.sampling.draws
        first = math.log(problem.recipe.sampling.first_spread)
        self.log_spreads = nn.ParameterList(torch.full_like(weight, first) for weight in problem.model.parameters())

    def objective(self, negative_log_posterior: Objective) -> Objective:
        weight = self.problem.recipe.sampling.temperature / self.problem.scale

        def evidence_bound(batch: Batch) -> Tensors:
            entropy = torch.stack([log_spread.sum() for log_spread in self.log_spreads]).sum()
            return self.sample(lambda: negative_log_posterior(batch)) | {"stage2/entropy": -weight * entropy}

        return evidence_bound

    def spreads(self) -> Tensors:
        names = (name for name, _ in self.problem.model.named_parameters())
        return {name: log_spread.exp() for name, log_spread in zip(names, self.log_spreads, strict=True)}

    def draw(self) -> Tensors:
        means = dict(self.problem.model.named_parameters())
        return {name: means[name].addcmul(spread, torch.randn_like(spread)) for name, spread in self.spreads().items()}
