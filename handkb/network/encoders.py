"""Encoders: 224² crops in, features out."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from handkb.core.tensor_file import load_tensors, restore
from handkb.network import pretrained
from handkb.network.architecture import EncoderName
from handkb.network.mediapipe import LANDMARK_FEATURES, LandmarkNetwork, onnx_model
from handkb.network.recompute import recomputed
from handkb.network.torch_graph import TorchGraph

Crops = UInt8[Tensor, "batch 224 224 3"]
FrozenEncoder = Callable[[Crops], Float[Tensor, "batch *cells channels"]]

RESNET_FEATURES = 2048
FROZEN_CHANNELS = {"landmark": LANDMARK_FEATURES, "resnet50": 1024 + 4 * 512}


def frozen_encoder(name: EncoderName, device: torch.device, weights: Path | None = None) -> FrozenEncoder:
    """The fastest one for `device`."""
    if (name, device.type) == ("landmark", "cpu"):
        network = LandmarkNetwork()
        return lambda crops: torch.from_numpy(np.stack([network(crop).features for crop in crops.numpy()]))
    return frozen_module(name, weights).to(device)


def frozen_module(name: EncoderName, weights: Path | None = None) -> nn.Module:
    return LandmarkEncoder() if name == "landmark" else FrozenResNet(weights)


class LandmarkEncoder(nn.Module):
    """MediaPipe's landmark network: its pooled last layer, or the map that enters the first of `tuned_stages`."""

    def __init__(self, tuned_stages: int = 0) -> None:
        super().__init__()
        self.tuned_stages = tuned_stages
        self.graph = TorchGraph(onnx_model(pretrained.LANDMARK)).requires_grad_(False)

    def forward(self, crops: Crops) -> Float[Tensor, "batch channels *cells"]:
        return self.graph(crops.permute(0, 3, 1, 2) / 255)[-1 - self.tuned_stages]

    def readout(self) -> Float[Tensor, "1152 126"]:
        """The network's own linear maps from its features to its image and world landmarks."""
        return torch.cat(
            [weight for weight in self.graph.weights.values() if weight.shape == (63, LANDMARK_FEATURES)]
        ).T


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
        path = weights or pretrained.resnet50_file()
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
