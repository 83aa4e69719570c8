"""Trading time for memory: layers whose activations are computed again for the backward pass instead of kept."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Layer = Callable[[Tensor], Tensor]


def recomputed(owner: nn.Module, *layers: Layer) -> Layer:
    """The layers of `owner`, one after another, keeping only their input."""

    def run(x: Tensor) -> Tensor:
        for layer in layers:
            x = layer(x)
        return x

    return lambda x: checkpoint(
        run, x, use_reentrant=False, context_fn=lambda: (nullcontext(), _statistics_held(owner))
    )


@contextmanager
def _statistics_held(owner: nn.Module) -> Iterator[None]:
    """Batch normalisation has seen this batch already, and must not average it in twice."""
    momenta = {norm: norm.momentum for norm in owner.modules() if isinstance(norm, nn.BatchNorm2d)}
    for norm in momenta:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
