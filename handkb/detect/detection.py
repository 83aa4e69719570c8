"""What a landmark network made of one crop, in the photo's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop, Image, silhouette

MAX_TURN_RAD, MAX_ZOOM, MAX_SHIFT = 0.2, 0.14, 0.11
"""A crop within these of its hand's own crop is as good as that crop, by the error on validation photos."""
CROWDED = 0.5
"""Above this probability, another hand is taken to overlap."""
CLEAR_ODDS = 2.0
"""Log odds of a side below this leave it in doubt."""
EDGE_MARGIN = 0.02
"""As a share of the crop."""
_CELLS = 48


def choose_side(right_odds: float, known: Side | None = None) -> tuple[Side, bool]:
    """The one place that decides a side, and whether it is in doubt. Photos, frames, views and keypoints bring odds."""
    return known or ("right" if right_odds >= 0 else "left"), known is None and bool(abs(right_odds) < CLEAR_ODDS)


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
    """The probability that something covers each keypoint. Only the full network gives this and the next two."""
    occluded: float = 0.0
    """The probability that the hand is covered, cut off, blurred or lost in noise."""
    crowded: float = 0.0
    """The probability that another hand overlaps it."""
    mirror: "Detection | None" = None
    """The reading of the mirrored crop, which is taken when there is a doubt."""
    votes: tuple[float, ...] = ()
    """The log odds of a right hand in further crops, which are taken when the mirror leaves a doubt."""
    side_in_doubt: bool = False

    @property
    def side(self) -> Side:
        """The side of which its crop makes a right hand."""
        return "left" if self.crop.mirrored else "right"

    @property
    def right_odds(self) -> float:
        """The log odds of a right hand: the mean of this reading's, its mirror's and the votes."""
        odds = [*(log_odds(each.right) for each in (self, self.mirror) if each), *self.votes]
        return sum(odds) / len(odds)

    def upright(self, known: Side | None = None) -> Crop:
        """The crop that its keypoints ask for, which shows a right hand."""
        return self._upright.flipped() if choose_side(self.right_odds, known)[0] == "left" else self._upright

    def read_as(self, side: Side) -> "Detection | None":
        """This reading or its mirror: the one whose crop makes a right hand of that side."""
        return self if self.side == side else self.mirror

    def is_cut_off(self, image: Image) -> bool:
        """Whether the wrist is at the photo's edge, or beyond it."""
        wrist_px, margin_px = self.keypoints_px[0], EDGE_MARGIN * self._upright.size_px
        return bool(min(*wrist_px, *(image.shape[1::-1] - wrist_px)) < margin_px)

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
