"""MediaPipe's palm detector in torch, tuned to give each hand's crop. A checkpoint stores the changes to it."""

from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from handkb.networks.tuned_stages import Maps, TunedConvolution
from handkb.runtime.architecture import ANSWERS
from handkb.runtime.downloads import PALM
from handkb.runtime.graphs import translated
from handkb.runtime.translation import layers_of

STAGE_BLOCKS = (4, 5, 5, 5, 5)
"""After the stem. Each stage but the first halves the map."""
FROZEN = 9
"""The convolutions of the stem and the first stage. Their maps are the largest, and would double the cost of a step."""


class _PReluFunction(torch.autograd.Function):
    """With fixed slopes. Its gradient takes a quarter of the time of torch's own, which also finds the slopes'."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, x: Maps, slope: Tensor) -> Maps:
        context.save_for_backward(x, slope)
        return functional.prelu(x, slope.flatten())

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, gradient: Maps) -> tuple[Maps, None]:
        x, slope = context.saved_tensors  # type: ignore[attr-defined]
        return torch.ops.aten.threshold_backward(gradient, x, 0).lerp_(gradient, slope.to(gradient.dtype)), None


class _PRelu(nn.Module):
    slope: Float[Tensor, "channels 1 1"]

    def __init__(self, slope: Tensor) -> None:
        super().__init__()
        self.register_buffer("slope", slope, persistent=False)

    def forward(self, x: Maps) -> Maps:
        if self.training:
            return _PReluFunction.apply(x, self.slope)
        slope, groups = self.slope[..., None], len(self.slope)  # ONNX Runtime's own PRelu leaves its fast layout.
        return functional.conv2d(x.relu(), 1 - slope, groups=groups) + functional.conv2d(x, slope, groups=groups)


class PalmNetwork(nn.Module):
    """A pyramid of maps, with a row of `ANSWERS` for each cell of 8 pixels, and then for each cell of 16."""

    def __init__(self) -> None:
        super().__init__()
        layers, slopes = layers_of(translated(PALM))
        self.layers = nn.ModuleList(
            TunedConvolution(layer, frozen=n < FROZEN or len(layer.weight) in (36, 108))
            for n, layer in enumerate(layers)
        )
        self.activations = nn.ModuleList(_PRelu(torch.tensor(slope)) for slope in slopes)
        self.heads = nn.ModuleList(nn.Conv2d(channels, len(ANSWERS) - 1, 1) for channels in (256, 128))
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pictures: Float[Tensor, "batch 3 height width"]) -> Float[Tensor, "batch cells answers"]:
        """Both sides of the pictures are multiples of 32."""
        layers: Iterator[nn.Module] = iter(self.layers)
        activations, maps, rows = iter(self.activations), [], list[Tensor]()

        def blocks(x: Maps, count: int) -> Maps:
            for _ in range(count):
                depthwise, pointwise = next(layers), next(layers)
                y = pointwise(depthwise(x))
                if depthwise.stride == 2:
                    x = functional.pad(functional.max_pool2d(x, 2), (0, 0, 0, 0, 0, y.shape[1] - x.shape[1]))
                x = next(activations)(y + x)
            return x

        x = next(activations)(next(layers)(pictures))
        for count in STAGE_BLOCKS:
            maps.append(x := blocks(x, count))
        for head, finer in zip(self.heads, (maps[-2], maps[-3]), strict=True):
            x = next(activations)(next(layers)(functional.interpolate(x, scale_factor=2, mode="bilinear")))
            x, scores, _palm_boxes = blocks(x + finer, 2), next(layers), next(layers)
            answers = torch.cat([scores(x).logsumexp(1, keepdim=True), head(x)], 1)  # Any of a cell's anchors will do.
            rows.insert(0, answers.flatten(2).transpose(1, 2))
        return torch.cat(rows, 1)
