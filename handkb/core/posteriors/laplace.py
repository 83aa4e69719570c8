"""A last-layer Laplace posterior around each member, fitted again after every round.

Its precision is the empirical Fisher of the likelihood, plus the Gauss-Newton curvature of the knowledge term,
plus the prior's precision. A prior that is not Gaussian counts as the Gaussian of the same variance.
"""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from handkb.core.constraints import total
from handkb.core.laplace import Matrices, fit_curvature, only_trainable
from handkb.core.likelihood import Multipliers
from handkb.core.posteriors.ensemble import Ensemble, Problem
from handkb.core.priors import KnowledgePrior, Prior
from handkb.core.task import Batch, Tensors


class Laplace(Ensemble):
    spread: Matrices
    """Along the eigenvectors."""
    input_basis: Tensor
    output_basis: Tensor

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.draws = problem.recipe.sampling.draws
        members, inputs, outputs = problem.last_weight.shape
        self.register_buffer("spread", torch.zeros(members, inputs, outputs))
        self.register_buffer("input_basis", torch.eye(inputs).repeat(members, 1, 1))
        self.register_buffer("output_basis", torch.eye(outputs).repeat(members, 1, 1))

    def after_round(self, batches: Callable[[], Iterable[Batch]], prior: Prior, multipliers: Multipliers) -> None:
        problem = self.problem
        task, model, weight = problem.task, problem.model, problem.last_weight

        def residuals() -> Iterator[Tensor]:
            """Each term is scaled so that twice the outer product of its gradient is its share of the precision."""
            for inputs, labels in batches():
                prediction = task.predict(model, inputs)
                terms = [task.nll(model, prediction, labels)]
                if multipliers.beta:
                    terms.append(multipliers.beta**0.5 * total(task.violation(model, inputs, prediction)))
                terms = [term / (2 * term.shape[1]) ** 0.5 for term in terms]
                if isinstance(prior, KnowledgePrior):
                    terms.append(((prior.curvature.eigenvalues / 2).sqrt() * prior.curvature.rotate(weight)).flatten(1))
                yield torch.cat(terms, 1)

        with only_trainable(model, weight):
            curvature = fit_curvature(weight, residuals, "kronecker")
        assert curvature.input_basis is not None and curvature.output_basis is not None
        precision = problem.examples * (curvature.eigenvalues + 2 * problem.recipe.weight_decay)
        self.spread.copy_((problem.recipe.sampling.temperature / precision).sqrt())
        self.input_basis.copy_(curvature.input_basis)
        self.output_basis.copy_(curvature.output_basis)

    def draw(self) -> Tensors:
        offset = self.input_basis @ (self.spread * torch.randn_like(self.spread)) @ self.output_basis.mT
        return {self.problem.last_name: self.problem.last_weight + offset}
