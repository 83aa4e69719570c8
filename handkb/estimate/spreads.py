"""An output's variances, before calibration: what the members disagree on, and what the photo does not show."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.error_cues import ANGLE_KEYPOINTS, Cues
from handkb.hand.kinematics import KEYPOINT_BONES, Twists, homogeneous, similarities
from handkb.hand.rig import Rig
from handkb.runtime import error_model
from handkb.runtime.ensemble import EnsembleOutput
from handkb.runtime.manifest import Calibration

UNSEEN_SHARE = 0.4
"""An angle of which nothing is seen keeps this share of the standard deviation of a uniform draw from its range."""


class Variances(NamedTuple):
    """Square metres after similarity alignment, and square radians."""

    joints: Float[np.ndarray, "21"]
    depths: Float[np.ndarray, "21"]
    """The part of `joints` that lies along the line of sight."""
    vertices: Float[np.ndarray, " vertices"]
    angles: Float[np.ndarray, "15 3"]


class Learnt(NamedTuple):
    """The error model's 90 % points."""

    joints_m: Float[np.ndarray, "21"]
    depths_m: Float[np.ndarray, "21"]
    keypoints_m: Float[np.ndarray, "21"]
    angles_rad: Float[np.ndarray, "15 2"]
    """Half the width of the intervals of flexion and abduction."""
    skews: Float[np.ndarray, "15 3"]
    """An interval reaches (1 - skew) times its half width below the angle, and (1 + skew) times above."""

    @classmethod
    def of(cls, weights: str, cues: Cues) -> "Learnt":
        points = np.exp(error_model.log_quantiles(error_model.from_text(weights), *cues).clip(-5, 5))
        below, above = np.radians([points[ANGLE_KEYPOINTS, 3::2], points[ANGLE_KEYPOINTS, 4::2]])
        skews = np.column_stack([(above - below) / (above + below), np.zeros(15)])
        joints_m, depths_m, keypoints_m = points[:, :3].T / 1000
        return cls(joints_m, np.minimum(depths_m, joints_m), keypoints_m, (above + below) / 2, skews)

    def parts(self, output: EnsembleOutput, rig: Rig) -> tuple[Variances, Variances]:
        """Epistemic and aleatoric: each bound is shared out as the members' own variances are.

        Joints do not show a twist, so no error of one can be learnt, and it keeps the members' own spread.
        """
        joints = output.epistemic_m2 / output.joint_spread_m**2
        spread_rad = output.angle_spread_rad(rig)
        angles = output.pose_variances / (spread_rad**2 + 1e-12)
        angles_rad = np.column_stack([self.angles_rad, Calibration.angle * spread_rad[:, 2]])

        def part(of_joints: np.ndarray, of_angles: np.ndarray) -> Variances:
            joints_m2, depths_m2 = of_joints * self.joints_m**2, of_joints * self.depths_m**2
            return Variances(joints_m2, depths_m2, rig.vertex_shares @ joints_m2, of_angles * angles_rad**2)

        return part(joints, angles), part(1 - joints, 1 - angles)


def through_kinematics(
    output: EnsembleOutput, hidden: Float[np.ndarray, "21"], rig: Rig
) -> tuple[Variances, Variances]:
    """Epistemic and aleatoric. Each is a covariance of the angles, carried to the points by the hand's Jacobian."""
    rotation, offsets_m = output.rotation, output.member_offsets_m
    twists = Twists.at(rig.axes, output.mean.joints_m, output.mean.bone_rotations)
    apart = (output.member_poses - output.mean.pose).reshape(-1, 45)
    roots = np.concatenate([apart.T / np.sqrt(len(apart)), _aleatoric_root(output, twists, rotation, hidden, rig)], 1)
    moves, members = twists.aligned(output.mean.joints_m) @ roots, len(apart)
    joints = (homogeneous(output.mean.joints_m)[:, None, None] @ moves[KEYPOINT_BONES])[:, :, 0]
    # A vertex's variance is a quadratic form in its place, and it blends the forms of its bones.
    points = np.ascontiguousarray(homogeneous(rig.skin(output.mean)).T, np.float32)
    products = (points[:, None] * points).reshape(16, -1)

    def part(columns: slice) -> Variances:
        bones = moves[..., columns].swapaxes(1, 2).reshape(16, 4, -1)
        forms = (bones @ bones.swapaxes(1, 2)).reshape(16, 16).astype(np.float32)
        return Variances(
            np.square(joints[..., columns]).sum((1, 2)),
            np.square(rotation[2] @ joints[..., columns]).sum(1),
            np.einsum("bv,vb->v", forms @ products, rig.skinning).astype(float),
            np.square(roots[:, columns]).sum(1).reshape(15, 3),
        )

    # The members' own joints are at hand, and hold their disagreement on the shape too.
    epistemic = part(slice(members))
    whole = output.epistemic_m2
    vertices = epistemic.vertices + rig.vertex_shares @ (whole - epistemic.joints).clip(0)
    depths = np.square(offsets_m @ rotation[2]).mean(0)
    return Variances(whole, depths, vertices, epistemic.angles), part(slice(members, None))


def _aleatoric_root(
    output: EnsembleOutput, twists: Twists, rotation: np.ndarray, hidden: np.ndarray, rig: Rig
) -> Float[np.ndarray, "45 45"]:
    """A square root of the angles' covariance, had each joint been measured with its sigmas, and a hidden one not."""
    sigmas_m = np.array([output.member_sigmas, output.member_depth_sigmas]) / output.member_scales
    across, along = np.square(sigmas_m).mean(1)
    weights = np.sqrt((1.001 - hidden)[:, None] / np.stack([across, across, along], 1))
    free = homogeneous(output.mean.joints_m) @ similarities(output.mean.joints_m.mean(0)).transpose(2, 1, 0).reshape(
        4, -1
    )
    moves = np.concatenate([twists.jacobian(output.mean.joints_m), free.reshape(21, 3, 7)], -1)
    rows = (weights[..., None] * (rotation @ moves)).reshape(63, -1)
    prior = np.append(12 / (np.square(UNSEEN_SHARE * (rig.high_rad - rig.low_rad)).ravel() + 1e-7), np.ones(7))
    return np.linalg.cholesky(np.linalg.inv(rows.T @ rows + np.diag(prior))[:45, :45])
