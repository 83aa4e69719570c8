"""Hands in video: `Tracker` for live frames, and `track_video` for a file, which it smooths in both directions."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handkb.core.errors import InputError
from handkb.core.threads import one_blas_thread
from handkb.hand.camera import Camera
from handkb.hand.skeleton import Side
from handkb.imaging.exposure import brightened
from handkb.imaging.photo import PhotoLike, read_photo
from handkb.imaging.video import Frame, read_video
from handkb.inference import smoothing
from handkb.inference.assembly import reposed
from handkb.inference.estimator import HandEstimator, check_side
from handkb.inference.following import SHAPE_FRAMES, Follower, TrackedHand
from handkb.inference.placement import check_length, with_length

LOOK_AHEAD = SHAPE_FRAMES + 5
"""Frames that are held back from a file. Later ones would change a frame by nothing that shows."""
_Filtered = list[tuple[TrackedHand, smoothing.State]]


class TrackedFrame(NamedTuple):
    number: int
    time_s: float
    hands: list[TrackedHand]


class Tracker:
    """Follows at most `most` hands through one video. The other options are those of `HandEstimator.predict`."""

    def __init__(
        self,
        estimator: HandEstimator | None = None,
        *,
        camera: Camera | None = None,
        hand_length_m: float | None = None,
        side: Side | None = None,
        most: int = 2,
        smooth: bool = True,
    ) -> None:
        if most < 1:
            raise InputError(f"most must be at least 1, not {most}")
        self._length_m, self._smooth = check_length(hand_length_m), smooth
        self._estimator = estimator or HandEstimator()
        self._follower = Follower(self._estimator, camera, check_side(side), most)
        self._states: dict[int, smoothing.State] = {}
        self._time_s = -math.inf

    def update(self, image: PhotoLike, time_s: float) -> list[TrackedHand]:
        """The hands of the next frame, smoothed by the earlier frames alone."""
        return [self._finish(tracked, state) for tracked, state in self._filter(image, time_s)]

    def run(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """The hands of every frame, smoothed by the later frames too."""
        held: list[tuple[int, float, _Filtered]] = []
        for number, (pixels, time_s) in enumerate(frames):
            held.append((number, time_s, self._filter(pixels, time_s)))
            if len(held) == 2 * LOOK_AHEAD:
                yield from self._release(held, LOOK_AHEAD)
                del held[:LOOK_AHEAD]
        yield from self._release(held, len(held))

    @one_blas_thread()
    def _filter(self, image: PhotoLike, time_s: float) -> _Filtered:
        if not self._time_s < time_s < math.inf:
            raise InputError(f"time_s must grow from frame to frame, but {time_s} follows {self._time_s}")
        self._time_s, hands = time_s, self._follower.step(brightened(read_photo(image)), time_s)
        self._states = {n: state for n, state in self._states.items() if time_s - state.time_s <= smoothing.MAX_GAP_S}
        for identity, hand in hands:
            self._states[identity] = smoothing.advance(self._states.get(identity), smoothing.reading_of(hand), time_s)
        return [(tracked, self._states[tracked.identity]) for tracked in hands]

    def _release(self, held: list[tuple[int, float, _Filtered]], count: int) -> Iterator[TrackedFrame]:
        states: dict[int, list[smoothing.State]] = {}
        for *_, hands in held:
            for tracked, state in hands:
                states.setdefault(tracked.identity, []).append(state)
        smoothed = {identity: iter(smoothing.with_hindsight(rows)) for identity, rows in states.items()}
        for number, time_s, hands in held[:count]:
            yield TrackedFrame(number, time_s, [self._finish(t, next(smoothed[t.identity])) for t, _ in hands])

    def _finish(self, tracked: TrackedHand, state: smoothing.State) -> TrackedHand:
        identity, hand = tracked
        if self._smooth:
            shape = self._follower.shape_of(identity)
            shape = hand.shape if shape is None else shape
            pose, rotation, knuckle_m = smoothing.parameters(state)
            hand = reposed(hand, self._estimator.runtime, pose, np.asarray(shape), rotation, knuckle_m)
        return TrackedHand(identity, with_length(hand, self._length_m))


def track_video(path: str | Path, tracker: Tracker | None = None) -> Iterator[TrackedFrame]:
    return (tracker or Tracker()).run(read_video(path))
