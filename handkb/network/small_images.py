"""Networks for images of 32 x 32, without their last layer.

Neither has batch normalisation. With it, an image and its twin would pass through different functions in training.
"""

from collections.abc import Callable
from functools import partial

from torch import nn


def simple_cnn() -> nn.Module:
    layers = [nn.Conv2d(3, 32, 4, 2, 1), nn.Conv2d(32, 48, 3, 2, 1), nn.Conv2d(48, 64, 3, 2, 1)]
    hidden = nn.Linear(64 * 4 * 4, 96)
    for weight in (*(layer.weight for layer in layers), hidden.weight):
        nn.init.kaiming_normal_(weight, nonlinearity="linear")
    convolutions = (part for layer in layers for part in (layer, nn.ReLU(inplace=True)))
    return nn.Sequential(*convolutions, nn.Flatten(), hidden, nn.ReLU())


def resnet18() -> nn.Module:
    """With the usual stem for small images: a 3 x 3 convolution, and no pooling."""
    from torchvision import models

    network: nn.Module = models.resnet18(norm_layer=partial(nn.GroupNorm, 32))
    network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    network.maxpool = network.fc = nn.Identity()
    return network


BODIES: dict[str, tuple[Callable[[], nn.Module], int]] = {"simple-cnn": (simple_cnn, 96), "resnet18": (resnet18, 512)}
"""Each with the number of its features."""
