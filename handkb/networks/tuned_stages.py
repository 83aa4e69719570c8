"""MediaPipe's landmark network in torch: frozen as a whole, or with its last stages made trainable.

What is trained, and what a checkpoint stores, is the change from MediaPipe's weights. So weight decay draws the stages
back to those, and the weights themselves are still downloaded from their publisher.
"""

import onnx
import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn import functional

from handkb.runtime.architecture import TUNED_CONVOLUTIONS, TUNING_GAIN
from handkb.runtime.downloads import LANDMARK, WheelFile
from handkb.runtime.graphs import LANDMARK_FEATURES, translated
from handkb.runtime.translation import Convolution, convolutions

Maps = Float[Tensor, "batch channels cells cells"]


class TunedConvolution(nn.Module):
    """Depthwise filters stay as they are. They hold few of the weights, and their gradient would double a step."""

    weight: Tensor
    bias: Tensor

    def __init__(self, layer: Convolution, frozen: bool = False) -> None:
        super().__init__()
        weight, bias = torch.tensor(layer.weight), torch.tensor(layer.bias)
        self.stride, self.pads, self.groups = layer.stride, layer.pads, len(weight) if weight.shape[1] == 1 else 1
        for name, tensor in (("weight", weight), ("bias", bias)):
            self.register_buffer(name, tensor, persistent=False)
        self.tuned = self.groups == 1 and not frozen
        if self.tuned:
            self.weight_change, self.bias_change = (nn.Parameter(torch.zeros_like(each)) for each in (weight, bias))

    def forward(self, x: Maps) -> Maps:
        weight, bias, (before, _, after, _) = self.weight, self.bias, self.pads
        if self.tuned:
            unit = TUNING_GAIN * weight.square().mean((1, 2, 3), keepdim=True).sqrt()
            weight, bias = weight + unit * self.weight_change, bias + self.bias_change
        if before != after:
            x, before = functional.pad(x, (before, after, before, after)), 0
        return functional.conv2d(x, weight, bias, self.stride, before, groups=self.groups)


class Stages(nn.Module):
    """A run of the network's layers. They form inverted residual blocks, and so does its start: the stem expands."""

    places: Tensor
    """Where each of the network's 1,152 features is among the last map's channels; past them if it is always zero."""

    def __init__(self, start: int | None, end: int | None = None, file: WheelFile = LANDMARK) -> None:
        super().__init__()
        layers, live = convolutions(translated(file))
        self.channels, self.layers = len(live), nn.ModuleList(map(TunedConvolution, layers[start:end]))
        places = torch.full((LANDMARK_FEATURES,), len(live)).index_copy(0, torch.tensor(live), torch.arange(len(live)))
        self.register_buffer("places", places, persistent=False)

    def pooled(self, coarse: Maps) -> Float[Tensor, "batch 1152"]:
        """The last map's means, in the order of the frozen network's features."""
        return functional.pad(coarse.mean((2, 3)), (0, 1)).index_select(1, self.places)

    def forward(self, maps: Maps) -> tuple[Maps, Maps]:
        """The last map of 14 cells a side, if these layers see one, and their own last."""
        fine = x = maps.contiguous(memory_format=torch.channels_last)
        layers = list(self.layers)
        for start in range(0, len(layers), 3):
            fine = x if x.shape[-1] == 14 else fine
            expand, depthwise, *project = layers[start : start + 3]
            y = functional.relu6(depthwise(functional.relu6(expand(x))))
            y = project[0](y) if project else y  # The last block ends before its projection.
            if x.shape[1] == y.shape[1]:
                y = y + (x if depthwise.stride == 1 else functional.max_pool2d(x, 2))
            x = y
        return fine, x


class LandmarkEncoder(nn.Module):
    """From crops to the pooled features, or to the map that enters the first of `tuned_stages`."""

    def __init__(self, tuned_stages: int = 0) -> None:
        super().__init__()
        self.pools = not tuned_stages
        self.stages = Stages(None, None if self.pools else -TUNED_CONVOLUTIONS[tuned_stages - 1]).requires_grad_(False)

    def forward(self, crops: UInt8[Tensor, "batch 224 224 3"]) -> Tensor:
        _, maps = self.stages(crops.permute(0, 3, 1, 2) / 255)
        return self.stages.pooled(maps) if self.pools else maps


def landmark_readout() -> Float[Tensor, "1152 126"]:
    """The network's own linear maps from its features to its image and world landmarks."""
    constants = map(onnx.numpy_helper.to_array, onnx.load_from_string(translated(LANDMARK)).graph.initializer)
    return torch.cat([torch.tensor(weight) for weight in constants if weight.shape == (63, LANDMARK_FEATURES)]).T
