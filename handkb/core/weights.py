"""Running a model with other weights than its own."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import nn
from torch.func import functional_call

from handkb.core.task import Tensors

T = TypeVar("T")


class _Holder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[[], Any]) -> Any:
        return work()


def with_weights(model: nn.Module, weights: Tensors, work: Callable[[], T]) -> T:
    """Do `work` while `weights` stand in for the model's parameters of the same names. Gradients reach them."""
    if not weights:
        return work()
    result: T = functional_call(_Holder(model), {f"model.{name}": value for name, value in weights.items()}, (work,))
    return result
