"""Running a checkpoint on arrays. In ONNX Runtime it needs torch only the first time, to be translated."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from handkb.core.progress import progress
from handkb.hand.contact import Spheres
from handkb.imaging.crop import Image
from handkb.network.compiled import Arrays, Session, cached
from handkb.network.manifest import Manifest
from handkb.network.mediapipe import LandmarkNetwork

_ABSENT = np.empty(0)
"""Stands for the fields that `consensus` can do without. Both runtimes fill them."""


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
    member_depth_sigmas: Float[np.ndarray, "members 21"] = _ABSENT
    """The same as `member_sigmas`, unless the checkpoint learned them."""
    bone_rotations: Float[np.ndarray, "16 3 3"] = _ABSENT


class Posture(NamedTuple):
    """A right hand in the wrist's frame."""

    pose: Float[np.ndarray, "15 3"]
    joints_m: Float[np.ndarray, "21 3"]
    vertices_m: Float[np.ndarray, "vertices 3"]
    bone_rotations: Float[np.ndarray, "16 3 3"]


class Rig(NamedTuple):
    """What of the hand model is the same in every answer."""

    faces: Int[np.ndarray, "faces 3"]
    low_rad: Float[np.ndarray, "15 3"]
    high_rad: Float[np.ndarray, "15 3"]
    vertex_shares: Float[np.ndarray, "vertices 21"]
    """Spreads a value of each joint over the vertices near it."""
    axes: Float[np.ndarray, "2 15 3 3"] = _ABSENT
    """Of flexion, abduction and twist in the straight hand, as columns; see `Twists.at`."""
    skinning: Float[np.ndarray, "vertices 16"] = _ABSENT
    label_offsets_m: Float[np.ndarray, "21 3"] = _ABSENT
    spheres: Spheres[np.ndarray] = Spheres(*[_ABSENT] * len(Spheres._fields))


class Runtime(Protocol):
    rig: Rig
    hand_model: str

    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        """A row for each crop, which only this kind of runtime can read."""

    def answer(self, encoded: np.ndarray) -> list[Answer]: ...

    def posture(self, pose: np.ndarray, shape: np.ndarray) -> Posture:
        """The hand at the nearest pose within its limits."""


def answers(outputs: Sequence[np.ndarray]) -> list[Answer]:
    """From a batch of each field."""
    return [Answer(*row) for row in zip(*(output.astype(float) for output in outputs), strict=True)]


class OnnxRuntime:
    """For the landmark encoder, whose `Landmarks.encoding` is a row. Tuned stages, heads and mesh are one graph."""

    def __init__(self, manifest: Manifest, landmarks: LandmarkNetwork) -> None:
        def translate() -> Arrays:
            with progress("Preparing the checkpoint for this CPU (once)", None):
                from handkb.network.export import heads_as_onnx, poser_as_onnx

                model, rig = heads_as_onnx(manifest)
                graphs = {"heads": model, "poser": poser_as_onnx(manifest)}
            arrays = {name: np.frombuffer(graph, np.uint8) for name, graph in graphs.items()}
            return arrays | {name: getattr(rig, name) for name in Rig._fields[:-1]} | rig.spheres._asdict()

        manifest.check_weights()
        arrays = cached(f"{manifest.weights_sha256} {manifest.architecture} {manifest.hand_fingerprint}", translate)
        self.hand_model, self._stages = manifest.hand, manifest.architecture.tuned_stages
        self._heads = Session(arrays.pop("heads").tobytes(), None if self._stages else 1, {"batch": 1})
        self._poser = Session(arrays.pop("poser").tobytes(), threads=1)
        self._landmarks, spheres = landmarks, Spheres(*(arrays.pop(name) for name in Spheres._fields))
        self.rig = Rig(**arrays, spheres=spheres)

    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        return np.stack([self._landmarks(crop).encoding(self._stages) for crop in crops])

    def answer(self, encoded: np.ndarray) -> list[Answer]:
        return [answers(self._heads(row[None]))[0] for row in encoded]

    def posture(self, pose: np.ndarray, shape: np.ndarray) -> Posture:
        outputs = self._poser(np.concatenate([pose.ravel(), shape], dtype=np.float32))
        return Posture(*(output.astype(float) for output in outputs))
