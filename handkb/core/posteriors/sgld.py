"""Stochastic gradient Langevin dynamics, preconditioned by Adam. Each member is a chain, and its state a sample.

Adam moves a weight down the negative log-posterior with the step size h = rate / (scale * sqrt(v)). Noise of
variance 2 h T turns that descent into sampling at temperature T. A new round goes on with the same chains.
"""

import torch
from torch.optim import Optimizer

from handkb.core.posteriors.ensemble import Ensemble


class Sgld(Ensemble):
    @torch.no_grad()
    def after_step(self, adam: Optimizer) -> None:
        problem, (group,) = self.problem, adam.param_groups
        scale = problem.scale
        # A weight that has had no gradient yet has an unbounded h. No step may be as wide as the prior.
        widest = 0.1 / (2 * problem.examples * problem.recipe.weight_decay)
        for weight in problem.model.parameters():
            if (state := adam.state.get(weight)) and state["step"]:  # Loss scaling may skip the first steps.
                spread = (state["exp_avg_sq"] / (1 - group["betas"][1] ** state["step"])).sqrt() + group["eps"]
                step_size = (group["lr"] / scale / spread).clamp(max=widest)
                weight.addcmul_((2 * problem.recipe.sampling.temperature * step_size).sqrt(), torch.randn_like(weight))
