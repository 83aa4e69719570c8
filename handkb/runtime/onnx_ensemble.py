"""A checkpoint with the landmark encoder and the open hand, run without torch.

Its weights are written straight into an ONNX graph, which mirrors `HandNetwork` up to the regressor's raw numbers.
"""

from collections.abc import Sequence

import numpy as np

from handkb.hand.rig import OpenRig, PosedSkeleton, Rig
from handkb.imaging.crop import Image
from handkb.runtime.architecture import MIN_SIGMA, OFFSET_UNIT_M, STATE_SIZES
from handkb.runtime.ensemble import EnsembleOutput
from handkb.runtime.manifest import Manifest
from handkb.runtime.mediapipe import LandmarkNetwork
from handkb.runtime.sessions import Arrays, Session, cached
from handkb.support.errors import CheckpointError


class OnnxRuntime:
    def __init__(self, manifest: Manifest, landmarks: LandmarkNetwork, threads: int | None = None) -> None:
        def translate() -> Arrays:
            from handkb.runtime.heads_graph import heads_graph  # It loads onnx, which later runs do without.

            return heads_graph(manifest)

        self.rig: Rig = (rig := OpenRig())
        if rig.fingerprint != manifest.hand_fingerprint:
            raise CheckpointError(f"{manifest.folder}: trained with another hand model than the open hand")
        manifest.check_weights()
        arrays = cached(f"{manifest.weights_sha256} {manifest.architecture}", translate)
        rig.label_offsets_m = OFFSET_UNIT_M * arrays["label_offsets"]
        self._landmarks, self._stages = landmarks, manifest.architecture.tuned_stages
        self._heads = Session(arrays["model"].tobytes(), threads if self._stages else 1)

    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        return np.stack([self._landmarks(crop).encoding(self._stages) for crop in crops])

    def regress(self, encoded: np.ndarray) -> list[EnsembleOutput]:
        return [self._output(self._heads(row[None])[0][:, 0].astype(float)) for row in encoded]

    def _output(self, state: np.ndarray) -> EnsembleOutput:
        """From a row of the regressor's numbers for each member. The mean is posed together with the members."""
        rows = np.vstack([state, state.mean(0)])
        poses, shapes, columns, cameras, log_sigmas = np.split(rows, np.cumsum(STATE_SIZES), 1)
        skeletons = self.rig.skeleton(poses.reshape(-1, 15, 3), shapes)
        first, second = columns[:-1, ::2], columns[:-1, 1::2]
        first = first / np.linalg.norm(first, axis=1, keepdims=True)
        second = second - first * (first * second).sum(1, keepdims=True)
        second /= np.linalg.norm(second, axis=1, keepdims=True)
        third = first[:, [1, 2, 0]] * second[:, [2, 0, 1]] - first[:, [2, 0, 1]] * second[:, [1, 2, 0]]
        rotations, scales, joints_m = np.stack([first, second, third], -1), np.exp(cameras[:-1, :1]), skeletons.joints_m
        keypoints = scales[..., None] * joints_m[:-1] @ rotations[:, :2].swapaxes(1, 2) + cameras[:-1, None, 1:]
        mean, sigmas = PosedSkeleton(*(part[-1] for part in skeletons)), MIN_SIGMA + np.exp(log_sigmas[:-1])
        members = skeletons.pose[:-1], joints_m[:-1], rotations, scales, keypoints
        return EnsembleOutput(mean, *members, sigmas[:, :21], sigmas[:, -21:])
