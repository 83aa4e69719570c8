"""Hands as a task of the core: joint limits are the knowledge, and 2D keypoints are the only labels."""

from dataclasses import dataclass
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.core.members import MemberLinear
from handkb.core.task import Tensors
from handkb.hand.model import HandModel, carry
from handkb.network.architecture import Architecture
from handkb.network.hand_network import OFFSET_UNIT_M, HandNetwork, HandPrediction
from handkb.network.projection import Projection


@dataclass(frozen=True)
class HandLoss:
    """Gaussian priors on what 2D labels alone would leave free."""

    shape_weight: float = 1.0
    """Precision of each shape value, for each example."""
    offset_weight: float = 2.0
    """Precision of each label offset in centimetres, for each example."""


@dataclass(frozen=True)
class HandTask:
    architecture: Architecture
    hand: HandModel
    loss: HandLoss = HandLoss()
    projection: Projection | None = None
    """The one with which a frozen encoder's features were cached."""
    imagenet: Path | None = None

    def build_model(self) -> HandNetwork:
        network = HandNetwork(self.architecture, self.hand)
        network.load_imagenet(self.imagenet)
        if network.projection is not None and self.projection is not None:
            network.projection.load_state_dict(self.projection.state_dict())
        return network

    def last_layer(self, model: HandNetwork) -> MemberLinear:
        return model.regressor.last

    def output_range(self, model: HandNetwork) -> Float[Tensor, "45"]:
        return (model.hand.limits.high - model.hand.limits.low).flatten()

    def predict(self, model: HandNetwork, inputs: Tensors) -> HandPrediction:
        """The embedding is scaled to the length that Eq. 37 gives the angles, so that Eq. 36 can agree with it."""
        prediction: HandPrediction = model(inputs)
        features = prediction.embedding.detach().float()
        directions = nn.functional.normalize(features - features.mean(1, keepdim=True), dim=-1)
        return prediction._replace(embedding=directions * 0.3 * self.output_range(model).norm())

    def violation(
        self, model: HandNetwork, inputs: Tensors, prediction: HandPrediction
    ) -> Float[Tensor, "members batch"]:
        return model.hand.limits.violation(prediction.estimate.pose)

    def nll(self, model: HandNetwork, prediction: HandPrediction, labels: Tensors) -> Float[Tensor, "members batch"]:
        estimate, (points_m, rotations) = prediction.estimate, prediction.skeleton
        known, target = labels["keypoints"].isfinite().all(-1).float(), labels["keypoints"].nan_to_num()
        total = self.loss.shape_weight / 2 * estimate.shape.square().sum(-1)
        with torch.autocast(target.device.type, enabled=False):
            if (offsets := model.label_offsets) is not None:
                points_m = points_m + carry(rotations, OFFSET_UNIT_M * offsets)
                total = total + self.loss.offset_weight / 2 * offsets.square().sum((-2, -1))
            if prediction.heatmaps is not None:
                total = total + prediction.heatmaps.nll(target, known)
            # The model is a right hand. A picture of a left hand is explained by its mirror image.
            x, y = estimate.project(points_m).unbind(-1)
            projected = torch.stack([torch.where(labels["left"][:, None], -x, x), y], -1)
        return total + keypoint_nll(projected, estimate.sigma, target, known)


def keypoint_nll(
    mean: Float[Tensor, "*n 21 2"], sigma: Float[Tensor, "*n 21"], target: Float[Tensor, "*n 21 2"], known: Tensor
) -> Float[Tensor, "*n"]:
    """Eq. 64, for both coordinates of each keypoint that is known."""
    return (known * (2 * sigma.log() + (target - mean).square().sum(-1) / (2 * sigma.square()))).sum(-1)
