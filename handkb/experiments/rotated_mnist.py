"""Rotated MNIST: only upright digits have labels, and the test digits are turned."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample

from handkb.core.likelihood import Schedule
from handkb.core.members import Network, perceptron
from handkb.core.recipe import Recipe
from handkb.core.tables import Table
from handkb.core.task import Tensors
from handkb.experiments import mnist
from handkb.experiments.mnist import read_mnist, read_omniglot
from handkb.experiments.plugin import InvariantClassifier, Splits
from handkb.support.errors import InputError

_CENTRES = torch.linspace(-27 / 28, 27 / 28, 28)
_POINTS = torch.stack(torch.meshgrid(_CENTRES, _CENTRES, indexing="xy"), -1).view(-1, 2)


@dataclass(frozen=True, kw_only=True)
class RotatedMnist(InvariantClassifier):
    """Trained on upright digits and tested on turned ones. The rule: turning an image changes no probability."""

    angle_deg: float = 90.0
    """Turns are uniform within this many degrees either way."""
    recipe: Recipe = replace(mnist.RECIPE, schedule=Schedule(epsilon=0.001, alpha_max=1.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.angle_deg <= 180:
            raise InputError(f"angle_deg must be between 0 and 180, not {self.angle_deg}")

    def load(self, folder: Path | None) -> Splits:
        train, test, omniglot = read_mnist(folder, True), read_mnist(folder, False), read_omniglot(folder)
        upright, turned = partial(self._pair, ("x", "twin")), partial(self._pair, ("twin", "x"))
        return Splits(
            Table({"image": train.images}, {"y": train.labels}, upright),
            Table({"image": test.images}, {"y": test.labels}, turned),
            {"upright": Table({"image": test.images}, {"y": test.labels}, upright)},
            {} if omniglot is None else {"omniglot": Table({"image": omniglot}, {}, turned)},
        )

    def build_model(self) -> Network:
        return perceptron(self.members, *mnist.WIDTHS)

    def _pair(self, names: tuple[str, str], rows: Tensors, random: torch.Generator) -> Tensors:
        """The upright images under the first name, and turned ones under the second."""
        images = rows["image"].float()
        angles = (2 * torch.rand(len(images), generator=random) - 1) * math.radians(self.angle_deg)
        return {names[0]: mnist.standardise(images), names[1]: mnist.standardise(turn(images, angles))}


def turn(images: Float[Tensor, "batch 28 28"], angles: Float[Tensor, " batch"]) -> Float[Tensor, "batch 28 28"]:
    """Anticlockwise about the centre, in radians."""
    cos, sin = angles.cos(), angles.sin()
    grid = _POINTS @ torch.stack([cos, sin, -sin, cos], -1).view(-1, 2, 2)
    return grid_sample(images[:, None], grid.view(-1, 28, 28, 2), align_corners=False)[:, 0]
