"""The graph from a posterior to the mesh and the bounds that the user gets."""

import math
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor, nn

from handkb.estimate import finish, posterior
from handkb.export.colours import STOPS_MM, radius_colours
from handkb.hand.conventions import joint_map
from handkb.hand.rig import OpenRig
from handkb.runtime.calibration import Calibration, Factors
from handkb.web.algebra import (
    TIPS,
    Named,
    bone_length_m,
    length,
    projected,
    tensor,
)


class Finishing(nn.Module):
    def __init__(self, calibration: Calibration) -> None:
        super().__init__()
        self.calibration, self.rig = calibration, OpenRig()

    def finish(
        self,
        pose: Tensor,
        joints_m: Tensor,
        vertices_m: Tensor,
        gaps_m: Tensor,
        linear: Tensor,
        shift_m: Tensor,
        covariance: Tensor,
        angle_sigmas: Tensor,
        members_m2: Tensor,
        share: Tensor,
        depth_move: Tensor,
        forearm: Tensor,
        forearm_sigma: Tensor,
        occlusion: Tensor,
        camera: Tensor,
        size_px: Tensor,
        length_m: Tensor,
        focal_sigma: Tensor,
    ) -> Named:
        """`finish`, up to the verdict. A `length_m` of zero is one that was not measured."""
        factors, two_sided = self.calibration.factors.get("photo", Factors()), finish.TWO_SIDED
        scale = torch.where(length_m > 0, length_m / bone_length_m(joints_m), 1)
        joints_m, vertices_m = (scale * (points_m @ linear.T + shift_m) for points_m in (joints_m, vertices_m))
        all_mm2, floor_mm2 = (1000 * scale).square() * covariance, (factors.floor_mm * scale).square()
        own_mm2 = all_mm2.flatten()[torch.tensor(posterior.blocks(np.arange(63 * 63)))] + floor_mm2 * torch.eye(3)
        own_mm2 = own_mm2 * (2 * math.log(factors.growth) * occlusion).exp()
        axes_mm2 = own_mm2.flatten(1)[:, ::4]
        joint_mm = factors.joint * _radius(own_mm2, axes_mm2.sum(1))
        vertex_mm = (joint_mm.square()[None] @ tensor(self.rig.vertex_shares.T))[0].sqrt()
        across_px = camera[0] * axes_mm2[:, :2].sum(1).sqrt() / (1000 * joints_m[:, 2])
        reaches = factors.angle * two_sided * (angle_sigmas.square() + math.radians(factors.floor_deg) ** 2).sqrt()
        low = torch.minimum(torch.maximum(pose - reaches, tensor(self.rig.low_rad)), pose)
        high = torch.maximum(torch.minimum(pose + reaches, tensor(self.rig.high_rad)), pose)
        x, y, z = forearm
        wrist = torch.stack([torch.atan2(-z, y), x.clamp(-1, 1).asin()])[:, None]
        wrist = wrist + self.calibration.forearm * two_sided * forearm_sigma * tensor([0, -1, 1])
        gaps_mm, tips = 1000 * (scale * gaps_m), tensor(np.kron(TIPS, np.eye(3)))
        gaps_mm = gaps_mm * (gaps_mm > 1000 * finish.TOUCH_M / 2)
        apart_mm = (((tips @ all_mm2) * tips).reshape(4, -1).sum(1) / 3 + 2 * floor_mm2).sqrt()
        pinch_mm = gaps_mm[:, None] + factors.pinch * two_sided * apart_mm[:, None] * tensor([0, -1, 1])
        fist_sigma = finish.FIST_SIGMA * pose[3:, :1].reshape(4, 3)[:, :2].sum(1).mean(0, True) / math.pi
        length_sigma = torch.where(length_m > 0, finish.LENGTH_SIGMAS[1], finish.LENGTH_SIGMAS[0])
        fit_reach = self.calibration.wrist * share + depth_move
        reach = length(torch.cat([fit_reach, two_sided * torch.cat([fist_sigma, length_sigma, focal_sigma])]))
        theirs_m = tensor(joint_map(self.rig.name, "mediapipe")) @ joints_m
        depths = (theirs_m[:, 2:] / theirs_m[0, 2] - 1) * camera[0] / size_px[0]
        ramps = ((vertex_mm[:, None] - tensor(STOPS_MM[:-1])) / tensor(np.diff(STOPS_MM))).clamp(0, 1)
        colours = radius_colours(np.array(STOPS_MM)) / 255
        epistemic_mm2 = (1000 * scale).square() * members_m2.sum(1).mean(0)
        return {
            "keypoints_px": projected(joints_m, camera),
            "landmarks": torch.cat([(projected(theirs_m, camera) + 0.5) / size_px, depths], 1),
            "joints_m": joints_m,
            "vertices_m": vertices_m,
            "joint_covariance_mm2": factors.joint**2 * own_mm2,
            "joint_radius_mm": joint_mm,
            "vertex_radius_mm": vertex_mm,
            "vertex_colours": ramps @ tensor(np.diff(colours, axis=0)) + tensor(colours[0]),
            "depth_radius_mm": factors.depth * two_sided * axes_mm2[:, 2].sqrt(),
            "keypoint_radius_px": factors.keypoint * math.sqrt(-math.log(1 - finish.LEVEL)) * across_px,
            "angles_deg": math.degrees(1) * torch.stack([pose, low, high], -1),
            "wrist_deg": math.degrees(1) * wrist,
            "pinch_mm": pinch_mm.clamp(min=0),
            "wrist_depth_m": joints_m[0, 2] * (reach * tensor([0, -1, 1])).exp(),
            "epistemic_mm": epistemic_mm2.sqrt(),
            "aleatoric_mm": ((all_mm2 * torch.eye(63)).sum((0, 1)) / 21 - epistemic_mm2).clamp(min=0).sqrt(),
            "scale": scale,
            "placement": torch.cat([torch.cat([linear, scale * shift_m[:, None]], 1), tensor([[0, 0, 0, 1]])]),
        }


def _radius(covariances: Tensor, traces: Tensor) -> Tensor:
    """`finish.radius`."""
    spread = 2 * covariances.square().sum((1, 2)) / (9 * traces.square())
    return (traces * (1 - spread + NormalDist().inv_cdf(finish.LEVEL) * spread.sqrt()) ** 3).sqrt()
