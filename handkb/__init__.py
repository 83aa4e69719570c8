"""One photo in; for each hand a 3D mesh that obeys anatomy, and how far to trust each joint."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from handkb.support.errors import CheckpointError, DependencyError, DownloadError, HandkbError, InputError

if TYPE_CHECKING:
    from handkb.estimate.estimator import HandEstimator
    from handkb.estimate.hand import Hand
    from handkb.export.exports import export_hands
    from handkb.export.overlay import draw_hands
    from handkb.hand.camera import Camera
    from handkb.hand.camera_rig import read_rig
    from handkb.hand.rig import HandMesh
    from handkb.hand.skeleton import BONES
    from handkb.imaging.photo import read_photo
    from handkb.imaging.video import read_camera, read_video
    from handkb.networks.mano_file import read_mano
    from handkb.robot.retargeter import Retargeter
    from handkb.robot.robot_hand import RobotHand
    from handkb.track.tracker import Tracker, track_video
    from handkb.track.views import ViewsTracker

__all__ = [
    *("CheckpointError", "DependencyError", "DownloadError", "HandkbError", "InputError"),
    *("Camera", "Hand", "HandEstimator", "HandMesh", "Retargeter", "RobotHand", "Tracker", "ViewsTracker"),
    *("export_hands", "read_camera", "read_mano", "read_photo", "read_rig", "read_video", "track_video"),
    *("BONES", "draw_hands"),
]
__version__ = "0.1.0"
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it when it is imported.

_MODULES = {
    "estimate.estimator": ["HandEstimator"],
    "estimate.hand": ["Hand"],
    "export.exports": ["export_hands"],
    "export.overlay": ["draw_hands"],
    "hand.camera": ["Camera"],
    "hand.camera_rig": ["read_rig"],
    "hand.rig": ["HandMesh"],
    "hand.skeleton": ["BONES"],
    "imaging.photo": ["read_photo"],
    "imaging.video": ["read_camera", "read_video"],
    "networks.mano_file": ["read_mano"],
    "robot.retargeter": ["Retargeter"],
    "robot.robot_hand": ["RobotHand"],
    "track.tracker": ["Tracker", "track_video"],
    "track.views": ["ViewsTracker"],
}


def __getattr__(name: str) -> Any:
    """A module loads only when one of its names is asked for."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"handkb.{module}"), name)
    raise AttributeError(f"module 'handkb' has no attribute {name!r}")
