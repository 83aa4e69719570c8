"""Gray CIFAR-10 (section E): trained on colour images, and tested on gray and on colour ones.

An image and its gray twin must pass through one function, so a twin is never normalised by its own batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from handkb.core.constraints import Violation
from handkb.core.likelihood import Schedule
from handkb.core.members import MemberLinear, Network, Outputs, Stacked
from handkb.core.recipe import Recipe
from handkb.core.stage1 import Stage1
from handkb.core.tables import Table
from handkb.core.task import Tensors
from handkb.experiments.cifar import read_cifar10, read_cifar100, read_svhn
from handkb.experiments.plugin import InvariantClassifier, Splits


def simple_cnn() -> nn.Module:
    layers = [nn.Conv2d(3, 32, 4, 2, 1), nn.Conv2d(32, 48, 3, 2, 1), nn.Conv2d(48, 64, 3, 2, 1)]
    hidden = nn.Linear(64 * 4 * 4, 96)
    for weight in (*(layer.weight for layer in layers), hidden.weight):
        nn.init.kaiming_normal_(weight, nonlinearity="linear")
    convolutions = (part for layer in layers for part in (layer, nn.ReLU(inplace=True)))
    return nn.Sequential(*convolutions, nn.Flatten(), hidden, nn.ReLU())


def deep_cnn() -> nn.Module:
    """Six convolutions with batch normalisation, which a CPU core trains in about an hour."""
    layers: list[nn.Module] = []
    for inputs, outputs, pooled in ((3, 32, 1), (32, 64, 0), (64, 64, 1), (64, 128, 0), (128, 128, 1), (128, 256, 0)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *[nn.MaxPool2d(2)] * pooled]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AvgPool2d(4), nn.Flatten())


def resnet18() -> nn.Module:
    """With the usual stem for small images: a 3 x 3 convolution, and no pooling."""
    from torchvision import models

    network: nn.Module = models.resnet18(norm_layer=partial(nn.GroupNorm, 32))
    network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    network.maxpool = network.fc = nn.Identity()
    return network


BODIES: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "simple-cnn": (simple_cnn, 96),
    "deep-cnn": (deep_cnn, 256),
    "resnet18": (resnet18, 512),
}
"""Each with the number of its features."""


_LUMA = torch.tensor([0.299, 0.587, 0.114])
_SMALL = Recipe(
    batch_size=128,
    learning_rate=3e-3,
    weight_decay=5e-5,
    epochs=0.5,
    later_epochs=0.5,
    max_rounds=10,
    kc_examples=1024,
    stage1=Stage1(epochs=0.2, align_weight=1e-3, laplace_batches=20),
    schedule=Schedule(alpha_max=1.5),
    continuous=True,
)
# Under a stronger rule the network gives up colour, and is little better on colour images than on gray ones.
_DEEP = replace(
    _SMALL,
    learning_rate=5e-3,
    epochs=1.5,
    later_epochs=1.5,
    stage1=replace(_SMALL.stage1, epochs=0.1, precision="mean"),
    schedule=Schedule(alpha_max=0.15),
)
# The paper's weight decay of 5e-4 is read as PyTorch's, which weighs half the squared norm.
_PAPER = replace(
    _SMALL,
    batch_size=256,
    learning_rate=1e-3,
    weight_decay=2.5e-4,
    epochs=5,
    later_epochs=5,
    max_rounds=20,
    kc_examples=4096,
    stage1=replace(_SMALL.stage1, epochs=3),
    schedule=Schedule(rule="published"),
)


@dataclass(frozen=True, kw_only=True)
class GrayCifar10(InvariantClassifier):
    """Trained on colour images and tested on gray ones. The rule: removing colour changes no probability."""

    members: int = 3
    network: Literal["simple-cnn", "deep-cnn", "resnet18"] = "simple-cnn"
    shift_px: int = 0
    """Training images are mirrored at random, and shifted by up to this."""
    recipe: Recipe = _SMALL

    def presets(self) -> dict[str, Self]:
        return {
            "default": self,
            "deep": replace(self, members=1, network="deep-cnn", shift_px=2, recipe=_DEEP),
            "paper": replace(self, members=5, network="resnet18", shift_px=4, recipe=_PAPER),
        }

    def load(self, folder: Path | None) -> Splits:
        train, test = read_cifar10(folder, True), read_cifar10(folder, False)
        colour, gray = partial(_pair, ("x", "twin")), partial(_pair, ("twin", "x"))
        others = {"svhn": read_svhn(folder), "cifar100": read_cifar100(folder)}
        return Splits(
            Table({"image": train.images}, {"y": train.labels}, self._augmented),
            Table({"image": test.images}, {"y": test.labels}, gray),
            {"colour": Table({"image": test.images}, {"y": test.labels}, colour)},
            {name: Table({"image": images}, {}, gray) for name, images in others.items() if images is not None},
        )

    def build_model(self) -> Network:
        build, features = BODIES[self.network]
        return Network(Stacked(self.members, build), MemberLinear(self.members, features, 10))

    def predict(self, model: Network, inputs: Tensors) -> Outputs:
        """Eq. 36 gets embeddings of length one. Else the features grow to chase their own distances, without end."""
        prediction: Outputs = model(inputs["x"])
        return prediction._replace(embedding=normalize(prediction.embedding.detach(), dim=-1))

    def violation(self, model: Network, inputs: Tensors, prediction: Outputs) -> Violation:
        """The twin is normalised as a test image is, by the running statistics of the colour images."""
        training = model.training
        try:
            return super().violation(model.eval(), inputs, prediction)
        finally:
            model.train(training)

    def _augmented(self, rows: Tensors, random: torch.Generator) -> Tensors:
        count, shift = len(rows["image"]), abs(self.shift_px)
        down, across = torch.randint(2 * shift + 1, (2, count, 1), generator=random) + torch.arange(32)
        across = torch.where(torch.rand(count, 1, generator=random) < 0.5, across.flip(1), across)
        padded = pad(rows["image"], (0, 0, shift, shift, shift, shift))
        images = padded[torch.arange(count)[:, None, None], down[:, :, None], across[:, None]]
        return _pair(("x", "twin"), {"image": images}, random)


def _pair(names: tuple[str, str], rows: Tensors, random: torch.Generator) -> Tensors:
    """The colour images under the first name, and g(x) of Eq. 60 under the second."""
    colour: Tensor = (rows["image"] - 120.0) / 64.0
    gray = (colour @ _LUMA)[..., None].repeat(1, 1, 1, 3)
    return {name: image.permute(0, 3, 1, 2) for name, image in zip(names, (colour, gray), strict=True)}
