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
    reliable_mm: Positive | None = None
    """The greatest mean radius at which "reliable" kept its promise on every set, if any did."""


@dataclass(frozen=True)
class ViewNoise:
    """What is added to a view's covariance in fusing it, as standard deviations."""

    across: Positive = 1.0
    along: Positive = 4.0
    """Multiples of each joint's own deviation. Views err alike in depth, so a second one removes little of that."""
    tilt_rad: Positive = 0.2
    shift_m: Positive = 0.002
    zoom: Positive = 0.01
    """Of the hand's size in the picture, as a share, and of its turn there, in radians."""


@dataclass(frozen=True)
class Calibration:
    fitted_on: str = ""
    factors: dict[Source, Factors] = field(default_factory=dict)
    """A source that has none is not calibrated."""
    wrist: Positive = 2.0
    triangulated_wrist: Positive = 1.0
    """From the deviation of the wrist's log depth to its 90 % point."""
    touch_odds: float = 0.0
    """Two tips touch if the error head's log odds are above this."""
    refinement: Positive = 0.3
    """The share of an angle's deviation by which it gives way to the detector's keypoints."""
    noise: ViewNoise = ViewNoise()
    usual_mm: Positive | None = None
    """The `epistemic_mm` that real hands rarely exceed. The rest are such limits too."""
    usual_chi2: Positive = 2.0
    """Between two views of one pose, for each degree of freedom."""
    usual_gap: Positive = 0.2
    usual_turn_deg: Positive = 45.0
    """By which two calibrated views contradict their rig: in their rays, over the hand's length, and in their turn."""
    usual_keypoint_misfit: Positive = 0.2
    usual_joint_misfit: Positive = 0.25
