"""Our own layers for finding hands: the framer, and two heads on MediaPipe's frozen landmark network."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from handkb.networks.palms import PalmNetwork
from handkb.networks.tuned_stages import Stages
from handkb.runtime.architecture import FRAMER_SIZE
from handkb.runtime.downloads import LANDMARK_LITE
from handkb.runtime.graphs import LANDMARK_FEATURES, LANDMARK_MAPS

QUESTIONS = ("a hand", "a right hand", "occluded", "overlapped by another hand")
CHAINS = [[0, *range(4 * digit + 1, 4 * digit + 5)] for digit in range(5)]
"""The wrist, and the four keypoints of a digit."""
MAP_CHANNELS = sum(shape[0] for shape in LANDMARK_MAPS)
WHOLE = 2 + 42 + LANDMARK_FEATURES + 2 * MAP_CHANNELS
FINDING_POINTS, POINTS, PATCH = 8, 11, 0.05
"""How many points of a digit the finding head and the cover head read, and how far around each the colours are."""


class Framer(nn.Module):
    """MediaPipe's lite landmark network, tuned to read a small picture of a palm's rough crop."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = Stages(None, file=LANDMARK_LITE)
        self.last = nn.Linear(self.stages.channels * (FRAMER_SIZE // 32) ** 2, 43)
        nn.init.zeros_(self.last.weight)

    def forward(self, crops: Float[Tensor, "batch 3 96 96"]) -> tuple[Float[Tensor, "batch 21 2"], Tensor]:
        """Rough keypoints in the crop, and the log odds that it shows a right hand."""
        answers = self.last(self.stages(crops)[1].flatten(1))
        return answers[:, :42].unflatten(1, (21, 2)), answers[:, 42]


class Samples(NamedTuple):
    """What the heads read of the landmark network."""

    whole: Float[Tensor, "batch channels"]
    along: Float[Tensor, "batch 5 11 channels"]
    """Its maps and the crop's colours, at points along each digit."""


def sampled(crops: Tensor, points: Tensor, presence: Tensor, right: Tensor, *layers: Tensor) -> Samples:
    """From a batch of crops, and from the landmark network's answers, two maps and features for them."""
    *maps, features = layers
    keypoints = points.unflatten(1, (21, 3))[..., :2] / 112 - 1
    own = torch.cat([presence, right], 1).clamp(1e-4, 1 - 1e-4).logit()
    pooled = [pool for each in maps for pool in (each.mean((2, 3)), each.amax((2, 3)))]
    places = (_along_digits().to(crops) @ keypoints).unflatten(1, (5, POINTS))
    # Uneven padding shifts a cell's centre by 0.4 of its width.
    along = [_at(each, places - 0.8 / each.shape[-1]) for each in maps]
    patch = PATCH * torch.cartesian_prod(*[torch.arange(-1.0, 2)] * 2).to(crops)
    colours = _at(crops, (places[..., None, :] + patch).flatten(2, 3)).unflatten(2, (POINTS, 9))
    palm = colours[:, :, 1:2, 4:5].mean(1, keepdim=True)
    along += [4 * (colours - palm).flatten(3), 8 * (colours - colours[..., 4:5, :]).abs().mean(3)]
    return Samples(torch.cat([own, keypoints.flatten(1), features, *pooled], 1), torch.cat(along, -1))


def _along_digits() -> Float[Tensor, "55 21"]:
    """Each digit's chain; where it would lie if it were straight, since a covered finger is often read as a curled
    one; and the middle of its bones."""
    keypoints = torch.eye(21)
    chains = keypoints[torch.tensor(CHAINS)]
    outward = torch.cat([1.2 * (keypoints[2] - keypoints[0])[None], chains[1:, 1] - keypoints[0]])
    straight = chains[:, 1:2] + torch.tensor([[0.4], [0.7], [0.95]]) * outward[:, None]
    return torch.cat([chains, straight, (chains[:, 1:4] + chains[:, 2:]) / 2], 1).flatten(0, 1)


def _at(maps: Tensor, places: Float[Tensor, "batch 5 n 2"]) -> Float[Tensor, "batch 5 n channels"]:
    return functional.grid_sample(maps, places, padding_mode="border", align_corners=False).permute(0, 2, 3, 1)


class Standardised(nn.Linear):
    """A layer that reads each input as deviations from its usual value, which `adapt` sets before training."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, inputs: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__(inputs, outputs)
        self.dropout = nn.Dropout(dropout)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("deviation", torch.ones(inputs))

    def adapt(self, inputs: Float[Tensor, "... inputs"]) -> None:
        deviation, self.mean = torch.std_mean(inputs.flatten(0, -2).float(), 0, correction=0)
        self.deviation = deviation + 0.1 * deviation.mean() + 1e-6

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.dropout((x - self.mean) / self.deviation))


class FindingHead(nn.Module):
    """The log odds of each of `QUESTIONS`."""

    def __init__(self) -> None:
        super().__init__()
        self.whole, self.point = Standardised(WHOLE, 128, 0.3), Standardised(MAP_CHANNELS, 24, 0.15)
        self.context, self.last = nn.Linear(5 * FINDING_POINTS * 24, 128), nn.Linear(128, len(QUESTIONS))
        self.own = nn.Linear(2, len(QUESTIONS))

    def adapt(self, samples: Samples) -> None:
        self.whole.adapt(samples.whole)
        self.point.adapt(samples.along[..., :FINDING_POINTS, :MAP_CHANNELS])

    def forward(self, samples: Samples) -> Float[Tensor, "batch 4"]:
        points = self.point(samples.along[..., :FINDING_POINTS, :MAP_CHANNELS]).relu()
        hand = (self.whole(samples.whole) + self.context(points.flatten(1))).relu()
        return self.last(hand) + self.own(samples.whole[:, :2])


class CoverHead(nn.Module):
    """The log odds that something covers each keypoint. All digits share its layers."""

    def __init__(self, point: int = 48, digit: int = 128) -> None:
        super().__init__()
        self.whole, self.point = Standardised(WHOLE, 32, 0.3), Standardised(MAP_CHANNELS + 30, point, 0.1)
        self.digit, self.digits = nn.Linear(POINTS * point, digit), nn.Parameter(torch.zeros(5, digit))
        self.own, self.hand = nn.Linear(digit, digit), nn.Linear(digit + 32, digit)
        self.neighbours, self.last = nn.Linear(2 * digit, digit), nn.Linear(digit, 5)

    def adapt(self, samples: Samples) -> None:
        self.whole.adapt(samples.whole)
        self.point.adapt(samples.along)

    def forward(self, samples: Samples) -> Float[Tensor, "batch 21"]:
        digits = (self.digit(self.point(samples.along).relu().flatten(2)) + self.digits).relu()
        hand = self.hand(torch.cat([digits.amax(1), self.whole(samples.whole).relu()], 1))
        padded = functional.pad(digits, (0, 0, 1, 1))
        beside = self.neighbours(torch.cat([padded[:, :-2], padded[:, 2:]], -1))
        odds = self.last((self.own(digits) + beside + hand[:, None]).relu())
        return torch.cat([odds[..., :1].mean(1), odds[..., 1:].flatten(1)], 1)


class Detector(nn.Module):
    """All that a checkpoint's `detector.safetensors` holds. It is called with the landmark network's outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.palms, self.framer, self.finding, self.cover = PalmNetwork(), Framer(), FindingHead(), CoverHead()

    def forward(self, crops: Tensor, points: Tensor, presence: Tensor, right: Tensor, *layers: Tensor) -> Tensor:
        """In one row: the landmark network's own log odds of a hand, those of `QUESTIONS`, and the cover head's."""
        samples = sampled(crops, points, presence, right, *layers)
        return torch.cat([samples.whole[:, :1], self.finding(samples), self.cover(samples)], 1)
