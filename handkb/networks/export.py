"""A checkpoint as an ONNX model, traced from the torch modules."""

import json
import logging
import warnings
from contextlib import ExitStack
from dataclasses import asdict

import onnx
import torch
from torch import Tensor, nn

from handkb.imaging.crop import CROP_SIZE
from handkb.networks.checkpoint import load_network
from handkb.networks.torch_runtime import Readout, encoder_of
from handkb.runtime.manifest import Manifest

FORMAT = 1
_MEMBERS = ("poses", "joints_m", "rotations", "scales", "keypoints", "sigmas", "depth_sigmas")
OUTPUTS = ("pose", "shape", "joints_m", "vertices_m", *(f"member_{name}" for name in _MEMBERS), "bone_rotations")


class _WithMesh(Readout):
    def forward(self, encoded: Tensor) -> tuple[Tensor, ...]:
        pose, shape, joints_m, rotations, *members = super().forward(encoded)
        return pose, shape, joints_m, self.network.hand.mesh(pose, shape), *members, rotations


def checkpoint_as_onnx(manifest: Manifest) -> bytes:
    """From `crops` to `OUTPUTS` and `faces`. The metadata `handkb` says how to cut the crops."""
    network = load_network(manifest)
    whole = nn.Sequential(encoder_of(network, manifest), _WithMesh(network))
    model = _trace(whole, torch.zeros(2, CROP_SIZE, CROP_SIZE, 3, dtype=torch.uint8))
    faces = network.hand.faces.numpy()
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["faces"], value=onnx.numpy_helper.from_array(faces)))
    model.graph.output.append(onnx.helper.make_tensor_value_info("faces", onnx.TensorProto.INT64, faces.shape))
    about = {"format": FORMAT, "hand_model": manifest.hand, "weights_sha256": manifest.weights_sha256}
    about |= {"architecture": asdict(manifest.architecture), "calibration": asdict(manifest.calibration)}
    onnx.helper.set_model_props(model, {"handkb": json.dumps(about)})
    return bytes(model.SerializeToString())


def _trace(module: nn.Module, crops: Tensor) -> onnx.ModelProto:
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):  # The exporter tells of its own internals.
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        program = torch.onnx.export(
            module.eval(),
            (crops,),
            input_names=["crops"],
            output_names=OUTPUTS,
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the machine that exported it.
    return model
