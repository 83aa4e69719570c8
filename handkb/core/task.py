"""What a task gives the method: a model, a likelihood, and knowledge about its outputs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.constraints import Violation
from handkb.core.members import MemberLinear

Tensors = dict[str, Tensor]


class Batch(NamedTuple):
    """Labels are apart from inputs so that Stage 1 cannot see them."""

    inputs: Tensors
    labels: Tensors


Objective = Callable[[Batch], Tensors]
"""Named scalar terms, whose sum is minimised."""


class Data(Protocol):
    def __len__(self) -> int: ...

    def batch(self, indices: Sequence[int], draw: int) -> Batch:
        """The same arguments give the same batch. `draw` seeds any augmentation."""


class Prediction(Protocol):
    @property
    def outputs(self) -> Float[Tensor, "members batch outputs"]:
        """What the knowledge speaks of: y in Eq. 36 and 37."""

    @property
    def embedding(self) -> Float[Tensor, "#members batch features"]:
        """z in Eq. 36."""


M = TypeVar("M", bound=nn.Module)
P = TypeVar("P", bound=Prediction)


class Task(Protocol[M, P]):
    """One model holds the whole ensemble, and every result has the member as its first axis."""

    def build_model(self) -> M: ...

    def last_layer(self, model: M) -> MemberLinear:
        """The layer whose curvature Stage 1 measures."""

    def output_range(self, model: M) -> Float[Tensor, " outputs"] | None:
        """r in Eq. 37: the width of each output's valid range. None for classification."""

    def predict(self, model: M, inputs: Tensors) -> P: ...

    def violation(self, model: M, inputs: Tensors, prediction: P) -> Violation:
        """phi for each member and example: zero where the knowledge holds. Several may be given by name."""

    def nll(self, model: M, prediction: P, labels: Tensors) -> Float[Tensor, "members batch"]:
        """The negative log-likelihood of each example."""
