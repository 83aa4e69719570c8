"""Decoy MNIST, after Ross, Hughes and Doshi-Velez: a swatch in a corner gives the label away, in training only."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from handkb.core.constraints import distance
from handkb.core.members import Network, perceptron
from handkb.core.recipe import Recipe
from handkb.core.tables import Table
from handkb.core.task import Tensors
from handkb.experiments import mnist
from handkb.experiments.mnist import read_mnist, read_omniglot
from handkb.experiments.plugin import Classifier, Splits

_GRID = torch.arange(28 * 28).view(28, 28)
CORNERS = torch.stack([_GRID[row : row + 4, column : column + 4].flatten() for row in (0, 24) for column in (0, 24)])
"""The 16 pixels of each corner."""


class Traced(NamedTuple):
    outputs: Tensor
    embedding: Tensor
    first: Tensor
    """The first layer's output."""


@dataclass(frozen=True, kw_only=True)
class DecoyMnist(Classifier):
    """Digits with a swatch whose shade gives the label away in training. The rule: no gradient on the swatch."""

    recipe: Recipe = mnist.RECIPE

    def load(self, folder: Path | None) -> Splits:
        train, test, omniglot = read_mnist(folder, True), read_mnist(folder, False), read_omniglot(folder)
        random = torch.Generator().manual_seed(0)
        return Splits(
            _with_swatches(train.images, train.labels, {"y": train.labels}, random),
            _with_swatches(test.images, None, {"y": test.labels}, random),
            unfamiliar={} if omniglot is None else {"omniglot": _with_swatches(omniglot, None, {}, random)},
        )

    def build_model(self) -> Network:
        model = perceptron(self.members, *mnist.WIDTHS)
        model.register_buffer("corners", CORNERS.flatten(), persistent=False)
        return model

    def predict(self, model: Network, inputs: Tensors) -> Traced:
        layer, *others = model.body.children()
        embedding = first = layer(inputs["x"][None]).requires_grad_()
        for layer in others:
            embedding = layer(embedding)
        return Traced(model.last(embedding), embedding, first)

    def violation(self, model: Network, inputs: Tensors, prediction: Traced) -> Tensor:
        """The norm of the summed log-probabilities' gradient on the swatch.

        The chain rule's last step is taken by hand, for the corners' 64 pixels and not for all 784.
        """
        (gradient,) = torch.autograd.grad(prediction.outputs.log_softmax(-1).sum(), prediction.first, create_graph=True)
        on_corners = gradient @ next(model.body.parameters()).index_select(1, model.get_buffer("corners")).mT
        swatch = on_corners.unflatten(-1, (4, 16)).take_along_dim(inputs["corner"][None, :, None, None], 2)
        return distance(swatch[:, :, 0], 0.0)


def _with_swatches(images: Tensor, shown: Tensor | None, labels: Tensors, random: torch.Generator) -> Table:
    """Each swatch has the shade 255 - 25 * digit: of the digit `shown`, or of a random one."""
    corner = torch.randint(4, (len(images),), generator=random)
    shown = torch.randint(10, (len(images),), generator=random) if shown is None else shown
    pixels = images.flatten(1).scatter(1, CORNERS[corner], (255 - 25 * shown).byte()[:, None].expand(-1, 16))
    return Table({"x": pixels, "corner": corner}, labels, _standardised)


def _standardised(rows: Tensors, random: torch.Generator) -> Tensors:
    return rows | {"x": mnist.standardise(rows["x"])}
