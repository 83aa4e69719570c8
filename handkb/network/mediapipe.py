"""MediaPipe's palm and landmark networks, frozen. They run in ONNX Runtime, or in torch on a device that is named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from jaxtyping import Float, UInt8

from handkb.network import pretrained
from handkb.network.compiled import Arrays, Session, cached
from handkb.network.pretrained import WheelFile

PALM_SIZE = 192
LANDMARK_FEATURES = 1152
LANDMARK_MAPS = ((40, 28, 28), (112, 14, 14))
"""The shapes of `Landmarks.maps`. With n tuned stages, a checkpoint reads the nth from the end."""
_OUTPUTS = {
    pretrained.PALM: (279, 276),
    pretrained.LANDMARK: (165, 164, 162, 166, 120, 142, 160),
    pretrained.LANDMARK_LITE: (167, 166, 164, 168, 162),
}


def onnx_model(file: WheelFile) -> bytes:
    def translate() -> Arrays:
        from handkb.network.pruning import without_unread_channels
        from handkb.network.tflite_to_onnx import convert

        model = convert(pretrained.mediapipe_file(file).read_bytes(), _OUTPUTS[file])
        return {"model": np.frombuffer(model if file == pretrained.PALM else without_unread_channels(model), np.uint8)}

    return cached(file.sha256, translate)["model"].tobytes()


class ImageNetwork:
    """One RGB image in, a list of arrays out."""

    def __init__(self, file: WheelFile, device: str | None = None) -> None:
        model = onnx_model(file)
        self._runner: Callable[[int], Callable[[np.ndarray], list[np.ndarray]]]
        if device is None:
            self._runner = cache(lambda side: Session(model, fixed={"batch": 1, "side": side}))
        else:
            from handkb.network.torch_graph import TorchGraph

            graph = TorchGraph(model).to(device)
            self._runner = lambda side: graph.on_arrays

    def __call__(self, image: UInt8[np.ndarray, "size size 3"]) -> list[np.ndarray]:
        batch = np.multiply(image.transpose(2, 0, 1)[None], np.float32(1 / 255), order="C")
        return [output[0] for output in self._runner(len(image))(batch)]


class PalmNetwork(ImageNetwork):
    """A square picture in, 192 pixels wide or another multiple of 32; for each anchor, 18 offsets and a logit out."""

    def __init__(self, device: str | None = None) -> None:
        super().__init__(pretrained.PALM, device)


@dataclass(frozen=True)
class Landmarks:
    keypoints: Float[np.ndarray, "21 2"]
    """In the crop, from -1 to 1."""
    presence: float
    right: float
    """Probability that the crop shows a right hand."""
    features: Float[np.ndarray, " channels"]
    depths: Float[np.ndarray, "21"] = field(default_factory=lambda: np.zeros(21))
    """Of its world landmarks, from their mean, in the units of `keypoints`."""
    maps: Sequence[Float[np.ndarray, "channels cells cells"]] = ()
    """Of the full network: its last layers of 28 and of 14 cells a side."""

    def encoding(self, tuned_stages: int) -> np.ndarray:
        """What a checkpoint reads: the pooled features, or the map that enters its first tuned stage."""
        return self.maps[-tuned_stages] if tuned_stages else self.features


class LandmarkNetwork:
    """Reads an upright 224² crop of one hand. The `lite` one takes half the time, and has other features."""

    def __init__(self, device: str | None = None, lite: bool = False) -> None:
        self._network = ImageNetwork(pretrained.LANDMARK_LITE if lite else pretrained.LANDMARK, device)

    def __call__(self, crop: UInt8[np.ndarray, "224 224 3"]) -> Landmarks:
        points, presence, right, world, *maps, features = self._network(crop)
        keypoints, world = points.reshape(21, 3)[:, :2] / 112 - 1, world.reshape(21, 3)
        world = world - world.mean(0)
        scale = np.linalg.norm(keypoints - keypoints.mean(0)) / (np.linalg.norm(world[:, :2]) + 1e-9)
        return Landmarks(keypoints, presence.item(), right.item(), features, scale * world[:, 2], maps)
