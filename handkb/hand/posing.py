"""From a hand's parameters to its joints and mesh in the camera's frame."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int

from handkb.hand.model import HandModel
from handkb.hand.skeleton import Side


class PosedHand(NamedTuple):
    joints_m: Float[np.ndarray, "21 3"]
    vertices_m: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]


def reflection(side: Side) -> Float[np.ndarray, "3 3"]:
    """A left hand is the right one with x negated in the wrist's frame. Its angles keep their meaning."""
    return np.diag([-1.0 if side == "left" else 1.0, 1, 1])


def pose_hand(
    model: HandModel,
    pose: Float[np.ndarray, "15 3"],
    shape: Float[np.ndarray, "10"],
    T_camera_wrist: Float[np.ndarray, "4 4"],
    side: Side = "right",
) -> PosedHand:
    angles, values = (
        torch.tensor(np.asarray(x), dtype=torch.float32, device=model.faces.device) for x in (pose, shape)
    )
    transform = np.asarray(T_camera_wrist)
    linear, translation = transform[:3, :3] @ reflection(side), transform[:3, 3]
    joints, vertices = model.skeleton(angles, values).keypoints_m, model.mesh(angles, values)
    faces = (model.faces.flip(1) if side == "left" else model.faces.clone()).cpu().numpy()
    return PosedHand(
        joints.cpu().numpy() @ linear.T + translation, vertices.cpu().numpy() @ linear.T + translation, faces
    )
