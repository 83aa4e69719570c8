"""The PAC-Bayes bound (Eq. 27), and what the knowledge prior takes off its KL term (Eq. 29).

Divergences are in nats for one member: those of the whole ensemble, divided by its size.
"""

import math

import torch

from handkb.core.posteriors.ensemble import Ensemble
from handkb.core.posteriors.variational import Variational
from handkb.core.priors import IsotropicPrior, KnowledgePrior


def bound(risk: float, divergence: float, examples: int, failure: float = 0.05) -> float:
    """Eq. 27. It holds with probability 1 - `failure`, for a prior that saw none of the examples."""
    return risk + math.sqrt((divergence + math.log(2 * math.sqrt(examples) / failure)) / (2 * (examples - 1)))


@torch.no_grad()
def delta(posterior: Ensemble, prior: KnowledgePrior, draws: int = 100) -> float:
    """Eq. 29: the mean over draws of log(knowledge prior / isotropic prior of the same weight decay)."""
    problem, isotropic = posterior.problem, IsotropicPrior(prior.weight_decay)
    draws = draws if posterior.draws > 1 else 1
    gaps = [
        posterior.sample(lambda: isotropic.energy(problem.model) - prior.energy(problem.model)) for _ in range(draws)
    ]
    normalisers = (prior.curvature.eigenvalues / (2 * prior.weight_decay)).log1p().sum() / 2
    return float(problem.examples * torch.stack(gaps).mean() + normalisers) / len(problem.last_weight)


@torch.no_grad()
def isotropic_divergence(posterior: Variational) -> float:
    """KL(Q || isotropic prior). Less `delta`, it is that to the knowledge prior (Eq. 28).

    The other posteriors fix some weights exactly, which makes it infinite.
    """
    problem = posterior.problem
    precision = 2 * problem.examples * problem.recipe.weight_decay
    means, divergence = dict(problem.model.named_parameters()), 0.0
    for name, spread in posterior.spreads().items():
        ratio = precision * spread.double().square()
        divergence += float((ratio + precision * means[name].double().square() - 1 - ratio.log()).sum()) / 2
    return divergence / len(problem.last_weight)
