"""Putting weights into our exported graphs, which hold none: a checkpoint's own, and MediaPipe's."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import safetensors.numpy

from handkb.runtime.architecture import DETECTOR_INPUTS, STATE_SIZES, TUNED_CONVOLUTIONS
from handkb.runtime.manifest import ERRORS, WEIGHTS
from handkb.runtime.translation import convolutions, layers_of
from handkb.support.errors import CheckpointError

_PREFIXES = {WEIGHTS: "pose.", ERRORS: "errors."}
_DATA = {*DETECTOR_INPUTS, "encoded", "seen", "odds"}


def bind(graph: Path, files: Sequence[Path], published: bytes, stages: int) -> bytes:
    """`published` is the network of MediaPipe's that the graph builds on. The detector's heads become a part of it.

    An error head or a flesh head that no file holds is zero.
    """
    model, weights = onnx.load(graph), _layers(graph.stem, published, stages)
    try:
        for file in files:
            weights |= {_PREFIXES.get(file.name, "") + key: x for key, x in safetensors.numpy.load_file(file).items()}
        for key in weights.keys() & {"pose.regressor.start", "pose.regressor.last.weight"}:
            if weights[key].shape[-1] == sum(STATE_SIZES) + 21:  # It has no sigmas for depth, so the others stand in.
                weights[key] = np.concatenate([weights[key], weights[key][..., -21:]], -1)
        learnt = set(weights)
        for each in [each for each in model.graph.input if each.name not in _DATA]:
            if each.name.startswith("errors.") and not files[1:]:
                shape = [axis.dim_value for axis in each.type.tensor_type.shape.dim]
                weights[each.name] = np.full(shape, each.name.endswith("deviation"))
            if each.name.startswith("pose.flesh.") and "pose.flesh.last.weight" not in learnt:
                members, features, _ = weights["pose.regressor.from_features.weight"].shape
                inputs, outputs = (axis.dim_value for axis in each.type.tensor_type.shape.dim[1:])
                weights[each.name] = np.zeros((members, inputs or features, outputs))
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights[each.name].astype("f4"), each.name))
            model.graph.input.remove(each)
    except (KeyError, safetensors.SafetensorError) as error:
        raise CheckpointError(f"{files[-1]}: made for another model ({error})") from error
    return _joined(published, model) if graph.stem == "heads" else _folded(model)


def _layers(name: str, published: bytes, stages: int) -> dict[str, np.ndarray]:
    if name == "palms":
        owner, (layers, slopes) = name, layers_of(published)
    elif name == "framer" or stages:
        layers, slopes = convolutions(published)[0][-TUNED_CONVOLUTIONS[stages - 1] if stages else 0 :], []
        owner = "pose.stages" if stages else "framer.stages"
    else:
        return {}
    weights = {f"{owner}.activations.{n}.slope": slope for n, slope in enumerate(slopes)}
    for n, layer in enumerate(layers):
        weights |= {f"{owner}.layers.{n}.weight": layer.weight, f"{owner}.layers.{n}.bias": layer.bias}
    return weights


def _joined(published: bytes, heads: onnx.ModelProto) -> bytes:
    model = onnx.load_from_string(published)
    points, presence, right, _, *layers = (each.name for each in model.graph.output)
    for source, name in zip(
        [model.graph.input[0].name, points, presence, right, *layers], DETECTOR_INPUTS, strict=True
    ):
        model.graph.node.append(onnx.helper.make_node("Identity", [source], [name]))
    for part in ("node", "initializer", "output"):
        getattr(model.graph, part).extend(getattr(heads.graph, part))
    return bytes(model.SerializeToString())


def _folded(model: onnx.ModelProto) -> bytes:
    """With all that depends on the weights alone computed now, and not at each start."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(path := Path(folder, "folded.onnx")), 3
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return path.read_bytes()
