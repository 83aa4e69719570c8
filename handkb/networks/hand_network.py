"""The ensemble: an encoder, a neck and a regressor for each member, ending in the hand model's keypoints."""

from pathlib import Path
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.task import Tensors
from handkb.hand.skeleton import BONE_VALUES
from handkb.networks.encoders import FROZEN_CHANNELS, RESNET_FEATURES, ResNet
from handkb.networks.hand_model import HandModel, Skeleton
from handkb.networks.neck import NECK_FEATURES, Heatmaps, PosePooling, SpatialNeck
from handkb.networks.regressor import Estimate, FleshHead, Projection, Regressor
from handkb.networks.tuned_stages import Stages
from handkb.runtime.architecture import TUNED_CONVOLUTIONS, Architecture
from handkb.runtime.graphs import LANDMARK_MAPS

_POOLED_CELLS = 2
"""The pooled neck averages a feature map down to this many cells a side."""


class HandPrediction(NamedTuple):
    estimate: Estimate
    skeleton: Skeleton
    embedding: Float[Tensor, "#members batch features"]
    heatmaps: Heatmaps | None

    @property
    def outputs(self) -> Float[Tensor, "members batch 45"]:
        return self.estimate.pose.flatten(-2)


class HandNetwork(nn.Module):
    """Takes `crops` if its trunk is trained, `maps` if it has tuned stages, and else projected `features`."""

    def __init__(self, architecture: Architecture, hand: HandModel) -> None:
        super().__init__()
        self.architecture, self.hand = architecture, hand
        members, channels = architecture.members, architecture.channels
        frozen = architecture.trunk == "frozen"
        trunks = {"frozen": 0, "shared": 1, "separate": members}[architecture.trunk]
        self.trunks = nn.ModuleList(ResNet(recompute=trunks > 1) for _ in range(trunks))
        self.projection = Projection(FROZEN_CHANNELS[architecture.encoder], channels) if frozen else None
        spatial, tuned = architecture.neck == "spatial", architecture.tuned_stages
        self.neck = SpatialNeck(channels) if spatial and not tuned else None
        self.stages = Stages(-TUNED_CONVOLUTIONS[tuned - 1]) if tuned else None
        self.pooling = (
            PosePooling(LANDMARK_MAPS[-1][0], self.stages.channels, channels) if spatial and self.stages else None
        )
        self.input = "crops" if trunks else "maps" if tuned else "features"
        if not frozen:
            features = RESNET_FEATURES
        elif self.neck is not None:
            features = NECK_FEATURES
        else:
            features = channels * (1 if architecture.encoder == "landmark" else _POOLED_CELLS**2)
        scale, wrist_y = (8.0 / architecture.zoom, 0.6) if architecture.framing == "upright" else (6.0, 0.3)
        self.regressor = Regressor(
            members,
            features,
            architecture.hidden,
            architecture.iterations,
            hand.limits,
            scale,
            wrist_y,
            architecture.depth_sigma,
        )
        self.flesh = FleshHead(members, features) if architecture.flesh == "learnt" else None
        # Where the labeller puts each keypoint, from the model's joint, in the frame of the bone that ends there.
        self.label_offsets = nn.Parameter(torch.zeros(members, 1, 21, 3)) if architecture.label_offsets else None

    def load_imagenet(self, weights: Path | None = None) -> None:
        for trunk in self.trunks:
            assert isinstance(trunk, ResNet)
            trunk.load_imagenet(weights)

    def forward(self, inputs: Tensors) -> HandPrediction:
        features, heatmaps = self._encode(inputs)
        estimate = self.regressor(features)
        if self.flesh is not None:
            estimate = self.flesh(features, estimate)
        count = BONE_VALUES if self.architecture.flesh == "lean" else self.hand.shape_values
        estimate = estimate._replace(shape=nn.functional.pad(estimate.shape, (0, count - estimate.shape.shape[-1])))
        with torch.autocast(features.device.type, enabled=False):
            return HandPrediction(estimate, self.hand.skeleton(estimate.pose, estimate.shape), features, heatmaps)

    def _encode(self, inputs: Tensors) -> tuple[Float[Tensor, "#members batch features"], Heatmaps | None]:
        if self.trunks:
            return torch.stack([trunk(inputs["crops"]) for trunk in self.trunks]), None
        if self.stages is not None and self.projection is not None:
            fine, coarse = self.stages(inputs["maps"].float())
            features = self.projection(self.stages.pooled(coarse))
            local, heatmaps = (0, None) if self.pooling is None else self.pooling(fine, coarse)
            return (features + local)[None], heatmaps
        features = inputs["features"].float()
        if self.neck is not None:
            vector, heatmaps = self.neck(features)
            return vector[None], heatmaps
        if features.ndim == 4:
            pooled = nn.functional.adaptive_avg_pool2d(features.permute(0, 3, 1, 2), _POOLED_CELLS)
            features = 3 * pooled.flatten(1)  # Averaging has shrunk them to about a third.
        return features[None], None
