"""The last stages of MediaPipe's landmark network, made trainable.

What is trained, and what a checkpoint stores, is the change from MediaPipe's weights. So weight decay draws the stages
back to those, and the weights themselves are still downloaded from their publisher.
"""

import onnx
import torch
from jaxtyping import Float
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from handkb.network import pretrained
from handkb.network.mediapipe import LANDMARK_FEATURES, onnx_model
from handkb.network.pruning import kept_channels

CONVOLUTIONS = (14, 32)
"""In the last stage, and in the last two. A block has three: it expands, filters each channel, and projects."""
GAIN = 5.0
"""A change of 1 is this many times the typical weight of its filter. It sets the stages' rate against the heads'."""


class _Convolution(nn.Module):
    """Depthwise filters stay as they are. They hold few of the weights, and their gradient would double a step."""

    weight: Tensor
    bias: Tensor
    unit: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, pads: list[int]) -> None:
        super().__init__()
        self.stride, self.pads, self.groups = stride, pads, len(weight) if weight.shape[1] == 1 else 1
        unit = GAIN * weight.square().mean((1, 2, 3), keepdim=True).sqrt()
        for name, tensor in (("weight", weight), ("bias", bias), ("unit", unit)):
            self.register_buffer(name, tensor, persistent=False)
        if self.groups == 1:
            self.weight_change, self.bias_change = (nn.Parameter(torch.zeros_like(each)) for each in (weight, bias))

    def forward(self, x: Tensor) -> Tensor:
        if self.groups == 1:
            return functional.conv2d(x, self.weight + self.unit * self.weight_change, self.bias + self.bias_change)
        before, _, after, _ = self.pads
        if before != after:
            x, before = functional.pad(x, (before, after, before, after)), 0
        return functional.conv2d(x, self.weight, self.bias, self.stride, before, groups=self.groups)


class TunedStages(nn.Module):
    places: Tensor
    """Where each of the network's 1,152 features is among the last map's channels; past them if it is always zero."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        graph = onnx.load_from_string(onnx_model(pretrained.LANDMARK)).graph
        constants = {constant.name: constant for constant in graph.initializer}
        nodes = [node for node in graph.node if node.op_type == "Conv"][-CONVOLUTIONS[stages - 1] :]
        arrays = [[numpy_helper.to_array(constants[name]) for name in node.input[1:]] for node in nodes]
        live = kept_channels(arrays[-1][0].any((1, 2, 3)) | (arrays[-1][1] > 0))
        arrays[-2:] = [[array[live] for array in layer] for layer in arrays[-2:]]
        self.channels, self.layers = len(live), nn.ModuleList()
        places = torch.full((LANDMARK_FEATURES,), len(live)).index_copy(0, torch.tensor(live), torch.arange(len(live)))
        self.register_buffer("places", places, persistent=False)
        for node, (weight, bias) in zip(nodes, arrays, strict=True):
            settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            self.layers.append(
                _Convolution(torch.tensor(weight), torch.tensor(bias), settings["strides"][0], settings["pads"])
            )

    def pooled(self, coarse: Float[Tensor, "batch channels 7 7"]) -> Float[Tensor, "batch 1152"]:
        """The last map's means, in the order of the frozen network's features."""
        return functional.pad(coarse.mean((2, 3)), (0, 1)).index_select(1, self.places)

    def forward(
        self, maps: Float[Tensor, "batch channels cells cells"]
    ) -> tuple[Float[Tensor, "batch 112 14 14"], Float[Tensor, "batch channels 7 7"]]:
        """The last map of 14 cells a side, and the last of 7."""
        x, layers = maps.contiguous(memory_format=torch.channels_last), list(self.layers)
        for start in range(0, len(layers), 3):
            if len(layers) - start == CONVOLUTIONS[0]:
                fine = x
            expand, depthwise, *project = layers[start : start + 3]
            y = functional.relu6(depthwise(functional.relu6(expand(x))))
            y = project[0](y) if project else y  # The last block ends before its projection.
            x = x + y if x.shape[1:] == y.shape[1:] else y
        return fine, x
