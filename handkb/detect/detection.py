"""What the landmark network made of one crop, in the photo's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from handkb.detect.proposals import SAME_HAND
from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop, silhouette

MAX_TURN_RAD, MAX_ZOOM, MAX_SHIFT = 0.2, 0.14, 0.11
"""A crop within these of its hand's own crop is as good as that crop, by the error on validation photos."""
CROWDED = 0.5
"""Above this probability, another hand is taken to overlap."""
CLEAR_ODDS, TRUSTED_ODDS = 2.0, 3.0
"""Log odds at which a frame speaks for a side; and below which a photo's side is wrong too often to be "reliable"."""
_CELLS = 48


def choose_side(right_odds: float, known: Side | None = None) -> tuple[Side, bool]:
    """The one place that decides a side, and whether it is in doubt. Photos, frames, views and keypoints bring odds."""
    return known or ("right" if right_odds >= 0 else "left"), known is None and bool(abs(right_odds) < TRUSTED_ODDS)


@dataclass(frozen=True)
class Detection:
    crop: Crop
    """The one that was read. `HandEstimator.locate` puts the one there that its checkpoint reads."""
    keypoints_px: Float[np.ndarray, "21 2"]
    presence: float
    right: float
    outputs: Sequence[np.ndarray]
    """All that the network gave, in the terms of the crop that it read; see `ImageNetwork`."""
    depths_px: Float[np.ndarray, "21"]
    """Of its world landmarks, from their mean."""
    hidden: Float[np.ndarray, "21"] = field(default_factory=lambda: np.zeros(21))
    """The probability that something covers each keypoint."""
    occluded: float = 0.0
    """The probability that the hand is covered, cut off, blurred or lost in noise."""
    crowded: float = 0.0
    """The probability that another hand overlaps it."""
    mirror: "Detection | None" = None
    """The reading of the mirrored crop, which is taken when there is a doubt."""
    second_odds: float | None = None
    """A second opinion's log odds of a right hand, which errs on other hands than the readings do."""
    side_in_doubt: bool = False

    @property
    def side(self) -> Side:
        """The side of which its crop makes a right hand."""
        return "left" if self.crop.mirrored else "right"

    @property
    def right_odds(self) -> float:
        """The log odds of a right hand: the mean of the landmark network's, both ways round, and a second opinion."""
        odds = [log_odds(each.right) for each in (self, self.mirror) if each]
        own = sum(odds) / len(odds)
        return own if self.second_odds is None else (own + self.second_odds) / 2

    def upright(self, known: Side | None = None) -> Crop:
        """The crop that its keypoints ask for, which shows a right hand."""
        return self._upright.flipped() if choose_side(self.right_odds, known)[0] == "left" else self._upright

    def read_as(self, side: Side) -> "Detection | None":
        """This reading or its mirror: the one whose crop makes a right hand of that side."""
        return self if self.side == side else self.mirror

    def shows_wrist(self, shape: tuple[int, ...]) -> bool:
        """Whether its wrist lies inside a picture of this shape."""
        return bool(((self.keypoints_px[0] >= 0) & (self.keypoints_px[0] < shape[1::-1])).all())

    def is_framed(self) -> bool:
        turn = (self._upright.angle_rad - self.crop.angle_rad + np.pi) % (2 * np.pi) - np.pi
        zoom = np.log(self._upright.size_px / self.crop.size_px)
        shift = np.abs(self.crop.from_photo(np.array(self._upright.centre_px))).max()
        return bool(abs(turn) <= MAX_TURN_RAD and abs(zoom) <= MAX_ZOOM and shift <= MAX_SHIFT)

    def quality(self, known: Side | None) -> float:
        """A reading that takes the hand for the other side has usually confused palm and back."""
        agreement = 1.0 if known is None else self.right if known == "right" else 1 - self.right
        return self.presence * (0.2 + 0.8 * agreement)

    def is_same_hand(self, other: "Detection") -> bool:
        apart = np.linalg.norm(self.keypoints_px - other.keypoints_px, axis=-1).mean()
        return bool(apart < 0.15 * max(self._upright.size_px, other._upright.size_px))

    def fills(self, crop: Crop) -> bool:
        """Whether that crop is about its own."""
        ends = np.array([[0, -0.6], [0, 0.6]])
        apart_px = np.linalg.norm(crop.to_photo(ends) - self._upright.to_photo(ends), axis=-1).mean()
        return bool(apart_px < SAME_HAND * max(crop.size_px, self._upright.size_px))

    def covers(self, point_px: tuple[float, float]) -> bool:
        """Whether the point is near the middle of this hand's crop."""
        return bool(np.abs(self._upright.from_photo(np.array(point_px))).max() < 0.5)

    def share_under(self, other: "Detection") -> float:
        """How much of this hand's silhouette lies inside the other's."""
        own, its = (
            silhouette((self._upright.from_photo(look.keypoints_px) + 1) * _CELLS / 2, (_CELLS, _CELLS))
            for look in (self, other)
        )
        return float((own & its).sum() / max(int(own.sum()), 1))

    @cached_property
    def _upright(self) -> Crop:
        return replace(Crop.around(self.keypoints_px), tinted=self.crop.tinted)


def probability(odds: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(odds / 2, dtype=float)) / 2)


def log_odds(probability: float) -> float:
    """At most 6.9 either way, so that no one network has the last word."""
    clipped = min(max(probability, 1e-3), 1 - 1e-3)
    return float(np.log(clipped / (1 - clipped)))
