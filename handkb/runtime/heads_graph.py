"""The trained layers of a landmark checkpoint and of the framer as ONNX graphs. `handkb.networks` has them in torch."""

from collections.abc import Sequence

import numpy as np
import onnx
import safetensors.numpy

from handkb.runtime.architecture import STATE_SIZES, TUNED_CONVOLUTIONS, TUNING_GAIN
from handkb.runtime.downloads import LANDMARK, LANDMARK_LITE
from handkb.runtime.manifest import WEIGHTS, Manifest
from handkb.runtime.mediapipe import LANDMARK_FEATURES, LANDMARK_MAPS, onnx_model
from handkb.runtime.sessions import Arrays
from handkb.runtime.translation import Convolution, GraphBuilder, convolutions
from handkb.support.errors import CheckpointError


def heads_graph(manifest: Manifest) -> Arrays:
    """`model` takes a batch of one `Landmarks.encoding`, and gives the regressor's last state for each member."""
    path, network, graph = manifest.folder / WEIGHTS, manifest.architecture, GraphBuilder()
    try:
        weights = safetensors.numpy.load_file(path)
        mean, matrix, pooled, local = weights["projection.mean"], weights["projection.matrix"], "x", None
        bias = -mean @ matrix
        if network.tuned_stages:
            layers, live = convolutions(onnx_model(LANDMARK))
            fine, coarse = _tuned(graph, weights, layers[-TUNED_CONVOLUTIONS[network.tuned_stages - 1] :])
            pooled, matrix = graph.node("Flatten", graph.node("GlobalAveragePool", coarse)), matrix[live]
            local = _pose_pooling(graph, weights, fine, coarse) if network.neck == "spatial" else None
        features = graph.node("Gemm", pooled, matrix, bias)
        state = _regressor(
            graph, weights, graph.node("Add", features, local) if local else features, network.iterations
        )
        if weights["regressor.middle.weight"].shape != (network.members, network.hidden + 1, network.hidden):
            raise ValueError("its regressor has another size")
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        raise CheckpointError(f"{path}: made for another model ({error})") from error
    shape = LANDMARK_MAPS[-network.tuned_stages] if network.tuned_stages else [LANDMARK_FEATURES]
    offsets = weights.get("label_offsets", np.zeros((1, 1, 21, 3))).mean((0, 1))
    return {"model": _model(graph, shape, state), "label_offsets": offsets}


def framer_graph(weights: Arrays, size: int) -> Arrays:
    """`model` takes a batch of one picture, and gives 21 keypoints and the log odds of a right hand in one row."""
    graph = GraphBuilder()
    maps = _tuned(graph, weights, convolutions(onnx_model(LANDMARK_LITE))[0])[1]
    answer = graph.node("Gemm", graph.node("Flatten", maps), weights["last.weight"], weights["last.bias"], transB=1)
    return {"model": _model(graph, (3, size, size), answer)}


def _model(graph: GraphBuilder, shape: Sequence[int], output: str) -> np.ndarray:
    declare, kind = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    return np.frombuffer(graph.model(declare("x", kind, [1, *shape]), [declare(output, kind, None)]), np.uint8)


def _tuned(graph: GraphBuilder, weights: Arrays, layers: Sequence[Convolution]) -> tuple[str, str]:
    """A landmark network's last layers with their trained changes: the map that enters its last stage, and its last."""
    x = "x"
    for number, (weight, bias, stride, pads) in enumerate(layers):
        if number % 3 == 0:
            entry, channels = x, weight.shape[1]
        if len(layers) - number == TUNED_CONVOLUTIONS[0]:
            fine = x
        if number % 3 != 1:
            unit = TUNING_GAIN * np.sqrt(np.square(weight).mean((1, 2, 3), keepdims=True))
            weight = weight + unit * weights[f"stages.layers.{number}.weight_change"]
            bias = bias + weights[f"stages.layers.{number}.bias_change"]
        groups = len(weight) if number % 3 == 1 else 1
        x = graph.node("Conv", x, weight, bias, strides=[stride] * 2, pads=pads, group=groups)
        if number % 3 != 2:
            x = graph.relu6(x)
        elif len(weight) == channels:
            if layers[number - 1].stride == 2:
                entry = graph.node("MaxPool", entry, kernel_shape=[2, 2], strides=[2, 2])
            x = graph.node("Add", x, entry)
    return fine, x


def _pose_pooling(graph: GraphBuilder, weights: Arrays, fine: str, coarse: str) -> str:
    def block(name: str, x: str) -> str:
        """A convolution with its batch normalisation folded in."""
        weight = weights[f"pooling.{name}.0.weight"]
        gain, shift, mean, variance = (
            weights[f"pooling.{name}.1.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain, pads = gain / np.sqrt(variance + 1e-5), [weight.shape[-1] // 2] * 4
        return graph.node(
            "Relu", graph.node("Conv", x, weight * gain[:, None, None, None], shift - mean * gain, pads=pads)
        )

    enlarged = graph.node("Resize", block("coarse", coarse), "", np.array([1, 1, 2, 2.0]), mode="nearest")
    merged = block("merge.0", graph.node("Add", block("fine", fine), enlarged))
    maps = graph.node("Conv", merged, weights["pooling.merge.1.weight"], weights["pooling.merge.1.bias"])
    maps = graph.node("Reshape", maps, np.array([-1, 14 * 14]))
    heatmaps = graph.node("Softmax", graph.node("Slice", maps, np.array([0]), np.array([21])))
    local = graph.node("Transpose", graph.node("Slice", maps, np.array([21]), np.array([2**31])))
    centres = np.stack(np.meshgrid(*[(np.arange(14) + 0.5) / 7 - 1] * 2), -1).reshape(-1, 2)
    parts = (graph.node("Flatten", graph.node("MatMul", heatmaps, each), axis=0) for each in (8 * centres, local))
    return graph.node("MatMul", graph.node("Concat", *parts, axis=1), weights["pooling.leave.weight"].T)


def _regressor(graph: GraphBuilder, weights: Arrays, features: str, iterations: int) -> str:
    def linear(name: str, x: str) -> str:
        weight = weights[f"regressor.{name}.weight"]
        return graph.node("Add", graph.node("MatMul", x, weight[:, :-1]), weight[:, -1:])

    def silu(x: str) -> str:
        return graph.node("Mul", x, graph.node("Sigmoid", x))

    start, evidence = weights["regressor.start"], linear("from_features", features)
    change = graph.constant(np.zeros((len(weights["regressor.last.weight"]), 1, len(start))))
    for _ in range(iterations):
        state = graph.node("Slice", change, np.array([0]), np.array([sum(STATE_SIZES)]), np.array([2]))
        hidden = silu(linear("middle", silu(graph.node("Add", evidence, linear("from_state", state)))))
        change = graph.node("Add", change, linear("last", hidden))
    return graph.node("Add", change, start)
