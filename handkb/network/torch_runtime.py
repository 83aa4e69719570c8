"""Running any checkpoint in torch, on any device. It is also what `export` traces."""

from collections.abc import Sequence

import numpy as np
import roma
import torch
from torch import Tensor, nn

from handkb.hand.model import HandModel
from handkb.hand.posing import pose_hand
from handkb.imaging.crop import Image
from handkb.network.checkpoint import load_network
from handkb.network.encoders import LandmarkEncoder, frozen_module
from handkb.network.hand_network import OFFSET_UNIT_M, HandNetwork
from handkb.network.manifest import Manifest
from handkb.network.runtime import Answer, Posture, Rig, answers


class Readout(nn.Module):
    """From the network's input to the fields of `Answer`, each with the batch first."""

    def __init__(self, network: HandNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, encoded: Tensor) -> tuple[Tensor, ...]:
        prediction, hand = self.network({self.network.input: encoded}), self.network.hand
        estimate, members_m = prediction.estimate, prediction.skeleton.keypoints_m
        pose, shape = estimate.pose.mean(0), estimate.shape.mean(0)
        joints_m, rotations = hand.skeleton(pose, shape)
        each = (estimate.pose, members_m, estimate.rotation, estimate.scale, estimate.project(members_m))
        sigmas = (estimate.sigma, 1 * estimate.sigma if estimate.depth_sigma is None else estimate.depth_sigma)
        members = (values.transpose(0, 1) for values in (*each, *sigmas))
        return pose, shape, joints_m, hand.mesh(pose, shape), *members, rotations


class Poser(nn.Module):
    """From 45 angles and the shape to the fields of `Posture`."""

    def __init__(self, hand: HandModel) -> None:
        super().__init__()
        self.hand = hand

    def forward(self, values: Tensor) -> tuple[Tensor, ...]:
        pose, shape = self.hand.limits.clamp(values[:45].view(15, 3)), values[45:]
        joints_m, rotations = self.hand.skeleton(pose, shape)
        return pose, joints_m, self.hand.mesh(pose, shape), rotations


def encoder_of(network: HandNetwork, manifest: Manifest) -> nn.Module:
    """From crops to the network's input."""
    if network.projection is None:
        return nn.Identity()
    if network.stages is not None:
        return LandmarkEncoder(manifest.architecture.tuned_stages)
    return nn.Sequential(frozen_module(manifest.architecture.encoder, manifest.imagenet), network.projection)


def rig_of(hand: HandModel, label_offsets: Tensor | None = None) -> Rig:
    straight = pose_hand(hand, np.zeros((15, 3)), np.zeros(10), np.eye(4))
    nearness = (np.linalg.norm(straight.vertices_m[:, None] - straight.joints_m, axis=-1) + 1e-3) ** -4
    low, high = (bound.cpu().double().numpy() for bound in (hand.limits.low, hand.limits.high))
    offsets_m = np.zeros((21, 3)) if label_offsets is None else OFFSET_UNIT_M * label_offsets.mean((0, 1)).numpy()
    shares, skinning = nearness / nearness.sum(1, keepdims=True), np.asfortranarray(hand.skinning().numpy())
    return Rig(straight.faces, low, high, shares, _axes(hand), skinning, offsets_m, hand.spheres())


def _axes(hand: HandModel) -> np.ndarray:
    """An angle of one radian alone gives its axis. Two together show which of them the other one turns."""
    alone = torch.eye(45).view(15, 3, 15, 3)
    poses = torch.cat([alone, alone[:, :2].sum(1, keepdim=True)], 1)
    own = hand.skeleton(poses, torch.zeros(15, 4, 10)).rotations[torch.arange(15), :, torch.arange(1, 16)]
    flexion_first = (own[:, 0] @ own[:, 1] - own[:, 3]).abs().amax((1, 2)) < 1e-3
    with_parent = torch.stack([flexion_first, ~flexion_first, ~flexion_first], 1)[:, None]
    axes = roma.rotmat_to_rotvec(own[:, :3]).mT
    return np.asarray(torch.stack([axes * with_parent, axes * ~with_parent]).double().numpy())


class TorchRuntime:
    """Checkpoints that were trained on one feature cache can read each other's rows."""

    def __init__(self, manifest: Manifest, device: torch.device) -> None:
        network = load_network(manifest)
        self.hand_model = manifest.hand
        self.rig, self._device = rig_of(network.hand, network.label_offsets), device
        self._encoder, self._readout = encoder_of(network, manifest).to(device), Readout(network).to(device)

    @torch.no_grad()
    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        return np.asarray(self._encoder(torch.from_numpy(np.stack(crops)).to(self._device)).cpu().numpy())

    @torch.no_grad()
    def answer(self, encoded: np.ndarray) -> list[Answer]:
        return answers([output.cpu().numpy() for output in self._readout(torch.from_numpy(encoded).to(self._device))])

    @torch.no_grad()
    def posture(self, pose: np.ndarray, shape: np.ndarray) -> Posture:
        values = torch.tensor(np.append(pose, shape), dtype=torch.float32, device=self._device)
        return Posture(*(output.cpu().double().numpy() for output in Poser(self._readout.network.hand)(values)))
