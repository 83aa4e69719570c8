"""Running any checkpoint in torch, on any device. It is also what `export` traces."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from handkb.hand.model import HandModel
from handkb.hand.posing import pose_hand
from handkb.imaging.crop import Image
from handkb.network.checkpoint import load_network
from handkb.network.encoders import frozen_module
from handkb.network.hand_network import HandNetwork
from handkb.network.manifest import Manifest
from handkb.network.runtime import Answer, Rig, answers


class Readout(nn.Module):
    """From the network's input to the fields of `Answer`, each with the batch first."""

    def __init__(self, network: HandNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, encoded: Tensor) -> tuple[Tensor, ...]:
        prediction, hand = self.network({"crops" if self.network.trunks else "features": encoded}), self.network.hand
        estimate, members_m = prediction.estimate, prediction.skeleton.keypoints_m
        pose, shape = estimate.pose.mean(0), estimate.shape.mean(0)
        mean = (pose, shape, hand.skeleton(pose, shape).keypoints_m, hand.mesh(pose, shape))
        each = (estimate.pose, members_m, estimate.rotation, estimate.scale, estimate.project(members_m))
        return *mean, *(values.transpose(0, 1) for values in (*each, estimate.sigma))


def encoder_of(network: HandNetwork, manifest: Manifest) -> nn.Module:
    """From crops to the network's input."""
    if network.projection is None:
        return nn.Identity()
    return nn.Sequential(frozen_module(manifest.architecture.encoder, manifest.imagenet), network.projection)


def rig_of(hand: HandModel) -> Rig:
    straight = pose_hand(hand, np.zeros((15, 3)), np.zeros(10), np.eye(4))
    nearness = (np.linalg.norm(straight.vertices_m[:, None] - straight.joints_m, axis=-1) + 1e-3) ** -4
    low, high = (bound.cpu().double().numpy() for bound in (hand.limits.low, hand.limits.high))
    return Rig(straight.faces, low, high, nearness / nearness.sum(1, keepdims=True))


class TorchRuntime:
    """Checkpoints that were trained on one feature cache can read each other's rows."""

    def __init__(self, manifest: Manifest, device: torch.device) -> None:
        network = load_network(manifest)
        self.rig, self._device = rig_of(network.hand), device
        self._encoder, self._readout = encoder_of(network, manifest).to(device), Readout(network).to(device)

    @torch.no_grad()
    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        return np.asarray(self._encoder(torch.from_numpy(np.stack(crops)).to(self._device)).cpu().numpy())

    @torch.no_grad()
    def answer(self, encoded: np.ndarray) -> list[Answer]:
        return answers([output.cpu().numpy() for output in self._readout(torch.from_numpy(encoded).to(self._device))])
