"""The torch modules as ONNX: the graphs that run without torch, and a whole checkpoint in one file."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.func import functional_call

from handkb.hand.rig import OpenRig
from handkb.imaging.crop import CROP_SIZE
from handkb.networks.checkpoint import load_network
from handkb.networks.detector import Detector
from handkb.networks.errors import Answers, ErrorHead
from handkb.networks.hand_network import HandNetwork
from handkb.networks.open_hand import OpenHand
from handkb.networks.runtime import OUTPUTS, PosteriorNetwork, answers, encoder_of
from handkb.runtime.architecture import DETECTOR_INPUTS, FRAMER_SIZE, MULTIPLE, Architecture
from handkb.runtime.graphs import LANDMARK_FEATURES, LANDMARK_MAPS, graph_name
from handkb.runtime.manifest import Manifest

FORMAT = 1
_PALM_LAYERS = "layers.", "activations."
EXPORTED: list[tuple[int, Any]] = [(0, "pooled"), (1, "pooled"), (1, "spatial"), (2, "pooled"), (2, "spatial")]
"""The tuned stages and the necks that have a graph. Any number of members, channels and hidden units can use it."""
_SIZES = MEMBERS, CHANNELS, HIDDEN = 7, 17, 23
"""Those of the network that is traced. A weight's axis of such a size, or with a bias beside it, is left free."""


def graphs() -> Iterator[tuple[str, onnx.ModelProto]]:
    """Each graph of `handkb.runtime.graphs` with its name. They hold no weights, but take them as inputs."""
    detector, crop = Detector(), torch.zeros(1, 3, CROP_SIZE, CROP_SIZE)
    yield "palms", _without_weights(detector.palms, {"crops": torch.zeros(1, 3, 160, 192)}, ["answers"], "palms.")
    framed = {"crops": torch.zeros(1, 3, FRAMER_SIZE, FRAMER_SIZE)}
    yield "framer", _without_weights(detector.framer, framed, ["keypoints", "odds"], "framer.")
    layers = [torch.zeros(1, *shape) for shape in ([63], [1], [1], *LANDMARK_MAPS, [LANDMARK_FEATURES])]
    del detector.palms, detector.framer
    yield "heads", _without_weights(detector, dict(zip(DETECTOR_INPUTS, [crop, *layers], strict=True)), ["odds"])
    for stages, neck in EXPORTED:
        architecture = Architecture(
            neck=neck,
            members=MEMBERS,
            channels=CHANNELS,
            hidden=HIDDEN,
            depth_sigma=True,
            tuned_stages=stages,
            flesh="learnt",
        )
        encoded = torch.zeros(1, *LANDMARK_MAPS[-stages] if stages else [LANDMARK_FEATURES])
        network = _Projecting(HandNetwork(architecture, OpenHand()), ErrorHead(OpenRig()))
        inputs = {"encoded": encoded, "seen": torch.zeros(1, 21, 4), "odds": torch.zeros(1, 4)}
        yield graph_name(architecture), _without_weights(network, inputs, OUTPUTS)


class _Projecting(PosteriorNetwork):
    """The detector hands over the landmark network's features as they are."""

    def forward(self, encoded: Tensor, seen: Tensor, odds: Tensor) -> tuple[Tensor, ...]:
        assert self.pose.projection is not None
        return super().forward(encoded if self.pose.stages else self.pose.projection(encoded), seen, odds)


def _without_weights(module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], prefix: str = "") -> Any:
    weights = {
        name: x for name, x in module.named_buffers() if ".layers." in name or name.startswith(_PALM_LAYERS)
    } | module.state_dict()
    weights = {name: x for name, x in weights.items() if not name.endswith(("num_batches_tracked", "label_offsets"))}

    class Unbound(nn.Module):
        def forward(self, *tensors: Tensor) -> Any:
            return functional_call(
                module, dict(zip(weights, tensors[len(inputs) :], strict=True)), tensors[: len(inputs)]
            )

    module.eval().requires_grad_(False)
    named = inputs | {prefix + name: x for name, x in weights.items()}
    shapes = tuple([_axis(name, size) for size in x.shape] for name, x in named.items())
    if prefix == "palms.":
        shapes[0][2:] = (MULTIPLE * Dim(name, min=1, max=256) for name in ("rows", "columns"))
    model = trace(Unbound(), named, outputs, (shapes,))
    del model.graph.value_info[:]
    return model


def _axis(name: str, size: int) -> Any:
    return Dim.AUTO if name.startswith("pose.") and size in (*_SIZES, CHANNELS + 1, HIDDEN + 1) else Dim.STATIC


class _Whole(nn.Module):
    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.network = load_network(manifest)
        self.encoder = encoder_of(self.network, manifest)

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        pose, shape, joints_m, rotations, *members = answers(self.network, self.encoder(crops))
        return pose, shape, joints_m, self.network.hand.mesh(pose, shape), *members, rotations


def checkpoint_as_onnx(manifest: Manifest) -> bytes:
    """From `crops` to the ensemble's answers, a mesh and its `faces`. The metadata `handkb` says how to cut crops."""
    whole, names = _Whole(manifest), [*Answers._fields[:3], "vertices_m", *Answers._fields[4:], "bone_rotations"]
    model = trace(whole, {"crops": torch.zeros(2, CROP_SIZE, CROP_SIZE, 3, dtype=torch.uint8)}, names, ({0: "batch"},))
    faces = whole.network.hand.faces.numpy()
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["faces"], value=onnx.numpy_helper.from_array(faces)))
    model.graph.output.append(onnx.helper.make_tensor_value_info("faces", onnx.TensorProto.INT64, faces.shape))
    about = {"format": FORMAT, "hand_model": manifest.hand, "weights_sha256": manifest.weights.sha256}
    about |= {"architecture": asdict(manifest.architecture), "calibration": asdict(manifest.calibration)}
    onnx.helper.set_model_props(model, {"handkb": json.dumps(about)})
    return bytes(model.SerializeToString())


def trace(module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], shapes: Any) -> onnx.ModelProto:
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):  # The exporter tells of its own internals.
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer):
        del part.metadata_props[:]  # Stack traces, with the paths of the machine that exported it.
    return model
