"""Turning a rule into a violation, which is zero exactly where the rule holds."""

import torch
from torch import Tensor


def outside_range(value: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """One term of Eq. 15: max(y - y_max, y_min - y, 0)."""
    return torch.maximum(value - high, low - value).relu()
