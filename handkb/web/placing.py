"""The graphs from the network's answer to a posterior whose digits touch where they should, and nowhere overlap."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from handkb.estimate import finish, posterior, solve
from handkb.hand.kinematics import BONE_PARENTS, KEYPOINT_BONES, MOVES
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import JOINT_KEYPOINTS
from handkb.hand.wrist import UNKNOWN_RAD
from handkb.networks.open_hand import OpenHand
from handkb.runtime.calibration import Calibration
from handkb.web.algebra import (
    BONES,
    TIPS,
    Named,
    bone_length_m,
    crossing,
    inverse,
    length,
    orthogonal,
    projected,
    tensor,
    unaligned,
)

MAX_PAIRS = 128
"""Of spheres that one step pushes apart: the deepest."""


class Placing(nn.Module):
    def __init__(self, calibration: Calibration) -> None:
        super().__init__()
        self.calibration, self.rig, self.hand = calibration, OpenRig(), OpenHand()

    def skeleton(self, pose: Tensor, shape: Tensor) -> Named:
        """`Rig.within_limits`, `skin` and `nearest_skin`, and how deep the spheres overlap."""
        pose = self.hand.limits.clamp(pose)
        (joints_m, rotations), vertices_m = self.hand.skeleton(pose, shape), self.hand.mesh(pose, shape)
        pads_m = vertices_m[torch.tensor(self.rig.pads)]
        thumb_m, fingers_m = pads_m[0] - joints_m[4], pads_m[1:] - joints_m[4]
        # For each vertex of a finger, the square of its distance from each of the thumb's, less its own square.
        squares = torch.addmm((thumb_m * thumb_m).sum(1), fingers_m.flatten(0, 1), thumb_m.T, alpha=-2)
        squares = squares.unflatten(0, (4, -1))
        finger = (squares.amin(2) + (fingers_m * fingers_m).sum(2)).argmin(1) + len(thumb_m) * torch.arange(4)
        thumb = squares.flatten(0, 1).index_select(0, finger).argmin(1)
        nearest_m = torch.cat([pads_m[0].index_select(0, thumb), pads_m[1:].flatten(0, 1).index_select(0, finger)])
        return {
            "pose": pose,
            "joints_m": joints_m,
            "bone_rotations": rotations,
            "vertices_m": vertices_m,
            "nearest_m": nearest_m,
            "gaps_m": length(nearest_m[4:] - nearest_m[:4]),
            "tip_distances_m": length(tensor(TIPS) @ joints_m),
            "overlap_m": self._overlaps(joints_m, rotations)[1].amax(0, keepdim=True).clamp(min=0),
        }

    def _overlaps(self, joints_m: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The spheres' centres; and for each pair that can collide, their overlap and their numbers."""
        spheres = self.rig.spheres
        centres_m = tensor(spheres.from_keypoints) @ joints_m
        centres_m = centres_m + tensor(spheres.from_rotations) @ rotations.mT.reshape(48, 3)
        one, other = pairs = np.array(np.nonzero(np.triu(spheres.clearance_m)))
        ends_m = [centres_m.index_select(0, torch.tensor(each)) for each in pairs]
        return centres_m, tensor(spheres.clearance_m[one, other]) - length(ends_m[0] - ends_m[1]), torch.tensor(pairs)

    def _bending(self, joints_m: Tensor, rotations: Tensor, points_m: Tensor, bones: np.ndarray) -> Tensor:
        """`kinematics.bending`."""
        parents = rotations.index_select(0, torch.tensor(BONE_PARENTS))
        axes = parents @ tensor(self.rig.axes[0]) + rotations[1:] @ tensor(self.rig.axes[1])
        turns = crossing(axes.mT.reshape(45, 3))
        pivots_m = joints_m.index_select(0, torch.tensor(np.repeat(JOINT_KEYPOINTS[1:], 3)))
        moves = (points_m @ turns.permute(2, 1, 0).flatten(1)).reshape(-1, 3, 45)
        return (moves - (turns * pivots_m[:, None]).sum(2).T) * tensor(MOVES[bones, None])

    def posterior(
        self,
        joints_m: Tensor,
        bone_rotations: Tensor,
        tip_distances_m: Tensor,
        member_rotations: Tensor,
        member_keypoints: Tensor,
        member_forearms: Tensor,
        offsets_m: Tensor,
        root: Tensor,
        touching: Tensor,
        hidden: Tensor,
        crop: Tensor,
        camera: Tensor,
        size_px: Tensor,
    ) -> Named:
        """`posterior_of`. `crop` is the crop's centre, its size, and its `axes`."""
        members, axes = len(offsets_m), crop[3:].reshape(2, 2)
        keypoints_px = member_keypoints.mean(0) @ axes.T * (crop[2] / 2) + crop[:2]
        rays = (keypoints_px - camera[2:]) / camera[:2]
        to_camera = _facing(rays.mean(0))
        to_camera = torch.cat([to_camera[:, :2] @ axes, to_camera[:, 2:]], 1)
        turned_m = joints_m @ (linear := to_camera @ orthogonal(member_rotations.mean(0), 10)).T
        shift_m = _located(turned_m, rays)
        root = torch.cat([offsets_m.permute(1, 2, 0) / math.sqrt(members), root], -1)
        root = unaligned((to_camera @ root).reshape(63, -1), turned_m)
        covariance, beyond_px = root @ root.T, torch.maximum(-keypoints_px, keypoints_px - size_px).amax(1)
        hidden = torch.maximum(hidden, (beyond_px / (posterior.FINGER_WIDTH * crop[2])).clamp(0, 1))
        gain, unseen = self._angle_gain(joints_m, bone_rotations)
        gain = (gain.reshape(-1, 3) @ linear.T).reshape(45, 63)
        forearms, sigmas = member_forearms[:, :3], member_forearms[:, 3]
        forearm = (mean := forearms.mean(0)) / length(mean)
        arm_px = projected(posterior.FOREARM_M * (linear * forearm).sum(1) + shift_m, camera)
        shows_arm = (hidden[:1] < finish.HIDDEN) & (torch.minimum(arm_px, size_px - arm_px).amin(0, True) > 0)
        forearm_sigma = (sigmas.square().mean(0) + (forearms - mean).square().sum(1).mean(0) / 2).sqrt()
        return {
            "linear": linear,
            "shift_m": shift_m,
            "covariance": covariance,
            "angle_sigmas": (((gain @ covariance) * gain).sum(1) + unseen).sqrt().reshape(15, 3),
            "members_m2": root[:, :members].square().sum(1).reshape(21, 3),
            "share": ((root * root).sum((0, 1)) / 21).sqrt()[None] / bone_length_m(joints_m),
            "hidden": hidden,
            "touches": ((tip_distances_m <= posterior.NEAR_M) & (touching > self.calibration.touch_odds)).float(),
            "forearm": forearm,
            "forearm_sigma": torch.where(shows_arm, forearm_sigma, UNKNOWN_RAD),
        }

    def _angle_gain(self, joints_m: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
        bones_m = tensor(BONES) @ joints_m
        swings = (crossed := crossing(bones_m)) / (posterior.DIRECTION_RAD * bones_m.square().sum(1))[:, None, None]
        bends = tensor(BONES) @ self._bending(joints_m, rotations, joints_m, KEYPOINT_BONES).flatten(1)
        rows = swings @ torch.cat([bends.reshape(20, 3, 45), crossed], -1)
        flat, uniform = rows.reshape(60, 48), np.square(self.rig.high_rad - self.rig.low_rad).ravel() / 12
        inverted = inverse(flat.T @ flat + tensor(np.diag(np.append(1 / uniform, [1, 1, 1]))), 20)[:45]
        gain = inverted @ (tensor(BONES.T) @ (swings.mT @ rows).flatten(1)).reshape(63, 48).T
        return gain, (inverted[:, :45].square() / tensor(uniform)).sum(1)

    def contact(
        self,
        pose: Tensor,
        joints_m: Tensor,
        bone_rotations: Tensor,
        nearest_m: Tensor,
        angle_sigmas: Tensor,
        touches: Tensor,
        tips_m: Tensor,
    ) -> Named:
        """One step of `solve`: with the term `touches` for the fingers that have a 1, and without any, `collisions`."""
        centres_m, overlaps_m, pairs = self._overlaps(joints_m, bone_rotations)
        bones = np.concatenate([KEYPOINT_BONES, [3] * 4, [6, 9, 12, 15], self.rig.spheres.bones])
        points_m = torch.cat([joints_m, nearest_m, centres_m])
        moves = self._bending(joints_m, bone_rotations, points_m, bones)
        # Each point, and its Jacobian beside it.
        joints, skin, centres = torch.cat([points_m[..., None], moves], -1).split([21, 8, len(centres_m)])
        overlaps_m, deepest = overlaps_m.topk(MAX_PAIRS)
        one, other = (centres.index_select(0, each.index_select(0, deepest)) for each in pairs)
        tips = (tensor(TIPS) @ joints.flatten(1)).reshape(4, 3, 46)
        apart = torch.cat([skin[4:] - skin[:4], tips, one - other])
        distances_m = length(apart[..., 0]).clamp(min=1e-9)
        gaps_m, tip_distances_m = distances_m[:4], distances_m[4:8]
        misses_m = [(solve.SKIN_SIGMA_M - gaps_m).clamp(max=0), tips_m - tip_distances_m, overlaps_m - solve.AIM_M]
        pushed = (overlaps_m > solve.AIM_M) * (1 - touches.amax(0)) / (solve.OVERLAP_M - solve.AIM_M)
        weights = torch.cat([touches / solve.SKIN_SIGMA_M, touches / solve.TIP_SIGMA_M, pushed])
        rows = (apart[..., 0] * (weights / distances_m)[:, None])[:, None] @ apart[..., 1:]
        rows, misses = rows[:, 0], weights * torch.cat(misses_m)
        nudged = pose + 1e-5 * (misses[None] @ rows).sign().reshape(15, 3)
        free = (angle_sigmas * (self.hand.limits.clamp(nudged) == nudged)).flatten()
        rows = rows * free
        step = free * (misses[None] @ rows @ inverse(rows.T @ rows + torch.eye(45), 22))[0]
        return {"pose": pose + (step / (step.abs().amax(0) / solve.MAX_STEP_RAD).clamp(min=1)).reshape(15, 3)}


def _facing(ray: Tensor) -> Tensor:
    """`Camera.facing`."""
    z = (z := torch.cat([ray, torch.ones(1)])) / length(z)
    across = torch.cat([torch.eye(2) - z[:2, None] * z[:2] / (1 + z[2]), -z[None, :2]])
    return torch.cat([across, z[:, None]], 1)


def _located(points_m: Tensor, rays: Tensor) -> Tensor:
    """`Camera.locate`, whose least squares have this closed form."""
    misses_m, spread = rays * points_m[:, 2:] - points_m[:, :2], rays - rays.mean(0)
    depth_m = -(spread * misses_m).sum((0, 1)) / spread.square().sum((0, 1))
    return torch.cat([misses_m.mean(0) + depth_m * rays.mean(0), depth_m[None]])
