"""What the estimator says about one hand."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from handkb.hand.camera import Camera
from handkb.hand.skeleton import Side


class Angle(NamedTuple):
    """Degrees from the straight finger, with a 90 % interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Hand:
    """Metres in the camera's frame (x right, y down, z forward), and pixels of the upright photo."""

    side: Side
    """The person's own."""
    score: float
    """Confidence that this is a hand."""
    keypoints_px: Float[np.ndarray, "21 2"]
    joints_m: Float[np.ndarray, "21 3"]
    vertices_m: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]
    joint_radius_mm: Float[np.ndarray, "21"]
    """The truth lies within it 90 % of the time, after similarity alignment."""
    vertex_radius_mm: Float[np.ndarray, " vertices"]
    keypoint_radius_px: Float[np.ndarray, "21"]
    epistemic_mm: float
    """Root mean square distance of the members' aligned joints from the answer."""
    angles_deg: dict[str, Angle]
    pose: Float[np.ndarray, "15 3"]
    """Flexion, abduction and twist, in radians."""
    shape: Float[np.ndarray, "10"]
    T_camera_wrist: Float[np.ndarray, "4 4"]
    camera: Camera
    member_poses: Float[np.ndarray, "members 15 3"]
    """`pose` is their mean."""

    def __repr__(self) -> str:
        return f"Hand(side={self.side!r}, score={self.score:.2f}, epistemic_mm={self.epistemic_mm:.1f}, ...)"
