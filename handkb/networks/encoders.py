"""Encoders: 224² crops in, features out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.utils.checkpoint import checkpoint

from handkb.core.tensor_file import load_tensors, restore
from handkb.networks.tuned_stages import LandmarkEncoder
from handkb.runtime import downloads
from handkb.runtime.architecture import EncoderName
from handkb.runtime.graphs import LANDMARK_FEATURES

Crops = UInt8[Tensor, "batch 224 224 3"]

RESNET_FEATURES = 2048
FROZEN_CHANNELS = {"landmark": LANDMARK_FEATURES, "resnet50": 1024 + 4 * 512}


def frozen_module(name: EncoderName, weights: Path | None = None) -> nn.Module:
    return LandmarkEncoder() if name == "landmark" else FrozenResNet(weights)


class ResNet(nn.Module):
    """ResNet-50 without its classifier. With `recompute` it keeps 3 MB of activations a crop, instead of 85."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, recompute: bool = False) -> None:
        from torchvision.models import resnet50

        super().__init__()
        self.recompute = recompute
        self.net = resnet50()
        self.net.fc = nn.Identity()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]), persistent=False)

    def load_imagenet(self, weights: Path | None = None) -> None:
        """`weights` is a safetensors file with torchvision's names. By default timm's is downloaded."""
        path = weights or downloads.resnet50_file()
        tensors, _ = load_tensors(path)
        restore(self.net, {name: value for name, value in tensors.items() if not name.startswith("fc.")}, path)

    def normalise(self, crops: Crops) -> Tensor:
        return ((crops - self.mean) / self.deviation).permute(0, 3, 1, 2)

    def forward(self, crops: Crops) -> Float[Tensor, "batch 2048"]:
        net = self.net
        if not (self.recompute and torch.is_grad_enabled()):
            return net(self.normalise(crops))
        # Each part ends where the map has just shrunk. The blocks with the largest maps are also taken one by one.
        x = recomputed(net, self.normalise, net.conv1, net.bn1, net.relu, net.maxpool)(crops)
        x = recomputed(net, *(recomputed(block, block) for block in net.layer1), net.layer2[0])(x)
        x = recomputed(net, *net.layer2[1:], net.layer3[0])(x)
        return recomputed(net, *net.layer3[1:], *net.layer4, net.avgpool)(x).flatten(1)


class FrozenResNet(ResNet):
    """A 14² map: layer3, beside the 2x2 cells of layer2 that lie under each of its own."""

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__()
        self.load_imagenet(weights)
        self.net.layer4 = nn.Identity()
        self.eval().requires_grad_(False)
        for module in list(self.net.modules()):
            children = list(module.named_children())
            for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    module.add_module(conv_name, fuse_conv_bn_eval(conv, norm))
                    module.add_module(norm_name, nn.Identity())
        self.net.to(memory_format=torch.channels_last)

    def forward(self, crops: Crops) -> Float[Tensor, "batch 14 14 3072"]:
        net = self.net
        fine = net.layer2(net.layer1(net.maxpool(net.conv1(self.normalise(crops)).relu_())))
        return torch.cat([net.layer3(fine), nn.functional.pixel_unshuffle(fine, 2)], 1).permute(0, 2, 3, 1)


Layer = Callable[[Tensor], Tensor]


def recomputed(owner: nn.Module, *layers: Layer) -> Layer:
    """The layers of `owner` in turn. To save memory, their activations are computed again for the backward pass."""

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
