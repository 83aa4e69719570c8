"""The adaptive knowledge likelihood: its penalty (Eq. 67), and how Algorithm 1 moves its multipliers (H.2.3)."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Multipliers:
    alpha: float
    beta: float

    def penalty(self, phi: Tensor) -> Tensor:
        """One example's term of Eq. 67."""
        return self.alpha * phi + self.beta / 2 * phi.square()


@dataclass(frozen=True)
class Schedule:
    """The multipliers of Algorithm 1. The defaults are the paper's (H.3). KC is the mean of phi squared."""

    alpha: float = 1e-3
    """First weight of phi."""
    beta: float = 1e-3
    """First weight of phi squared over two."""
    gamma: float = 2.0
    """Beta grows by this factor after a round in which KC did not fall enough."""
    tau: float = 0.7
    """KC has fallen enough when it is below this share of the round before."""
    epsilon: float = 0.01
    """Stop when KC is at most this."""
    alpha_max: float = 100.0
    """Stop when alpha reaches this."""

    def update(self, current: Multipliers, kc: float, previous_kc: float) -> Multipliers:
        beta = current.beta if kc < self.tau * previous_kc else self.gamma * current.beta
        return Multipliers(min(current.alpha + current.beta * kc, self.alpha_max), beta)

    def finished(self, updated: Multipliers, kc: float) -> bool:
        return kc <= self.epsilon or updated.alpha >= self.alpha_max
