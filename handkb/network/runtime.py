"""Running a checkpoint on arrays. In ONNX Runtime it needs torch only the first time, to be translated."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from handkb.core.progress import progress
from handkb.imaging.crop import Image
from handkb.network.compiled import Arrays, Session, cached
from handkb.network.manifest import Manifest
from handkb.network.mediapipe import LandmarkNetwork


class Answer(NamedTuple):
    """What the ensemble says of one crop: a right hand, with metres in the wrist's frame."""

    pose: Float[np.ndarray, "15 3"]
    shape: Float[np.ndarray, "10"]
    joints_m: Float[np.ndarray, "21 3"]
    vertices_m: Float[np.ndarray, "vertices 3"]
    member_poses: Float[np.ndarray, "members 15 3"]
    member_joints_m: Float[np.ndarray, "members 21 3"]
    member_rotations: Float[np.ndarray, "members 3 3"]
    member_scales: Float[np.ndarray, "members 1"]
    """Crop coordinates per metre."""
    member_keypoints: Float[np.ndarray, "members 21 2"]
    member_sigmas: Float[np.ndarray, "members 21"]


class Rig(NamedTuple):
    """What of the hand model is the same in every answer."""

    faces: Int[np.ndarray, "faces 3"]
    low_rad: Float[np.ndarray, "15 3"]
    high_rad: Float[np.ndarray, "15 3"]
    vertex_shares: Float[np.ndarray, "vertices 21"]
    """Spreads a value of each joint over the vertices near it."""


class Runtime(Protocol):
    rig: Rig

    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        """A row for each crop, which only this kind of runtime can read."""

    def answer(self, encoded: np.ndarray) -> list[Answer]: ...


def answers(outputs: Sequence[np.ndarray]) -> list[Answer]:
    """From a batch of each field."""
    return [Answer(*row) for row in zip(*(output.astype(float) for output in outputs), strict=True)]


class OnnxRuntime:
    """For the landmark encoder, whose features are the rows. All heads and the mesh are one graph."""

    def __init__(self, manifest: Manifest, landmarks: LandmarkNetwork) -> None:
        def translate() -> Arrays:
            with progress("Preparing the checkpoint for this CPU (once)", None):
                from handkb.network.export import heads_as_onnx

                model, rig = heads_as_onnx(manifest)
            return {"model": np.frombuffer(model, np.uint8), **rig._asdict()}

        manifest.check_weights()
        arrays = cached(f"{manifest.weights_sha256} {manifest.architecture} {manifest.hand_fingerprint}", translate)
        self._heads, self._landmarks = Session(arrays.pop("model").tobytes(), threads=1), landmarks
        self.rig = Rig(**arrays)

    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        return np.stack([self._landmarks(crop).features for crop in crops])

    def answer(self, encoded: np.ndarray) -> list[Answer]:
        return answers(self._heads(encoded))
