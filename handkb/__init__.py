"""One photo in; for each hand a 3D mesh that obeys anatomy, and how far to trust each joint."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from handkb.core.errors import CheckpointError, DownloadError, HandkbError, InputError

if TYPE_CHECKING:
    from handkb.inference.estimator import HandEstimator
    from handkb.inference.result import Hand
    from handkb.inference.tracking import Tracker, track_video

__all__ = [
    "CheckpointError",
    "DownloadError",
    "Hand",
    "HandEstimator",
    "HandkbError",
    "InputError",
    "Tracker",
    "track_video",
]
__version__ = "0.1.0"

_LAZY = {
    "HandEstimator": "handkb.inference.estimator",
    "Hand": "handkb.inference.result",
    "Tracker": "handkb.inference.tracking",
    "track_video": "handkb.inference.tracking",
}


def __getattr__(name: str) -> Any:
    """Torch loads only when it is needed."""
    if name not in _LAZY:
        raise AttributeError(f"module 'handkb' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
