"""From a hand's parameters to its joints and mesh in the camera's frame."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from handkb.hand.skeleton import Side

if TYPE_CHECKING:
    from handkb.hand.model import HandModel


class PosedHand(NamedTuple):
    joints_m: Float[np.ndarray, "21 3"]
    vertices_m: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]

    def placed(self, T_camera_wrist: Float[np.ndarray, "4 4"], side: Side) -> "PosedHand":
        """From a right hand in the wrist's frame."""
        linear, translation = T_camera_wrist[:3, :3] @ reflection(side), T_camera_wrist[:3, 3]
        faces = self.faces[:, ::-1] if side == "left" else self.faces
        return PosedHand(self.joints_m @ linear.T + translation, self.vertices_m @ linear.T + translation, faces.copy())


def reflection(side: Side) -> Float[np.ndarray, "3 3"]:
    """A left hand is the right one with x negated in the wrist's frame. Its angles keep their meaning."""
    return np.diag([-1.0 if side == "left" else 1.0, 1, 1])


def pose_hand(
    model: "HandModel",
    pose: Float[np.ndarray, "15 3"],
    shape: Float[np.ndarray, "10"],
    T_camera_wrist: Float[np.ndarray, "4 4"],
    side: Side = "right",
) -> PosedHand:
    angles, values = (model.template.new_tensor(np.array(x)) for x in (pose, shape))
    parts = (model.skeleton(angles, values).keypoints_m, model.mesh(angles, values), model.faces)
    return PosedHand(*(part.cpu().numpy() for part in parts)).placed(np.asarray(T_camera_wrist), side)
