"""The adaptive knowledge likelihood: its penalty (Eq. 67), and how Algorithm 1 moves its multipliers."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from handkb.support.errors import InputError

AIM = 0.5
"""The proportional rule steers KC to this share of epsilon, which leaves room for noise and for unseen inputs."""
LEAST_FACTOR, GREATEST_FACTOR = 0.7, 10.0


@dataclass(frozen=True)
class Multipliers:
    alpha: float
    beta: float

    def penalty(self, phi: Tensor) -> Tensor:
        """One example's term of Eq. 67."""
        return self.alpha * phi + self.beta / 2 * phi.square()


@dataclass(frozen=True)
class Schedule:
    """The multipliers of Algorithm 1. The numbers are the paper's (H.3). KC is the mean of phi squared."""

    alpha: float = 1e-3
    """First weight of phi."""
    beta: float = 1e-3
    """First weight of phi squared over two."""
    gamma: float = 2.0
    """Published rule: beta grows by this factor after a round in which KC did not fall enough."""
    tau: float = 0.7
    """Published rule: KC has fallen enough when it is below this share of the round before."""
    epsilon: float = 0.01
    """The constraint is reached when KC is at most this."""
    alpha_max: float = 100.0
    """Alpha never passes this."""
    rule: Literal["proportional", "published"] = "proportional"
    """proportional: scale both multipliers by how far KC is from epsilon. published: the paper's (H.2.3)."""

    def __post_init__(self) -> None:
        if not (self.alpha >= 0 and self.beta >= 0 and self.alpha_max > 0):
            raise InputError(
                "alpha and beta must not be negative, and alpha_max must be positive, "
                f"not {self.alpha}, {self.beta} and {self.alpha_max}"
            )

    def update(self, current: Multipliers, kc: float, previous_kc: float) -> Multipliers:
        if self.rule == "published":
            if self.finished(current, kc):  # Continuous rounds go on where the paper stops.
                return current
            beta = current.beta if kc < self.tau * previous_kc else self.gamma * current.beta
            return Multipliers(min(current.alpha + current.beta * kc, self.alpha_max), beta)
        # Under a quadratic penalty phi falls about as 1 / weight, so this factor would bring KC to its aim.
        wanted = math.sqrt(kc / (AIM * self.epsilon)) if self.epsilon > 0 else math.inf
        allowed = self.alpha_max / (current.alpha or current.beta or self.alpha_max)
        factor = min(max(wanted, LEAST_FACTOR), GREATEST_FACTOR, allowed)
        return Multipliers(factor * current.alpha, factor * current.beta)

    def finished(self, updated: Multipliers, kc: float) -> bool:
        return kc <= self.epsilon or updated.alpha >= self.alpha_max
