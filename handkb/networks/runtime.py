"""A checkpoint's networks in torch: what runs any of them on any device, and what the ONNX graphs are exported from."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from handkb.core.tensor_file import load_tensors, restore
from handkb.hand.rig import OpenRig, Rig
from handkb.hand.wrist import STRAIGHT, UNKNOWN_RAD
from handkb.imaging.crop import Image
from handkb.networks.checkpoint import load_network
from handkb.networks.encoders import frozen_module
from handkb.networks.errors import Answers, ErrorHead
from handkb.networks.hand_model import TorchRig
from handkb.networks.hand_network import HandNetwork
from handkb.networks.open_hand import load_hand
from handkb.networks.tuned_stages import LandmarkEncoder
from handkb.runtime.architecture import OFFSET_UNIT_M
from handkb.runtime.graphs import Arrays
from handkb.runtime.manifest import Manifest

OUTPUTS = (*Answers._fields, "rotation", "offsets_m", "root", "touching", "tips_m")


def answers(network: HandNetwork, encoded: Tensor) -> Answers:
    prediction = network({network.input: encoded})
    estimate, members_m = prediction.estimate, prediction.skeleton.keypoints_m
    pose, shape = estimate.pose.mean(0), estimate.shape.mean(0)
    each = (estimate.pose, members_m, estimate.rotation, estimate.scale, estimate.project(members_m))
    sigmas = (estimate.sigma, 1 * estimate.sigma if estimate.depth_sigma is None else estimate.depth_sigma)
    if estimate.forearm is None or estimate.forearm_sigma is None:
        forearms = pose.new_tensor([*STRAIGHT, UNKNOWN_RAD]).expand(*estimate.pose.shape[:2], 4)
    else:
        forearms = torch.cat([estimate.forearm, estimate.forearm_sigma[..., None]], -1)
    members = (x.transpose(0, 1) for x in (*each, *sigmas, forearms))
    return Answers(pose, shape, *network.hand.skeleton(pose, shape), *members)


class PosteriorNetwork(nn.Module):
    """From the encoder's features of a crop, and what the detector saw in it, to `OUTPUTS`."""

    def __init__(self, pose: HandNetwork, errors: ErrorHead) -> None:
        super().__init__()
        self.pose, self.errors = pose, errors

    def forward(self, encoded: Tensor, seen: Tensor, odds: Tensor) -> tuple[Tensor, ...]:
        cues = self.errors.cues(ensemble := answers(self.pose, encoded), seen, odds)
        return *ensemble, cues.rotation, cues.offsets_m, self.errors.root(cues), *self.errors.touches(cues)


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
        network, self._device = load_network(manifest), device
        self.rig: Rig = TorchRig(load_hand(manifest.mano)) if manifest.mano else OpenRig()
        if network.label_offsets is not None:
            self.rig.label_offsets_m = OFFSET_UNIT_M * network.label_offsets.mean((0, 1)).numpy()
        errors = ErrorHead(self.rig)
        if manifest.errors:
            restore(errors, load_tensors(manifest.errors.checked())[0], manifest.errors.path)
        self._encoder = encoder_of(network, manifest).to(device)
        self._network = PosteriorNetwork(network, errors).eval().to(device)

    @torch.no_grad()
    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        return np.asarray(self._encoder(torch.from_numpy(np.stack(crops)).to(self._device)).cpu().numpy())

    @torch.no_grad()
    def regress(self, encoded: np.ndarray, seen: np.ndarray, odds: np.ndarray) -> list[Arrays]:
        inputs = (torch.from_numpy(each).to(self._device) for each in (encoded, seen, odds))
        batches = (batch.cpu().double().numpy() for batch in self._network(*inputs))
        return [dict(zip(OUTPUTS, row, strict=True)) for row in zip(*batches, strict=True)]
