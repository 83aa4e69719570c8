"""Running any checkpoint in torch, on any device. It is also what `export` traces."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from handkb.hand.rig import OpenRig, PosedSkeleton, Rig
from handkb.imaging.crop import Image
from handkb.networks.checkpoint import load_network
from handkb.networks.encoders import frozen_module
from handkb.networks.hand_model import TorchRig
from handkb.networks.hand_network import HandNetwork
from handkb.networks.open_hand import load_hand
from handkb.networks.tuned_stages import LandmarkEncoder
from handkb.runtime.architecture import OFFSET_UNIT_M
from handkb.runtime.ensemble import EnsembleOutput
from handkb.runtime.manifest import Manifest


class Readout(nn.Module):
    """From the network's input to the fields of `PosedSkeleton` and then those of the members, the batch first."""

    def __init__(self, network: HandNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, encoded: Tensor) -> tuple[Tensor, ...]:
        prediction, hand = self.network({self.network.input: encoded}), self.network.hand
        estimate, members_m = prediction.estimate, prediction.skeleton.keypoints_m
        pose, shape = estimate.pose.mean(0), estimate.shape.mean(0)
        each = (estimate.pose, members_m, estimate.rotation, estimate.scale, estimate.project(members_m))
        sigmas = (estimate.sigma, 1 * estimate.sigma if estimate.depth_sigma is None else estimate.depth_sigma)
        return pose, shape, *hand.skeleton(pose, shape), *(values.transpose(0, 1) for values in (*each, *sigmas))


def encoder_of(network: HandNetwork, manifest: Manifest) -> nn.Module:
    """From crops to the network's input."""
    if network.projection is None:
        return nn.Identity()
    if network.stages is not None:
        return LandmarkEncoder(manifest.architecture.tuned_stages)
    return nn.Sequential(frozen_module(manifest.architecture.encoder, manifest.imagenet), network.projection)


class TorchRuntime:
    """Checkpoints that were trained on one feature cache can read each other's rows."""

    def __init__(self, manifest: Manifest, device: torch.device) -> None:
        network = load_network(manifest)
        self._device = device
        self.rig: Rig = TorchRig(load_hand(manifest.mano)) if manifest.mano else OpenRig()
        if network.label_offsets is not None:
            self.rig.label_offsets_m = OFFSET_UNIT_M * network.label_offsets.mean((0, 1)).numpy()
        self._encoder, self._readout = encoder_of(network, manifest).to(device), Readout(network).to(device)

    @torch.no_grad()
    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        return np.asarray(self._encoder(torch.from_numpy(np.stack(crops)).to(self._device)).cpu().numpy())

    @torch.no_grad()
    def regress(self, encoded: np.ndarray) -> list[EnsembleOutput]:
        batches = (batch.cpu().double().numpy() for batch in self._readout(torch.from_numpy(encoded).to(self._device)))
        return [EnsembleOutput(PosedSkeleton(*row[:4]), *row[4:]) for row in zip(*batches, strict=True)]
