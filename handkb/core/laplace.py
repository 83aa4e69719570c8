"""Last-layer curvature of a sum of squares, for the Laplace prior of section C.2.2.

The Hessian of |r|^2 is replaced by its Gauss-Newton part 2 J^T J, which is never negative. For a random sign
vector v, the gradient g = J^T v has E[g g^T] = J^T J. So backward passes are enough, even where residuals couple
the examples of a batch or the layer is applied several times.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.stage1 import Structure

Matrices = Float[Tensor, "members inputs outputs"]


@dataclass(frozen=True)
class Curvature:
    """For each member, (U ⊗ V) diag(eigenvalues) (U ⊗ V)^T. The diagonal structure has no U and V."""

    eigenvalues: Matrices
    input_basis: Float[Tensor, "members inputs inputs"] | None = None
    output_basis: Float[Tensor, "members outputs outputs"] | None = None

    def rotate(self, weights: Matrices) -> Matrices:
        if self.input_basis is None or self.output_basis is None:
            return weights
        return self.input_basis.mT @ weights @ self.output_basis

    def quadratic(self, weights: Matrices) -> Float[Tensor, " members"]:
        """w^T H w."""
        return (self.eigenvalues * self.rotate(weights).square()).sum((1, 2))

    def diagonal(self) -> Matrices:
        if self.input_basis is None or self.output_basis is None:
            return self.eigenvalues
        return self.input_basis.square() @ self.eigenvalues @ self.output_basis.square().mT


@contextmanager
def only_trainable(model: nn.Module, weight: Tensor) -> Iterator[None]:
    """Keep the layers below `weight` out of the graph."""
    others = [other for other in model.parameters() if other.requires_grad and other is not weight]
    try:
        for other in others:
            other.requires_grad_(False)
        yield
    finally:
        for other in others:
            other.requires_grad_(True)


def fit_curvature(
    weight: Matrices,
    batches: Callable[[], Iterable[Float[Tensor, "members residuals"]]],
    structure: Structure,
    probes: int | None = 4,
) -> Curvature:
    """The mean over batches of the curvature of each member's squared residuals. `probes=None` is exact.

    Kronecker factors supply the eigenvectors only. The eigenvalues are then measured along them, so the result
    is exact wherever the true curvature is one Kronecker product.
    """

    def mean(statistic: Callable[[Matrices], tuple[Tensor, ...]]) -> list[Tensor]:
        totals: list[Tensor] = []
        count = 0
        for residuals in batches():
            count += 1
            for gradient in _gradients(residuals, weight, probes):
                values = statistic(gradient)
                totals = [a + b for a, b in zip(totals, values, strict=True)] if totals else list(values)
        return [total / count for total in totals]

    bases: list[Tensor] = []
    if structure == "kronecker":
        factors = mean(lambda g: (g @ g.mT, g.mT @ g))
        bases = [torch.linalg.eigh(factor.double()).eigenvectors.to(weight.dtype) for factor in factors]
    frame = Curvature(torch.zeros_like(weight), *bases)
    (eigenvalues,) = mean(lambda g: (2 * frame.rotate(g).square(),))
    return Curvature(eigenvalues, *bases)


def _gradients(residuals: Tensor, weight: Tensor, probes: int | None) -> Iterator[Matrices]:
    """Gradients whose outer products add up to J^T J: exactly, or on average."""
    count = residuals.shape[1]
    vectors = torch.eye(count) if probes is None else (torch.randint(2, (probes, count)) * 2 - 1) / probes**0.5
    for vector in vectors.to(residuals):
        yield torch.autograd.grad(residuals, weight, vector.expand_as(residuals), retain_graph=True)[0]
