"""Priors over a model's weights.

`energy` is the negative log-density divided by the number of examples N and summed over members. So
`weight_decay` means a precision of 2 * N * weight_decay, and a curvature H means a precision of N * H.
"""

import math
from dataclasses import dataclass, fields
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, softplus

from handkb.core.laplace import Curvature
from handkb.core.task import Tensors


class Prior(Protocol):
    def energy(self, model: nn.Module) -> Tensor: ...


@dataclass(frozen=True)
class IsotropicPrior:
    """N(0, sigma^2 I), which is weight decay."""

    weight_decay: float

    def energy(self, model: nn.Module) -> Tensor:
        # mse_loss makes fewer passes over the weights than a square and a sum do.
        squares = [mse_loss(w, w.new_zeros(()).expand_as(w), reduction="sum") for w in model.parameters()]
        return self.weight_decay * torch.stack(squares).sum()


@dataclass(frozen=True)
class LaplacianPrior:
    """Density exp(-|w| / b), with the variance 2 b^2 of the isotropic prior of the same `weight_decay`."""

    weight_decay: float
    examples: int

    def energy(self, model: nn.Module) -> Tensor:
        b = 1 / math.sqrt(4 * self.examples * self.weight_decay)
        return torch.stack([weight.abs().sum() for weight in model.parameters()]).sum() / (b * self.examples)


@dataclass(frozen=True)
class LogisticPrior:
    """Density sigmoid(w / s) sigmoid(-w / s), whose variance (pi s)^2 / 3 is matched in the same way."""

    weight_decay: float
    examples: int

    def energy(self, model: nn.Module) -> Tensor:
        s = math.sqrt(3 / (2 * self.examples * self.weight_decay)) / math.pi
        terms = [(2 * softplus(weight / s) - weight / s).sum() for weight in model.parameters()]
        return torch.stack(terms).sum() / self.examples


@dataclass(frozen=True)
class KnowledgePrior:
    """Eq. 42: N(theta_prior, H^-1). H is the weight decay's curvature, plus the measured one in the last layer.

    The first part is positive and the second never negative, so H is positive definite.
    """

    mean: Tensors
    last_layer: str
    curvature: Curvature
    weight_decay: float

    def energy(self, model: nn.Module) -> Tensor:
        weights = dict(model.named_parameters())
        isotropic = torch.stack([mse_loss(w, self.mean[name], reduction="sum") for name, w in weights.items()]).sum()
        offset = weights[self.last_layer] - self.mean[self.last_layer]
        with torch.autocast(isotropic.device.type, enabled=False):
            return self.weight_decay * isotropic + self.curvature.quadratic(offset).sum() / 2

    def tensors(self) -> Tensors:
        parts = {field.name: getattr(self.curvature, field.name) for field in fields(Curvature)}
        stored = {name: part for name, part in parts.items() if part is not None}
        return stored | {f"mean.{name}": weight for name, weight in self.mean.items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors, last_layer: str, weight_decay: float) -> "KnowledgePrior":
        mean = {name.removeprefix("mean."): value for name, value in tensors.items() if name.startswith("mean.")}
        parts = {name: value for name, value in tensors.items() if not name.startswith("mean.")}
        return cls(mean, last_layer, Curvature(**parts), weight_decay)
