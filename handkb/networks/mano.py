"""The user's MANO hand, skinned by smplx, with KNOWN-Hand's frames and limits and FreiHAND's keypoints."""

from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Float
from smplx.lbs import lbs
from torch import Tensor

from handkb.hand.limits import LimitTable, Range
from handkb.hand.skeleton import BENDING_JOINTS, FINGERS
from handkb.networks.hand_model import HandModel, JointLimits, Pose, Shape, Skeleton, chain
from handkb.networks.mano_file import PARENTS, read_mano

TIP_VERTICES = (744, 320, 443, 555, 672)
FREIHAND_ORDER = (0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20)
"""Of MANO's 16 joints followed by the five tips."""

KNOWN_HAND: dict[str, tuple[Range, Range, tuple[float, float, float]]] = {
    "index_mcp": ((-40, 5), (-30, 90), (0, -6, 10)),
    "index_pip": ((0, 0), (0, 110), (0, 1, -5)),
    "index_dip": ((0, 0), (-45, 90), (0, -10, 0)),
    "middle_mcp": ((-20, 15), (-20, 100), (0, 10, 2)),
    "middle_pip": ((0, 0), (0, 110), (0, 10, -2)),
    "middle_dip": ((0, 0), (-20, 85), (0, 10, 10)),
    "little_mcp": ((-10, 45), (-30, 100), (30, 35, 10)),
    "little_pip": ((0, 0), (0, 100), (20, 42, 8)),
    "little_dip": ((0, 0), (-40, 90), (15, 45, 8)),
    "ring_mcp": ((-20, 20), (-20, 90), (0, 12, 5)),
    "ring_pip": ((0, 0), (0, 110), (0, 25, -5)),
    "ring_dip": ((0, 0), (-10, 80), (0, 25, 15)),
    "thumb_cmc": ((-90, 20), (-45, 45), (30, -75, -35)),
    "thumb_mcp": ((-100, 0), (0, 0), (20, -45, -30)),
    "thumb_ip": ((-90, 45), (0, 0), (20, -45, -30)),
}
"""In MANO's joint order and in degrees: the range about y, the range about z, and the frame's x, y and z angles.

A finger flexes about z and abducts about y. The thumb flexes about -y and abducts about z. Twist is about x.
"""
LIMITS: LimitTable = {
    joint: ((-y[1], -y[0]), z, (0, 0)) if joint.startswith("thumb") else (z, y, (0, 0))
    for joint, (y, z, _) in KNOWN_HAND.items()
}
CLOSING_DEG = dict.fromkeys(["thumb_cmc", *(f"{finger}_mcp" for finger in FINGERS[1:])], 70.0)

_FINGER_YXZ = [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
_THUMB_YXZ = [[-1, 0, 0], [0, 0, 1], [0, 1, 0]]


class Mano(HandModel):
    name = "mano"
    shapedirs: Tensor
    posedirs: Tensor
    regressor: Tensor
    hands_mean: Tensor
    frames: Tensor
    to_yxz: Tensor
    mano_order: Tensor
    keypoint_regressor: Tensor
    R_wrist_mano: Tensor
    """MANO's fingers lie along -x and its palm faces -y."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        arrays = {name: torch.from_numpy(array).float().contiguous() for name, array in read_mano(path).items()}
        self.file, self.limits = path, JointLimits(LIMITS, CLOSING_DEG)
        self._parents = torch.tensor(PARENTS)  # Not a buffer: smplx reads it in a Python loop, so it stays on the host.
        frames = torch.tensor([KNOWN_HAND[joint][2] for joint in BENDING_JOINTS], dtype=torch.float32).deg2rad()
        tips = torch.eye(len(arrays["v_template"]))[list(TIP_VERTICES)]
        self.keep(
            template=arrays["v_template"],
            shapedirs=arrays["shapedirs"],
            posedirs=arrays["posedirs"].flatten(0, 1).T.contiguous(),
            regressor=arrays["J_regressor"],
            weights=arrays["weights"],
            hands_mean=arrays["hands_mean"],
            faces=arrays["f"].long(),
            frames=roma.euler_to_rotmat("YXZ", frames[:, [1, 0, 2]]),
            to_yxz=torch.tensor([_THUMB_YXZ] * 3 + [_FINGER_YXZ] * 12, dtype=torch.float32),
            mano_order=torch.tensor([BENDING_JOINTS.index(joint) for joint in KNOWN_HAND]),
            keypoint_regressor=torch.cat([arrays["J_regressor"], tips])[list(FREIHAND_ORDER)],
            R_wrist_mano=torch.tensor([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]]),
        )

    def skinning(self) -> Float[Tensor, "778 16"]:
        return self.weights[:, [0, *(1 + self.mano_order.argsort()).tolist()]]

    def local_rotations(self, pose: Pose) -> Float[Tensor, "*n 15 3 3"]:
        """F^T Ry Rx Rz F, in MANO's axes and in this project's joint order. No mean pose is added."""
        yxz = (self.to_yxz * pose[..., None, :]).sum(-1)
        return self.frames.mT @ roma.euler_to_rotmat("YXZ", yxz) @ self.frames

    def skin(self, local: Float[Tensor, "*n 15 3 3"], shape: Shape) -> Float[Tensor, "*n 778 3"]:
        """Vertices in MANO's own frame, with no global rotation."""
        fingers = local.index_select(-3, self.mano_order).reshape(-1, 15, 3, 3)
        root = torch.eye(3, device=local.device).expand(len(fingers), 1, 3, 3)
        model = (self.template, self.shapedirs, self.posedirs, self.regressor, self._parents, self.weights)
        vertices, _ = lbs(shape.reshape(-1, 10), torch.cat([root, fingers], 1), *model, pose2rot=False)
        return vertices.reshape(*local.shape[:-3], -1, 3)

    def mesh_of_smplx(self, global_orient: np.ndarray, hand_pose: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """Vertices from the wrist, for smplx's parameters with `flat_hand_mean=False` and no PCA."""
        turn, pose, shape = map(self.template.new_tensor, (global_orient, hand_pose, betas))
        local = roma.rotvec_to_rotmat((pose + self.hands_mean).view(15, 3))[self.mano_order.argsort()]
        wrist = self.regressor[0] @ (self.template + self.shapedirs @ shape)
        return np.asarray(((self.skin(local, shape) - wrist) @ roma.rotvec_to_rotmat(turn).T).double().numpy())

    def skeleton(self, pose: Pose, shape: Shape) -> Skeleton:
        """As in FreiHAND, joints are regressed from the posed mesh, and tips are vertices."""
        local = self.local_rotations(pose)
        keypoints = self.keypoint_regressor @ self.skin(local, shape) @ self.R_wrist_mano.T
        return Skeleton(keypoints - keypoints[..., :1, :], chain(self.R_wrist_mano @ local @ self.R_wrist_mano.T))

    def mesh(self, pose: Pose, shape: Shape) -> Float[Tensor, "*n 778 3"]:
        vertices = self.skin(self.local_rotations(pose), shape) @ self.R_wrist_mano.T
        return vertices - self.regressor[:1] @ vertices
