"""The deep ensemble (Eq. 50): each member is a mode of the posterior. The other posteriors build on it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.optim import Optimizer

from handkb.core.likelihood import Multipliers
from handkb.core.members import with_weights
from handkb.core.priors import Prior
from handkb.core.recipe import Recipe
from handkb.core.task import Batch, Objective, Task, Tensors

T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    """What a posterior is over."""

    task: Task[Any, Any]
    model: nn.Module
    recipe: Recipe
    examples: int

    @property
    def last_weight(self) -> Tensor:
        return self.task.last_layer(self.model).weight

    @property
    def last_name(self) -> str:
        return next(name for name, weight in self.model.named_parameters() if weight is self.last_weight)

    @property
    def scale(self) -> int:
        """The optimiser sees the members' negative log-posteriors, summed and divided by this."""
        return self.examples * len(self.last_weight)


class Ensemble(nn.Module):
    """As a module it holds what a posterior needs beside the model's weights, and is saved with them."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem
        self.draws = 1
        """Draws of each member that a prediction averages."""

    def objective(self, negative_log_posterior: Objective) -> Objective:
        """What is minimised."""
        return negative_log_posterior

    def after_step(self, adam: Optimizer) -> None:
        """Every process has the same random state here."""

    def after_round(self, batches: Callable[[], Iterable[Batch]], prior: Prior, multipliers: Multipliers) -> None:
        """Every process gets the same batches here."""

    def draw(self) -> Tensors:
        """One sample for each member: the weights in which it differs from the model."""
        return {}

    def sample(self, work: Callable[[], T]) -> T:
        """Do `work` while the model holds a new draw."""
        return with_weights(self.problem.model, self.draw(), work)
