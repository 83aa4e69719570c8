"""A checkpoint as an ONNX model, traced from the torch modules."""

import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict

import onnx
import torch
from torch import Tensor, nn

from handkb.hand.catalogue import load_hand
from handkb.imaging.crop import CROP_SIZE
from handkb.network.checkpoint import load_network
from handkb.network.manifest import Manifest
from handkb.network.mediapipe import LANDMARK_FEATURES, LANDMARK_MAPS
from handkb.network.runtime import Answer, Posture, Rig
from handkb.network.torch_runtime import Poser, Readout, encoder_of, rig_of

FORMAT = 1


def checkpoint_as_onnx(manifest: Manifest) -> bytes:
    """From `crops` to the fields of `Answer`, and `faces`. The metadata `handkb` says how to cut the crops."""
    network = load_network(manifest)
    whole = nn.Sequential(encoder_of(network, manifest), Readout(network))
    model = _trace(whole, "crops", torch.zeros(2, CROP_SIZE, CROP_SIZE, 3, dtype=torch.uint8))
    faces = network.hand.faces.numpy()
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["faces"], value=onnx.numpy_helper.from_array(faces)))
    model.graph.output.append(onnx.helper.make_tensor_value_info("faces", onnx.TensorProto.INT64, faces.shape))
    about = {"format": FORMAT, "hand_model": manifest.hand, "weights_sha256": manifest.weights_sha256}
    about |= {"architecture": asdict(manifest.architecture), "calibration": asdict(manifest.calibration)}
    onnx.helper.set_model_props(model, {"handkb": json.dumps(about)})
    return bytes(model.SerializeToString())


def heads_as_onnx(manifest: Manifest) -> tuple[bytes, Rig]:
    """From the landmark network's features, or its map for tuned stages, to the fields of `Answer`."""
    network, stages = load_network(manifest), manifest.architecture.tuned_stages
    assert network.projection is not None
    heads = Readout(network) if stages else nn.Sequential(network.projection, Readout(network))
    model = _trace(heads, network.input, torch.zeros(2, *(LANDMARK_MAPS[-stages] if stages else [LANDMARK_FEATURES])))
    return model.SerializeToString(), rig_of(network.hand, network.label_offsets)


def poser_as_onnx(manifest: Manifest) -> bytes:
    """From one hand's angles and shape to the fields of `Posture`."""
    model = _trace(Poser(load_hand(manifest.mano)), "values", torch.zeros(55), Posture._fields)
    return bytes(model.SerializeToString())


def _trace(module: nn.Module, name: str, example: Tensor, outputs: Sequence[str] = Answer._fields) -> onnx.ModelProto:
    """An example with several axes is a batch, of any size."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):  # The exporter tells of its own internals.
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=[name],
            output_names=outputs,
            dynamic_shapes=({0: "batch"},) if example.ndim > 1 else None,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the machine that exported it.
    return model
