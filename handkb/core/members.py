"""Layers that hold all members of an ensemble at once, so that one matrix product serves them all."""

import torch
from jaxtyping import Float
from torch import Tensor, nn


class MemberLinear(nn.Module):
    """One independent linear layer for each member. The bias is the last row of `weight`."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        weight = torch.randn(members, inputs + 1, outputs) * (gain / inputs**0.5)
        weight[:, -1] = 0
        self.weight = nn.Parameter(weight)

    def forward(self, x: Float[Tensor, "#members batch inputs"]) -> Float[Tensor, "members batch outputs"]:
        matrix, bias = self.weight.split([self.weight.shape[1] - 1, 1], 1)
        return torch.baddbmm(bias, x.expand(len(matrix), -1, -1), matrix)
