"""MediaPipe's palm and landmark networks, frozen, in ONNX Runtime."""

import os
from dataclasses import dataclass

import numpy as np
import onnxruntime
from jaxtyping import Float, UInt8

from handkb.network import pretrained
from handkb.network.tflite_to_onnx import convert

PALM_SIZE = 192
LANDMARK_FEATURES = 1152


class OnnxNetwork:
    """One channels-first float image in, a list of arrays out. `OMP_NUM_THREADS` limits its threads."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
        # Networks take turns on the same cores; an idle one must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def __call__(self, image: UInt8[np.ndarray, "size size 3"]) -> list[np.ndarray]:
        batch = np.multiply(image.transpose(2, 0, 1)[None], np.float32(1 / 255), order="C")
        return [output[0] for output in self._session.run(None, {self._input: batch})]


class PalmNetwork(OnnxNetwork):
    """A 192² picture in; for each of 2,016 anchors, 18 offsets in pixels and a logit out."""

    def __init__(self) -> None:
        super().__init__(convert(pretrained.mediapipe_file(pretrained.PALM).read_bytes(), outputs=(279, 276)))


@dataclass(frozen=True)
class Landmarks:
    keypoints: Float[np.ndarray, "21 2"]
    """In the crop, from -1 to 1."""
    presence: float
    right: float
    """Probability that the crop shows a right hand."""
    features: Float[np.ndarray, "1152"]


class LandmarkNetwork:
    """Reads an upright 224² crop of one hand."""

    def __init__(self) -> None:
        content = pretrained.mediapipe_file(pretrained.LANDMARK).read_bytes()
        self._network = OnnxNetwork(convert(content, outputs=(165, 164, 162, 160)))

    def __call__(self, crop: UInt8[np.ndarray, "224 224 3"]) -> Landmarks:
        points, presence, right, features = self._network(crop)
        return Landmarks(points.reshape(21, 3)[:, :2] / 112 - 1, presence.item(), right.item(), features)
