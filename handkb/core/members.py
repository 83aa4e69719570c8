"""Layers that hold all members of an ensemble at once. The member is the first axis of every weight."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state


class MemberLinear(nn.Module):
    """One independent linear layer for each member, all in one matrix product. The bias is the last row of `weight`.

    Args:
        members: The size of the ensemble.
        inputs: The number of inputs.
        outputs: The number of outputs.
        gain: A factor on the random starting weights.
    """

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        weight = torch.randn(members, inputs + 1, outputs) * (gain / inputs**0.5)
        weight[:, -1] = 0
        self.weight = nn.Parameter(weight)

    def forward(self, x: Float[Tensor, "#members batch inputs"]) -> Float[Tensor, "members batch outputs"]:
        matrix, bias = self.weight.split([self.weight.shape[1] - 1, 1], 1)
        return torch.baddbmm(bias, x.expand(matrix.shape[0], -1, -1), matrix)


class Stacked(nn.Module):
    """Independent copies of an ordinary module. They run in turn, which suits convolutions best.

    Args:
        members: The size of the ensemble.
        build: Makes one copy.
    """

    def __init__(self, members: int, build: Callable[[], nn.Module]) -> None:
        super().__init__()
        copies = [build() for _ in range(members)]
        weights, buffers = stack_module_state(copies)
        self.members, self.module = members, copies[0]
        for name, stacked in (
            {name: nn.Parameter(w, w.requires_grad) for name, w in weights.items()} | buffers
        ).items():
            owner, _, leaf = name.rpartition(".")
            setattr(self.module.get_submodule(owner), leaf, stacked)

    def forward(self, x: Float[Tensor, "#members batch ..."]) -> Float[Tensor, "members batch ..."]:
        slices = {name: weight.unbind() for name, weight in self.module.named_parameters()}
        slices |= {name: tuple(buffer[i] for i in range(self.members)) for name, buffer in self.module.named_buffers()}
        outputs = [
            functional_call(self.module, {name: parts[member] for name, parts in slices.items()}, (x[member % len(x)],))
            for member in range(self.members)
        ]
        return torch.stack(outputs)


class Outputs(NamedTuple):
    outputs: Float[Tensor, "members batch outputs"]
    embedding: Float[Tensor, "members batch features"]


class Network(nn.Module):
    """An ensemble's model. Called on a batch, it gives each member's `outputs` and `embedding`.

    Args:
        body: Gives each member's features.
        last: The last layer, on top of them.
    """

    def __init__(self, body: nn.Module, last: MemberLinear) -> None:
        super().__init__()
        self.body, self.last = body, last

    def forward(self, x: Float[Tensor, "batch ..."]) -> Outputs:
        embedding = self.body(x[None])
        return Outputs(self.last(embedding), embedding)


def perceptron(members: int, *widths: int) -> Network:
    """Make an ensemble of fully connected layers, with ReLU between them.

    Args:
        members: The size of the ensemble.
        *widths: The number of units in each layer, from the inputs to the outputs.

    Returns:
        The model.
    """
    *hidden, last = (MemberLinear(members, *pair) for pair in zip(widths, widths[1:], strict=False))
    return Network(nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU()))), last)


T = TypeVar("T")


class _Holder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[[], Any]) -> Any:
        return work()


def with_weights(model: nn.Module, weights: dict[str, Tensor], work: Callable[[], T]) -> T:
    """Do `work` while `weights` stand in for the model's parameters of the same names. Gradients reach them."""
    if not weights:
        return work()
    result: T = functional_call(_Holder(model), {f"model.{name}": value for name, value in weights.items()}, (work,))
    return result
