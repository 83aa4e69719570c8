"""What one clip showed, kept until every clip has been read. Only then are their offsets and cameras known."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from handkb.estimate.posterior import KNUCKLE, Posterior, photo_camera
from handkb.hand.alignment import nearest_rotation
from handkb.hand.camera import Camera
from handkb.hand.rig import Rig
from handkb.hand.skeleton import SIDES
from handkb.imaging.photo import read_photo
from handkb.imaging.video import Frame
from handkb.track.background import Background
from handkb.track.tracker import Tracker

MAX_STEP_S = 0.26
"""A hand is interpolated between two frames that are at most this far apart."""
MAX_SKEW_S = 0.051
"""Else a frame stands for a moment that is this near. At 10 frames a second one always is."""
Moment = tuple[float, dict[int, Posterior]]
"""A frame's time, and its hands by identity."""
_NONE: dict[int, Posterior] = {}


class RecordedClip:
    """The posteriors wait in a temporary file, which has no name. Memory holds their joints alone."""

    def __init__(self, rig: Rig) -> None:
        self.background = Background()
        self.camera: Camera | None = None
        """The one that its hands were read with."""
        self.times_s: list[float] = []
        self.rig, self._file = rig, tempfile.TemporaryFile()  # noqa: SIM115
        self._seen: dict[str, list[tuple[float, np.ndarray]]] = {side: [] for side in SIDES}
        weakref.finalize(self, self._file.close)

    def record(self, tracker: Tracker, frames: Iterable[Frame]) -> Iterator[float]:
        """Track and keep the frames, and yield each one's time."""

        def watched() -> Iterator[Frame]:
            for pixels, time_s in frames:
                self.camera = self.camera or photo_camera(read_photo(pixels), tracker.camera)
                self.background.add(pixels, time_s)
                yield Frame(pixels, time_s)

        for time_s, observations in tracker.observations(watched()):
            self.add(time_s, dict(seen.tracked() for seen in observations))
            yield time_s

    def add(self, time_s: float, hands: dict[int, Posterior]) -> None:
        """Keep the next frame. Two hands of one side are left out of `at`, since nothing says which is which."""
        self.times_s.append(time_s)
        small = {n: vars(h) | {"rig": None, "covariance": h.covariance.astype(np.float32)} for n, h in hands.items()}
        pickle.dump(small, self._file)
        for hand in hands.values():
            self.camera = self.camera if any(self._seen.values()) else hand.camera
            if sum(other.side == hand.side for other in hands.values()) == 1:
                assert hand.keypoint_sigmas_px is not None
                sigmas_m = hand.keypoint_sigmas_px * hand.joints_m[:, 2] / hand.camera.fx
                self._seen[hand.side].append((time_s, np.column_stack([hand.joints_m, sigmas_m]).astype(np.float32)))

    def moments(self) -> Iterator[Moment]:
        """Every frame again."""
        self._file.seek(0)
        for time_s in self.times_s:
            hands = {n: Posterior(**fields) for n, fields in pickle.load(self._file).items()}
            yield time_s, {n: replace(h, rig=self.rig, covariance=h.covariance.astype(float)) for n, h in hands.items()}

    def hands_at(self, times_s: Iterable[float]) -> Iterator[dict[int, Posterior]]:
        """The hands at each of these growing times, which may lie between the clip's frames or outside it."""
        moments = self.moments()
        (before_s, before), (after_s, after) = (-np.inf, _NONE), next(moments, (np.inf, _NONE))
        for time_s in times_s:
            while after_s < time_s:
                (before_s, before), (after_s, after) = (after_s, after), next(moments, (np.inf, _NONE))
            skew_s, nearest = min((time_s - before_s, before), (after_s - time_s, after), key=lambda pair: pair[0])
            hands = dict(nearest) if skew_s <= MAX_SKEW_S else {}
            for n in before.keys() & after.keys() if after_s - before_s <= MAX_STEP_S else ():
                hands[n] = _between(before[n], after[n], (time_s - before_s) / (after_s - before_s))
            yield hands

    @property
    def hand_times_s(self) -> Float[np.ndarray, " frames"]:
        """Of the frames that `at` draws on."""
        return np.unique(np.concatenate([times_s for times_s, _ in self._series]))

    def at(self, times_s: np.ndarray) -> tuple[Float[np.ndarray, "times 2 21 4"], Bool[np.ndarray, "times 2"]]:
        """The left and the right hand at these times, and whether each was seen then.

        A joint has its place before `camera` and its keypoint's deviation, all in metres.
        """
        hands, seen = np.ones((len(times_s), 2, 21, 4)), np.zeros((len(times_s), 2), bool)
        for side, (own_s, values) in enumerate(self._series):
            if len(own_s) > 1:
                before = (np.searchsorted(own_s, times_s) - 1).clip(0, len(own_s) - 2)
                share = (times_s - own_s[before]) / (steps_s := own_s[before + 1] - own_s[before])
                seen[:, side] = (share >= 0) & (share <= 1) & (steps_s <= MAX_STEP_S)
                hands[:, side] = values[before] + share.clip(0, 1)[:, None, None] * (
                    values[before + 1] - values[before]
                )
        return hands, seen

    @cached_property
    def _series(self) -> list[tuple[np.ndarray, np.ndarray]]:
        series = (self._seen.pop(side) for side in SIDES)
        return [(np.array([time_s for time_s, _ in rows]), np.array([row for _, row in rows])) for rows in series]


def _between(one: Posterior, other: Posterior, share: float) -> Posterior:
    """All but its mean is that of the nearer one."""
    ends = ((end.skeleton.pose, end.skeleton.shape, end.rotation, end.joints_m[KNUCKLE]) for end in (one, other))
    pose, shape, rotation, knuckle_m = (a + share * (b - a) for a, b in zip(*ends, strict=True))
    return (one if share < 0.5 else other).moved(pose, shape, nearest_rotation(rotation), knuckle_m)


def spread_over(times_s: Float[np.ndarray, " frames"], most: int) -> Float[np.ndarray, " times"]:
    """Up to `most` times among these. They fall anywhere between two frames, so that no offset is favoured."""
    count = min(most, len(times_s) - 1)
    places = (np.arange(count) + np.arange(count) * 0.618034 % 1) * (len(times_s) - 1) / max(count, 1)
    return np.interp(places, np.arange(len(times_s)), times_s) if count > 0 else np.zeros(0)
