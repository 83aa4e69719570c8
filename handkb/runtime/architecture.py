"""The choices that define a hand network. A checkpoint stores them beside its weights."""

from dataclasses import dataclass, replace
from typing import Literal, get_args, get_type_hints

from handkb.support.errors import InputError

EncoderName = Literal["landmark", "resnet50"]
Framing = Literal["upright", "whole"]
MAX_LANDMARK_CHANNELS, MAX_TUNED_STAGES = 63, 2
STATE_SIZES = (45, 10, 6, 3)
"""Angles, shape, two columns of the rotation, and the camera: what one iteration of a regressor hands to the next."""
MIN_SIGMA = 0.02
"""In crop coordinates: about two pixels. With a lower floor, the easiest examples take all of the gradient."""
OFFSET_UNIT_M = 0.01
FLESH_HIDDEN, FLESH_SIZES = 96, (4, 3, 1)
"""The flesh head gives the last shape values, the forearm's direction, and the logarithm of that one's deviation."""
ANSWERS = ("odds", "x", "y", "size", "sin", "cos", "error")
"""The palm network's, for each cell. The log odds of a palm. Its hand's crop: the centre's offset in `OFFSET_CELLS`,
the log of its width in `SIZE_CELLS`, and its turn. The log of how far off that crop is expected to be: the sum of its
shift, the log of its zoom, and 0.6 of its turn."""
STRIDES, OFFSET_CELLS, SIZE_CELLS = (8, 16), 1.0, 7.0
MULTIPLE = 32
"""The sides of the palm network's picture are multiples of this."""
FRAMER_SIZE, FRAMER_ZOOM = 96, 0.8
"""The framer sees the middle of a palm's crop, since the fingertips matter little to the exact one."""
DETECTOR_INPUTS = ("crops", "points", "presence", "right", "fine", "coarse", "features")
"""The landmark network's input, and those of its outputs that the detector's heads read."""
TUNED_CONVOLUTIONS = (14, 32)
"""In the last stage, and in the last two. A block has three: it expands, filters each channel, and projects."""
TUNING_GAIN = 5.0
"""A change of 1 is this many times the typical weight of its filter. It sets the stages' rate against the heads'."""


@dataclass(frozen=True)
class Architecture:
    """The network."""

    encoder: EncoderName = "landmark"
    trunk: Literal["frozen", "shared", "separate"] = "frozen"
    """frozen: features are computed once and cached. ResNet-50 can be trained: one for all members, or one each."""
    neck: Literal["pooled", "spatial"] = "pooled"
    """spatial: also find the keypoints in the feature map of a frozen ResNet-50 or a tuned stage, and read it there."""
    framing: Framing = "upright"
    """upright: a straightened crop, mirrored into a right hand. whole: the photo as it is, as in the paper."""
    zoom: float = 1.0
    """Width of an upright crop, relative to the landmark network's."""
    members: int = 5
    channels: int = 384
    """Principal components kept of a frozen encoder's features."""
    hidden: int = 256
    iterations: int = 3
    label_offsets: bool = True
    """Learn where the labeller puts each keypoint, relative to the hand model's joint."""
    depth_sigma: bool = False
    """Predict each keypoint's error in depth too. It is learned from labels that have depths."""
    landmark_channels: int = 0
    """How many of `channels` are given to the directions in which the landmark network reads its own keypoints."""
    refine: bool = False
    """Close each answer's pinches, and move its digits out of each other."""
    tuned_stages: int = 0
    """How many of the landmark network's last stages are trained: 1 is that of 7 x 7 cells, and 2 adds 14 x 14."""
    flesh: Literal["lean", "mean", "learnt"] = "lean"
    """The open hand's girths and proportions. learnt: from masks, by a head that also gives the forearm's direction."""

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(type(self)).items():
            value = getattr(self, name)
            if get_args(hint) and value not in get_args(hint):
                raise InputError(f"{name} is {value!r}; expected one of {', '.join(get_args(hint))}")
            is_size = hint in (int, float) and name not in ("landmark_channels", "tuned_stages")
            if is_size and not (isinstance(value, hint | int) and value > 0):
                raise InputError(f"{name} must be a positive {hint.__name__}, not {value!r}")
        if self.tuned_stages not in range(1 + MAX_TUNED_STAGES * (self.encoder == "landmark")):
            raise InputError(f"tuned_stages must be 0, or up to 2 for the landmark encoder, not {self.tuned_stages!r}")
        spatial = self.neck == "spatial" and not self.tuned_stages
        if self.encoder == "landmark" and (spatial or (self.trunk, self.framing) != ("frozen", "upright")):
            raise InputError(
                "the landmark encoder needs trunk frozen, neck pooled or tuned_stages, and framing upright"
            )
        most = min(self.channels, MAX_LANDMARK_CHANNELS) if self.encoder == "landmark" else 0
        if self.landmark_channels not in range(most + 1):
            raise InputError(f"landmark_channels must be from 0 to {most}, not {self.landmark_channels!r}")
        if self.neck == "spatial" and self.trunk != "frozen":
            raise InputError("the spatial neck needs trunk frozen")

    def frozen(self) -> "Architecture":
        """Without the tuned stages and the neck that reads them."""
        return replace(self, tuned_stages=0, neck="pooled") if self.tuned_stages else self
