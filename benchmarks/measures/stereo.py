"""Two calibrated webcams, as TemugeB/handpose3d stores them, and how well a fused hand lies on both pictures."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from handkb.estimate.estimator import HandEstimator
from handkb.hand.camera import Camera
from handkb.hand.camera_rig import CameraRig
from handkb.imaging.video import read_video
from handkb.support.files import read_text
from handkb.track.tracker import TrackedFrame, Tracker
from handkb.track.views import ViewsTracker

LENGTH_M = 0.18
"""The poses have no unit, so the hand's length is assumed. It changes no pixel."""


def read_stereo_rig(folder: Path) -> CameraRig:
    cameras, transforms = [], []
    for number in range(2):
        lens, pose = (_numbers(folder / f"{name}{number}.dat") for name in ("c", "rot_trans_c"))
        cameras.append(replace(Camera.from_matrix(lens[:9].reshape(3, 3)), distortion=tuple(lens[9:])))
        transforms.append(np.vstack([np.column_stack([pose[:9].reshape(3, 3), pose[9:12]]), [0, 0, 0, 1]]))
    return CameraRig(cameras, transforms, ["cam0", "cam1"])


def fused_frames(estimator: HandEstimator, folder: Path) -> list[TrackedFrame]:
    cameras, transforms, names = read_stereo_rig(folder)
    clips = [folder / f"{name}.mp4" for name in names]
    tracker = ViewsTracker(clips, estimator, cameras=cameras, T_camera_world=transforms, hand_length_m=LENGTH_M)
    return list(tracker.run(read_video(clips[0])))


def reprojection_px(estimator: HandEstimator, folder: Path, frames: list[TrackedFrame], number: int) -> float:
    """The median distance of the smoothed fused joints from the keypoints that this camera's frame alone gives."""
    rig, distances = read_stereo_rig(folder), []
    clip = read_video(folder / f"{rig.names[number]}.mp4")
    for frame, own in zip(frames, Tracker(estimator, camera=rig.cameras[number], smooth=False).run(clip), strict=False):
        for _, hand in frame.hands[:1]:
            if own.hands and (view := hand.views[number]):
                distances.append(hand.seen_from(view).keypoints_px - own.hands[0].hand.keypoints_px)
    return float(np.median(np.linalg.norm(distances, axis=-1)))


def _numbers(path: Path) -> np.ndarray:
    lines = [line for line in read_text(path).splitlines() if not line.startswith("#") and ":" not in line]
    return np.array(" ".join(lines).split(), float)
