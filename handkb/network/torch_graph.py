"""Runs in torch the graphs that `tflite_to_onnx` writes, so that MediaPipe's networks can use a GPU."""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional


class TorchGraph(nn.Module):
    """The weights of convolutions and linear layers are parameters. Every other constant is a plain number."""

    def __init__(self, model: bytes) -> None:
        super().__init__()
        graph = onnx.load_from_string(model).graph
        arrays = {constant.name: numpy_helper.to_array(constant) for constant in graph.initializer}
        trained = [name for node in graph.node if node.op_type in ("Conv", "Gemm") for name in node.input[1:]]
        self.weights = nn.ParameterDict({name: torch.tensor(arrays.pop(name)) for name in trained})
        self._numbers = {name: array.tolist() for name, array in arrays.items()} | {"": None}
        self._input, self._outputs = graph.input[0].name, [output.name for output in graph.output]
        self._nodes = [
            (n.op_type, list(n.input), n.output[0], {a.name: helper.get_attribute_value(a) for a in n.attribute})
            for n in graph.node
        ]
        self._last_use = {name: step for step, (_, inputs, _, _) in enumerate(self._nodes) for name in inputs}

    def forward(self, images: Tensor) -> list[Tensor]:
        values: dict[str, Any] = {self._input: images, **self._numbers, **self.weights}
        for step, (kind, inputs, output, settings) in enumerate(self._nodes):
            values[output] = _apply(kind, settings, *(values[name] for name in inputs))
            for name in set(inputs).difference(self._outputs):
                if self._last_use[name] == step:
                    del values[name]
        return [values[name] for name in self._outputs]

    @torch.no_grad()
    def on_arrays(self, images: np.ndarray) -> list[np.ndarray]:
        device = next(self.parameters()).device
        return [output.cpu().numpy() for output in self(torch.from_numpy(images).to(device))]


def _apply(kind: str, settings: dict[str, Any], x: Tensor, *more: Any) -> Tensor:
    match kind:
        case "Conv":
            top, left, bottom, right = settings.get("pads", [0] * 4)
            if (top, left) != (bottom, right):
                x, top, left = functional.pad(x, (left, right, top, bottom)), 0, 0
            weight, bias = more[0], more[1] if more[1:] else None
            return functional.conv2d(x, weight, bias, settings.get("strides", 1), (top, left), groups=settings["group"])
        case "Gemm":
            return functional.linear(x, *more)
        case "Add":
            return x + more[0]
        case "Relu":
            return x.relu()
        case "Clip":
            return functional.hardtanh(x, *more)
        case "Sigmoid":
            return x.sigmoid()
        case "MaxPool":
            return functional.max_pool2d(x, settings["kernel_shape"], settings["strides"])
        case "GlobalAveragePool":
            return x.mean((2, 3), keepdim=True)
        case "Flatten":
            return x.flatten(1)
        case "Pad":
            return functional.pad(x, [more[0][axis + end] for axis in (3, 2, 1) for end in (0, 4)])
        case "Resize" if settings["coordinate_transformation_mode"] == b"half_pixel":
            return functional.interpolate(x, scale_factor=more[1][2:], mode="bilinear")
        case "Transpose":
            return x.permute(settings["perm"])
        case "Reshape":
            return x.reshape(x.shape[0], *more[0][1:])
        case "Concat":
            return torch.cat([x, *more], settings["axis"])
        case "Identity":
            return x
    raise NotImplementedError(f"ONNX operator {kind} with {settings}")
