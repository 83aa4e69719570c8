"""What the two MNIST tasks share: the network and the recipe of H.1, and the scale of their inputs."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from handkb.core.recipe import LowRank
from handkb.core.stage1 import Stage1
from handkb.tasks import plugin

WIDTHS = (28 * 28, 50, 50, 10)
RECIPE = replace(
    plugin.RECIPE,
    learning_rate=2e-3,  # The annealing halves it on average, to the paper's.
    weight_decay=1e-4,
    epochs=0.5,
    later_epochs=0.5,
    max_rounds=40,
    kc_examples=2048,
    stage1=Stage1(align_weight=2e-4),  # More makes the prior on the last layer so stiff that accuracy falls.
    banana=LowRank(variance_share=0.01),
)


def standardise(pixels: Float[Tensor, "batch 28 28"]) -> Float[Tensor, "batch 784"]:
    """From 0-255 to MNIST's mean of zero and deviation of one."""
    return (pixels.flatten(1) - 33.3).div_(78.6)
