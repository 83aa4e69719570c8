"""The offset between two clips, to about a frame: the one at which their hands move most alike."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.track.recorded import RecordedClip, spread_over

MAX_OFFSET_S, STEP_S = 60.0, 1 / 30
SAMPLES = 200
MIN_OVERLAP_S, MIN_OVERLAP_SHARE = 1.0, 0.3
"""Both clips must show a hand for this long, and for this share of the time in which the briefer one does."""
NEARLY = 0.9
"""An offset with this share of the best one's evidence fits about as well."""


class Match(NamedTuple):
    """How two clips compare at one offset."""

    offset_s: float
    """The other clip starts this long after the first."""
    correlation: float
    overlap_s: float
    motion_m: float
    """The root mean square distance of a joint from its mean place, in the clip where that is larger."""

    @property
    def evidence(self) -> float:
        """Fisher's z. A short overlap correlates well by chance, so it counts less."""
        return float(np.arctanh(min(self.correlation, 0.999)) * np.sqrt(self.overlap_s))


class Comparison:
    """Of the first clip with another, at any offset."""

    def __init__(self, first: RecordedClip, other: RecordedClip) -> None:
        self._other, self._times_s = other, spread_over(first.hand_times_s, SAMPLES)
        hands, self._seen = first.at(self._times_s)
        self._points_m = _points_m(hands)
        self._shown_s = [_duration_s(clip.hand_times_s) for clip in (first, other)]

    def at(self, offset_s: float) -> Match:
        """The correlation of the two motions, after the one rotation that brings them nearest."""
        hands, seen = self._other.at(self._times_s - offset_s)
        both = seen & self._seen
        overlap_s = self._shown_s[0] * both.any(1).sum() / max(len(both), 1)
        if overlap_s < max(MIN_OVERLAP_S, MIN_OVERLAP_SHARE * min(self._shown_s)):
            return Match(offset_s, 0.0, 0.0, 0.0)
        one, other = (_moves_m(points_m, both) for points_m in (self._points_m, _points_m(hands)))
        sizes_m = np.sqrt([np.vdot(one, one), np.vdot(other, other)]) + 1e-9
        singular = np.linalg.svd(product := one.T @ other, compute_uv=False)
        shared = singular @ [1, 1, np.sign(np.linalg.det(product))]
        return Match(offset_s, shared / sizes_m.prod(), overlap_s, sizes_m.max() / np.sqrt(len(one)))

    def best(self) -> list[Match]:
        """The best offset, and then any other peak that fits about as well. There is none without an overlap."""
        if not (len(self._times_s) and len(other_s := self._other.hand_times_s)):
            return []
        ends_s = np.clip([self._times_s[0] - other_s[-1], self._times_s[-1] - other_s[0]], -MAX_OFFSET_S, MAX_OFFSET_S)
        first, last = (ends_s / STEP_S).round().astype(int)
        matches = [self.at(STEP_S * step) for step in range(first, last + 1)]
        evidence = np.array([match.evidence for match in matches])
        good = np.flatnonzero(evidence > NEARLY * evidence.max())
        peaks = [
            run[evidence[run].argmax()] for run in np.split(good, np.flatnonzero(np.diff(good) > 2) + 1) if len(run)
        ]
        return sorted((matches[peak] for peak in peaks), key=lambda match: -match.evidence)


def _points_m(hands: Float[np.ndarray, "times 2 21 4"]) -> Float[np.ndarray, "times 2 21 3"]:
    """The joints about the wrist, which itself keeps its place. One view tells that poorly, so it counts only once."""
    points_m = hands[..., :3] - hands[..., :1, :3]
    points_m[..., 0, :] = hands[..., 0, :3]
    return points_m


def _moves_m(points_m: Float[np.ndarray, "times 2 21 3"], used: np.ndarray) -> Float[np.ndarray, "n 3"]:
    hands_m = [points_m[used[:, side], side] for side in range(2) if used[:, side].any()]
    return np.concatenate([hand_m - hand_m.mean(0) for hand_m in hands_m]).reshape(-1, 3)


def _duration_s(times_s: Float[np.ndarray, " frames"]) -> float:
    return float(len(times_s) * np.median(np.diff(times_s))) if len(times_s) > 1 else 0.0
