"""Rewrites MediaPipe's TFLite networks as ONNX graphs. It knows only the operators that they use.

Feature maps are channels-first inside the graph. Tensor number n of the TFLite file is named `t<n>`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import tflite
from jaxtyping import Bool, Int
from onnx import TensorProto, helper, numpy_helper
from tflite.utils import opcode2name

from handkb.runtime.downloads import LANDMARK, LANDMARK_LITE, PALM, WheelFile, mediapipe_file

_OUTPUTS = {PALM: (279, 276), LANDMARK: (165, 164, 162, 166, 120, 142, 160), LANDMARK_LITE: (167, 166, 164, 168, 162)}
_DTYPES = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.INT32: "<i4"}


def translate(file: WheelFile) -> bytes:
    """The ONNX model whose input is a batch of channels-first pictures, and whose outputs are those of `_OUTPUTS`."""
    model = _Converter(mediapipe_file(file).read_bytes()).build(_OUTPUTS[file])
    return model if file == PALM else without_unread_channels(model)


class _Converter:
    """Collects the nodes of an ONNX graph. An array among a node's inputs becomes a constant."""

    def __init__(self, content: bytes) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.file = tflite.Model.GetRootAsModel(content, 0)
        self.graph = self.file.Subgraphs(0)
        self.dequantized: dict[int, int] = {}

    def node(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [name := f"n{len(self.nodes)}"], **attributes))
        return name

    def constant(self, value: np.ndarray) -> str:
        name, dtype = f"c{len(self.constants)}", np.float32 if value.dtype.kind == "f" else np.int64
        self.constants.append(numpy_helper.from_array(value.astype(dtype), name))
        return name

    def build(self, outputs: Sequence[int]) -> bytes:
        for index in range(self.graph.OperatorsLength()):
            self.translate(self.graph.Operators(index))
        source, results = self.declare(self.graph.Inputs(0)), list(map(self.declare, outputs))
        graph = helper.make_graph(self.nodes, "handkb", [source], results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        return bytes(model.SerializeToString())

    def translate(self, operator: Any) -> None:
        code = self.file.OperatorCodes(operator.OpcodeIndex())
        kind = opcode2name(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()))
        inputs, output = operator.InputsAsNumpy().tolist(), operator.Outputs(0)
        x = f"t{inputs[0]}"
        match kind:
            case "DEQUANTIZE":
                self.dequantized[output] = inputs[0]
                return
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                y = self.convolution(operator, inputs, output, depthwise=kind != "CONV_2D")
            case "FULLY_CONNECTED":
                y = self.node("Gemm", x, self.array(inputs[1]), self.array(inputs[2]), transB=1)
            case "ADD":
                y = self.activation(self.node("Add", x, f"t{inputs[1]}"), _options(operator, tflite.AddOptions))
            case "PRELU":
                y = self.node("PRelu", x, self.array(inputs[1]).reshape(-1, 1, 1))
            case "LOGISTIC":
                y = self.node("Sigmoid", x)
            case "MAX_POOL_2D":
                y = self.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
            case "MEAN":
                y = self.node("Flatten", self.node("GlobalAveragePool", x))
            case "PAD":
                y = self.node("Pad", x, self.array(inputs[1])[[0, 3, 1, 2]].T.ravel())
            case "RESIZE_BILINEAR":
                centred = _options(operator, tflite.ResizeBilinearOptions).HalfPixelCenters()
                mode = "half_pixel" if centred else "asymmetric"
                scales = np.divide(self.shape(output), self.shape(inputs[0]))
                y = self.node("Resize", x, "", scales, mode="linear", coordinate_transformation_mode=mode)
            case "RESHAPE":
                shape = np.array([0, -1, self.shape(output)[-1]])
                y = self.node("Reshape", self.node("Transpose", x, perm=[0, 2, 3, 1]), shape)
            case "CONCATENATION":
                y = self.node("Concat", *(f"t{tensor}" for tensor in inputs), axis=1)
            case _:
                raise NotImplementedError(f"TFLite operator {kind}")
        self.nodes.append(helper.make_node("Identity", [y], [f"t{output}"]))

    def convolution(self, operator: Any, inputs: list[int], output: int, depthwise: bool) -> str:
        options = _options(operator, tflite.DepthwiseConv2DOptions if depthwise else tflite.Conv2DOptions)
        weight = self.array(inputs[1]).transpose((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        stride, kernel = options.StrideH(), weight.shape[-1]
        padding = max((self.shape(output)[-1] - 1) * stride + kernel - self.shape(inputs[0])[-1], 0)
        y = self.node(
            "Conv",
            f"t{inputs[0]}",
            weight,
            self.array(inputs[2]),
            strides=[stride, stride],
            pads=[padding // 2] * 2 + [padding - padding // 2] * 2,
            group=len(weight) if depthwise else 1,
        )
        return self.activation(y, options)

    def activation(self, x: str, options: Any) -> str:
        match options.FusedActivationFunction():
            case tflite.ActivationFunctionType.NONE:
                return x
            case tflite.ActivationFunctionType.RELU6:
                return self.node("Clip", x, np.array(0.0), np.array(6.0))
            case other:
                raise NotImplementedError(f"TFLite activation {other}")

    def array(self, index: int) -> np.ndarray:
        tensor = self.graph.Tensors(self.dequantized.get(index, index))
        content = self.file.Buffers(tensor.Buffer()).DataAsNumpy()
        return np.frombuffer(content, _DTYPES[tensor.Type()]).reshape(tensor.ShapeAsNumpy())

    def shape(self, index: int) -> list[int]:
        shape = self.graph.Tensors(index).ShapeAsNumpy().tolist()
        return [shape[axis] for axis in (0, 3, 1, 2)] if len(shape) == 4 else shape

    def declare(self, index: int) -> Any:
        """Pictures may have any side that the strides divide, and so the number of anchors is free too."""
        sizes = self.shape(index)[1:]
        axes: dict[int, list[Any]] = {
            1: sizes,
            2: ["anchors", sizes[-1]],
            3: [sizes[0], *(["side"] * 2 if index == self.graph.Inputs(0) else [None] * 2)],
        }
        return helper.make_tensor_value_info(f"t{index}", TensorProto.FLOAT, ["batch", *axes[len(sizes)]])


def _options(operator: Any, kind: type) -> Any:
    options, table = kind(), operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


BLOCK = 16
"""ONNX Runtime's fast layout holds channels in blocks of this many."""
NEGLIGIBLE = 1e-4
"""Weight decay has left the weights that read such a channel below this. The channel's own filter is zero."""


def kept_channels(used: Bool[np.ndarray, " channels"]) -> Int[np.ndarray, " kept"]:
    """The used channels, and as many others as fill the last block."""
    return np.sort(np.argsort(~used, kind="stable")[: -(-used.sum() // BLOCK) * BLOCK])


def without_unread_channels(content: bytes) -> bytes:
    """Nothing reads over half of the last stage's channels. Leaving them out saves their time and changes no output."""
    model = onnx.load_from_string(content)
    constants = {constant.name: constant for constant in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type == "Conv"]
    for expand, depthwise, project in zip(nodes, nodes[1:], nodes[2:], strict=False):
        groups = next(attribute for attribute in depthwise.attribute if attribute.name == "group")
        if groups.i > 1:
            kept = kept_channels(np.abs(numpy_helper.to_array(constants[project.input[1]])).max((0, 2, 3)) > NEGLIGIBLE)
            axes = dict.fromkeys([*expand.input[1:], *depthwise.input[1:]], 0) | {project.input[1]: 1}
            for name, axis in axes.items():
                values = numpy_helper.to_array(constants[name]).take(kept, axis)
                constants[name].CopyFrom(numpy_helper.from_array(values, name))
            groups.i = len(kept)
    return bytes(model.SerializeToString())


class Convolution(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray
    stride: int
    pads: list[int]


def layers_of(content: bytes) -> tuple[list[Convolution], list[np.ndarray]]:
    """A network's convolutions, and the slopes of its PReLUs, each in the order in which they run."""
    graph, layers = onnx.load_from_string(content).graph, []
    constants = {constant.name: numpy_helper.to_array(constant) for constant in graph.initializer}
    for node in (node for node in graph.node if node.op_type == "Conv"):
        strides, pads = (helper.get_node_attr_value(node, name) for name in ("strides", "pads"))
        layers.append(Convolution(constants[node.input[1]], constants[node.input[2]], strides[0], pads))
    return layers, [constants[node.input[1]] for node in graph.node if node.op_type == "PRelu"]


def convolutions(content: bytes) -> tuple[list[Convolution], Int[np.ndarray, " kept"]]:
    """The layers of a landmark network, and which of its features they give: the others are always zero."""
    layers = layers_of(content)[0]
    live = kept_channels(layers[-1].weight.any((1, 2, 3)) | (layers[-1].bias > 0))
    return layers[:-2] + [last._replace(weight=last.weight[live], bias=last.bias[live]) for last in layers[-2:]], live
