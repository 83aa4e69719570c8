"""The one training loop of the small heads."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from handkb.core.tensor_file import load_tensors, restore, save_tensors
from handkb.support.progress import track

SAVE_EVERY = 200


def descend(
    title: str,
    head: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    rate: float,
    decay: float,
    kept: Path | None = None,
) -> None:
    """AdamW on one cycle of the learning rate. `loss` draws a batch of its own at each call.

    With `kept`, the weights are saved there now and then, and a killed run goes on from them with fresh moments.
    """
    optimiser = torch.optim.AdamW(head.train().parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=max(steps, 20), pct_start=0.15)
    done = 0
    if kept and kept.exists():
        weights, note = load_tensors(kept)
        restore(head, weights, kept)
        torch.manual_seed(done := note["steps"])
    for step in track(range(1, steps + 1), title):
        if step > done:
            loss().backward()
            nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()  # Without gradients it does nothing.
        optimiser.zero_grad()
        schedule.step()
        if kept and step > done and (step % SAVE_EVERY == 0 or step == steps):
            save_tensors(kept, head.state_dict(), {"steps": step})
    head.eval()
