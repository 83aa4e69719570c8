"""Decoy MNIST, after Ross, Hughes and Doshi-Velez: a swatch in a corner gives the label away, in training only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor

from handkb.core.constraints import distance
from handkb.core.members import Network, perceptron
from handkb.core.recipe import Recipe, require_positive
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

    pixels: Literal["standardised", "unit"] = "standardised"
    """unit: from 0 to 1."""
    hidden_layers: int = 2
    gradient_of: Literal["log-probabilities", "top-probability"] = "log-probabilities"
    recipe: Recipe = mnist.RECIPE

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "hidden_layers")

    def presets(self) -> dict[str, Self]:
        """`paper` is the set-up whose baseline and whose scale of KC come nearest to the paper's.

        Its φ vanishes on any digit that the network is sure of, so it needs a far smaller ε to bind in training.
        """
        recipe = replace(self.recipe, schedule=replace(self.recipe.schedule, epsilon=1e-4))
        paper = replace(self, pixels="unit", hidden_layers=1, gradient_of="top-probability", recipe=recipe)
        return {"default": self, "paper": paper}

    def load(self, folder: Path | None) -> Splits:
        train, test, omniglot = read_mnist(folder, True), read_mnist(folder, False), read_omniglot(folder)
        random, scaled = torch.Generator().manual_seed(0), _standardised if self.pixels == "standardised" else _unit
        swatched = partial(_with_swatches, random=random, scaled=scaled)
        return Splits(
            swatched(train.images, train.labels, {"y": train.labels}),
            swatched(test.images, None, {"y": test.labels}),
            unfamiliar={} if omniglot is None else {"omniglot": swatched(omniglot, None, {})},
        )

    def build_model(self) -> Network:
        inputs, hidden, *_, outputs = mnist.WIDTHS
        model = perceptron(self.members, inputs, *[hidden] * self.hidden_layers, outputs)
        model.register_buffer("corners", CORNERS.flatten(), persistent=False)
        return model

    def predict(self, model: Network, inputs: Tensors) -> Traced:
        layer, *others = model.body.children()
        embedding = first = layer(inputs["x"][None]).requires_grad_()
        for layer in others:
            embedding = layer(embedding)
        return Traced(model.last(embedding), embedding, first)

    def violation(self, model: Network, inputs: Tensors, prediction: Traced) -> Tensor:
        """The norm of the gradient on the swatch: of the summed log-probabilities, or of the greatest probability.

        The chain rule's last step is taken by hand, for the corners' 64 pixels and not for all 784.
        """
        logs = prediction.outputs.log_softmax(-1)
        explained = logs if self.gradient_of == "log-probabilities" else logs.amax(-1).exp()
        (gradient,) = torch.autograd.grad(explained.sum(), prediction.first, create_graph=True)
        on_corners = gradient @ next(model.body.parameters()).index_select(1, model.get_buffer("corners")).mT
        swatch = on_corners.unflatten(-1, (4, 16)).take_along_dim(inputs["corner"][None, :, None, None], 2)
        return distance(swatch[:, :, 0], 0.0)


def _with_swatches(
    images: Tensor, shown: Tensor | None, labels: Tensors, random: torch.Generator, scaled: Callable[..., Tensors]
) -> Table:
    """Each swatch has the shade 255 - 25 * digit: of the digit `shown`, or of a random one."""
    corner = torch.randint(4, (len(images),), generator=random)
    shown = torch.randint(10, (len(images),), generator=random) if shown is None else shown
    pixels = images.flatten(1).scatter(1, CORNERS[corner], (255 - 25 * shown).byte()[:, None].expand(-1, 16))
    return Table({"x": pixels, "corner": corner}, labels, scaled)


def _standardised(rows: Tensors, random: torch.Generator) -> Tensors:
    return rows | {"x": mnist.standardise(rows["x"])}


def _unit(rows: Tensors, random: torch.Generator) -> Tensors:
    return rows | {"x": rows["x"] / 255}
