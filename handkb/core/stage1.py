"""The label-free objective of Stage 1 (Eq. 38), as residuals whose squares add up to it.

Training and the Laplace fit both read these residuals, so the prior is the curvature of what was minimised.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor

from handkb.core.constraints import total
from handkb.core.task import M, P, Task, Tensors

Structure = Literal["diagonal", "kronecker"]


@dataclass(frozen=True)
class Stage1:
    """Label-free training, and the Laplace fit that turns its result into a prior."""

    epochs: float = 3
    align_weight: float = 0.1
    """Weight of metric alignment (Eq. 36)."""
    variance_weight: float = 10.0
    """Weight of the variance term (Eq. 37)."""
    variance_fraction: float = 0.3
    """Each output's standard deviation is drawn to this share of its valid range."""
    structure: Structure = "kronecker"
    laplace_batches: int = 100
    """The curvature is averaged over at most this many batches."""
    precision: Literal["sum", "mean"] = "sum"
    """The prior's precision is the curvature of Eq. 38 summed over the N examples, or of its mean, as in Eq. 42."""


def alignment_residuals(
    embedding: Float[Tensor, "#members batch features"], outputs: Float[Tensor, "members batch outputs"]
) -> Float[Tensor, "members batch"]:
    """Eq. 36: |z_i - z_j| - |y_i - y_j|. Batches are shuffled, so neighbours are random pairs.

    z is a fixed target: a free z could meet the term by collapsing together with y.
    """

    def distances(points: Tensor) -> Tensor:
        return ((points - points.roll(1, 1)).square().sum(-1) + 1e-12).sqrt()

    return distances(embedding.detach()) - distances(outputs)


def variance_residuals(
    outputs: Float[Tensor, "members batch outputs"], ranges: Float[Tensor, " outputs"], fraction: float
) -> Float[Tensor, "members outputs"]:
    """Eq. 37: sigma_j^2 - (fraction * r_j)^2."""
    return outputs.var(1, correction=0) - (fraction * ranges).square()


def residuals(task: Task[M, P], model: M, inputs: Tensors, settings: Stage1) -> Float[Tensor, "members residuals"]:
    """A member's squared residuals sum to Eq. 38 on this batch, less the weight decay."""
    prediction = task.predict(model, inputs)
    terms = [
        (1.0, total(task.violation(model, inputs, prediction))),
        (settings.align_weight, alignment_residuals(prediction.embedding, prediction.outputs)),
    ]
    if (ranges := task.output_range(model)) is not None:
        spread = variance_residuals(prediction.outputs, ranges, settings.variance_fraction)
        terms.append((settings.variance_weight, spread))
    return torch.cat([term * (weight / term.shape[1]) ** 0.5 for weight, term in terms], 1)
