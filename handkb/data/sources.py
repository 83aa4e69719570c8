"""What a source of labels says of itself: whose skeleton its joints follow, and how far to trust them."""

import math
from dataclasses import astuple, dataclass
from numbers import Real

from handkb.core.errors import InputError
from handkb.hand.conventions import Convention, check_convention


@dataclass(frozen=True)
class Trust:
    """Weights of the three terms of the likelihood. 1 is an exact label, and 0 leaves the term out."""

    keypoints: float = 1.0
    """Where the joints lie in the picture."""
    depths: float = 1.0
    """Where they lie along the line of sight."""
    articulation: float = 1.0
    """The 3D joints after similarity alignment, which a label can have right even if its camera is wrong."""

    def __post_init__(self) -> None:
        for weight in astuple(self):
            if isinstance(weight, bool) or not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
                raise InputError(f"a trust must be a number, 0 or more, not {weight!r}")


@dataclass(frozen=True)
class Source:
    convention: Convention | None = None
    """Without one, training learns where the labeller puts each joint."""
    trust: Trust = Trust()

    def __post_init__(self) -> None:
        if self.convention is not None:
            check_convention(self.convention)
