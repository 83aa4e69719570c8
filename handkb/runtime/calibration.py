"""The numbers that are fitted to a checkpoint's real errors. Each default is an assumption, and claims nothing."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

Source = Literal["photo", "views", "keypoints", "joints"]
"""What a hand was estimated from."""
Positive = Annotated[float, Meta(gt=0, lt=1e6)]
Floor = Annotated[float, Meta(ge=0, lt=1e6)]


@dataclass(frozen=True)
class Factors:
    """Split conformal's, on the 90 % points of a posterior's Gaussian."""

    joint: Positive = 1.0
    depth: Positive = 1.0
    keypoint: Positive = 1.0
    angle: Positive = 1.0
    pinch: Positive = 1.0
    floor_mm: Floor = 0.0
    floor_deg: Floor = 0.0
    """Sources of truth place a joint differently: by this deviation along each axis, and in each angle."""
    growth: Positive = 1.0
    """How many times wider the joints' bounds are for a hand that is surely occluded."""
    reliable_mm: Positive | None = None
    """The greatest mean radius at which "reliable" kept its promise on every set, if any did."""


@dataclass(frozen=True)
class ViewNoise:
    """What is added to a view's covariance in fusing it, as standard deviations."""

    across: Positive = 2.0
    along: Positive = 8.0
    """Multiples of each keypoint's own deviation, and of its depth's. A second view's rays tell depth far better."""
    tilt_rad: Positive = 0.15
    shift_m: Positive = 0.0015
    zoom: Positive = 0.005
    """Of the hand's size in the picture, as a share, and of its turn there, in radians."""
    angle_rad: Positive = 0.3
    """Of each fused angle from the views' mean."""


@dataclass(frozen=True)
class Calibration:
    fitted_on: str = ""
    factors: dict[Source, Factors] = field(default_factory=dict)
    """A source that has none is not calibrated."""
    wrist: Positive = 2.0
    triangulated_wrist: Positive = 1.0
    """From the deviation of the wrist's log depth to its 90 % point."""
    forearm: Positive = 1.0
    """On the 90 % points of the wrist's two angles."""
    touch_odds: float = 0.0
    """Two tips touch if the error head's log odds are above this."""
    noise: ViewNoise = ViewNoise()
    usual_mm: Positive | None = None
    """The `epistemic_mm` that real hands rarely exceed."""
    most_chi2: Positive = 2.5
    most_gap: Positive = 0.2
    """Views are not fused beyond these: χ² for each degree of freedom; the gap of their rays over the hand's length."""
    usual_chi2: Positive = 1.0
    usual_turn_deg: Positive = 25.0
    """Nor is their hand "reliable" beyond these: χ², and the angle between its own turn and the rig's."""
    usual_keypoint_misfit: Positive = 0.2
    usual_joint_misfit: Positive = 0.25
    """Points that the nearest hand misses by more are no hand."""
