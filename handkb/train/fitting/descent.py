"""The one training loop of the small heads."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from handkb.support.progress import track


def descend(title: str, head: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, decay: float) -> None:
    """AdamW on one cycle of the learning rate. `loss` draws a batch of its own at each call."""
    optimiser = torch.optim.AdamW(head.train().parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=max(steps, 20), pct_start=0.15)
    for _ in track(range(steps), title):
        loss().backward()
        nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    head.eval()
