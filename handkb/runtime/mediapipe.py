"""MediaPipe's palm and landmark networks, frozen, in ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from handkb.runtime import downloads
from handkb.runtime.downloads import WheelFile
from handkb.runtime.sessions import Arrays, Session, cached

PALM_SIZE = 192
LANDMARK_FEATURES = 1152
LANDMARK_MAPS = ((40, 28, 28), (112, 14, 14))
"""The shapes of `Landmarks.maps`. With n tuned stages, a checkpoint reads the nth from the end."""
_OUTPUTS = {
    downloads.PALM: (279, 276),
    downloads.LANDMARK: (165, 164, 162, 166, 120, 142, 160),
    downloads.LANDMARK_LITE: (167, 166, 164, 168, 162),
}


def onnx_model(file: WheelFile) -> bytes:
    def translate() -> Arrays:
        from handkb.runtime.translation import convert, without_unread_channels

        model = convert(downloads.mediapipe_file(file).read_bytes(), _OUTPUTS[file])
        return {"model": np.frombuffer(model if file == downloads.PALM else without_unread_channels(model), np.uint8)}

    return cached(file.sha256, translate)["model"].tobytes()


class ImageNetwork:
    """One square RGB image in, a list of arrays out."""

    def __init__(self, file: WheelFile, threads: int | None = None) -> None:
        model = onnx_model(file)
        self._session = cache(lambda side: Session(model, threads, {"batch": 1, "side": side}))

    def __call__(self, image: UInt8[np.ndarray, "size size 3"]) -> list[np.ndarray]:
        return [output[0] for output in self._session(len(image))(as_batch(image))]


def as_batch(image: UInt8[np.ndarray, "size size 3"]) -> Float[np.ndarray, "1 3 size size"]:
    batch = np.empty((1, 3, *image.shape[:2]), np.float32)
    for plane, channel in zip(batch[0], cv2.split(image), strict=True):
        np.multiply(channel, np.float32(1 / 255), out=plane)
    return batch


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

    def __init__(self, lite: bool = False, threads: int | None = None) -> None:
        self._network = ImageNetwork(downloads.LANDMARK_LITE if lite else downloads.LANDMARK, threads)

    def __call__(self, crop: UInt8[np.ndarray, "224 224 3"]) -> Landmarks:
        points, presence, right, world, *maps, features = self._network(crop)
        keypoints, world = points.reshape(21, 3)[:, :2] / 112 - 1, world.reshape(21, 3)
        world = world - world.mean(0)
        scale = np.linalg.norm(keypoints - keypoints.mean(0)) / (np.linalg.norm(world[:, :2]) + 1e-9)
        return Landmarks(keypoints, presence.item(), right.item(), features, scale * world[:, 2], maps)
