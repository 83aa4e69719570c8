"""Spatial necks: small networks that find the keypoints in a feature map, and read the map there."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

CELLS = 14
WIDTH = 128
DROPOUT = 0.15
_LOCAL = 16
NECK_FEATURES = 21 * (2 + _LOCAL) + 2 * WIDTH


class Heatmaps(NamedTuple):
    log_probability: Float[Tensor, "batch 21 196"]
    keypoints: Float[Tensor, "batch 21 2"]

    def nll(self, keypoints: Float[Tensor, "batch 21 2"], known: Float[Tensor, "batch 21"]) -> Float[Tensor, " batch"]:
        """Cross-entropy against the four cells around each label, and the distance of the soft argmax from it."""
        shares = (1 - (keypoints[..., None] - _centres(keypoints)).abs() * (CELLS / 2)).relu()
        target = (shares[..., 1, :, None] * shares[..., 0, None, :]).flatten(-2)
        distance = (self.keypoints - keypoints).abs().sum(-1)
        return (known * (30 * distance - (target * self.log_probability).sum(-1))).sum(-1)


def _centres(like: Tensor) -> Float[Tensor, "14"]:
    return (torch.arange(CELLS, device=like.device) + 0.5) * (2 / CELLS) - 1


def _thinned(features: Float[Tensor, "batch 14 14 channels"]) -> Tensor:
    """Drop whole cells and whole channels. Cached features are the same in every epoch, and would be memorised."""
    for part in (features[..., :1], features[:, :1, :1]):
        features = features * nn.functional.dropout(torch.ones_like(part), DROPOUT)
    return features


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class SpatialNeck(nn.Module):
    """An hourglass on a frozen ResNet-50's map. All members share it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        wide, narrow = 5 * WIDTH // 4, WIDTH // 2  # Most work is done at 7², where it costs a quarter.
        self.enter = _block(channels, WIDTH, 1)
        self.place = nn.Parameter(torch.zeros(1, WIDTH, CELLS, CELLS))
        self.down = _block(WIDTH, wide, stride=2)
        self.coarse = _block(wide, wide)
        self.context = nn.Sequential(
            _block(wide, WIDTH, stride=2), nn.Flatten(), nn.Linear(16 * WIDTH, 2 * WIDTH), nn.SiLU()
        )
        self.spread = nn.Linear(2 * WIDTH, wide)
        self.up = _block(wide, WIDTH)
        self.merge = nn.Sequential(_block(WIDTH, narrow, 1), _block(narrow, narrow), nn.Conv2d(narrow, 21 + _LOCAL, 1))
        self.leave = nn.Conv2d(WIDTH, 21 + _LOCAL, 1, bias=False)

    def forward(self, features: Float[Tensor, "batch 14 14 channels"]) -> tuple[Float[Tensor, "batch n"], Heatmaps]:
        if self.training:
            features = _thinned(features)
        fine = self.enter(features.permute(0, 3, 1, 2)) + self.place
        coarse = self.down(fine)
        coarse = coarse + self.coarse(coarse)
        context = self.context(coarse)
        coarse = self.up(coarse + self.spread(context)[..., None, None])
        fine = fine + nn.functional.interpolate(coarse, scale_factor=2.0)
        vector, heatmaps = _at_keypoints(self.leave(fine) + self.merge(fine))
        return torch.cat([vector, context.float()], 1), heatmaps


class PosePooling(nn.Module):
    """For the landmark network's last two maps. Its output is added to the pooled features, and starts at zero."""

    def __init__(self, fine: int, coarse: int, outputs: int) -> None:
        super().__init__()
        narrow = WIDTH // 2
        self.fine, self.coarse = _block(fine, narrow, 1), _block(coarse, narrow, 1)
        self.merge = nn.Sequential(_block(narrow, narrow), nn.Conv2d(narrow, 21 + _LOCAL, 1))
        self.leave = nn.Linear(21 * (2 + _LOCAL), outputs, bias=False)
        nn.init.zeros_(self.leave.weight)

    def forward(
        self, fine: Float[Tensor, "batch fine 14 14"], coarse: Float[Tensor, "batch coarse 7 7"]
    ) -> tuple[Float[Tensor, "batch outputs"], Heatmaps]:
        merged = self.fine(fine) + nn.functional.interpolate(self.coarse(coarse), scale_factor=2.0)
        vector, heatmaps = _at_keypoints(self.merge(merged))
        return self.leave(vector), heatmaps


def _at_keypoints(maps: Float[Tensor, "batch 21+local 14 14"]) -> tuple[Float[Tensor, "batch n"], Heatmaps]:
    """The first 21 maps are heatmaps. Each gives its keypoint by a soft argmax, and the other maps' values there."""
    logits, local = maps.flatten(2).float().split([21, _LOCAL], 1)
    with torch.autocast(maps.device.type, enabled=False):
        log_probability = logits.log_softmax(-1)
        probability = log_probability.exp()
        keypoints = probability @ torch.cartesian_prod(*[_centres(logits)] * 2).flip(-1)
        seen = probability.detach() @ local.mT
        return torch.cat([8 * keypoints.flatten(1), seen.flatten(1)], 1), Heatmaps(log_probability, keypoints)
