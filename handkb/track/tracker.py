"""Hands in video: `Tracker` for live frames, and `track_video` for a file, which it smooths in both directions."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from handkb.compat import renamed
from handkb.estimate.assembly import Estimate
from handkb.estimate.estimator import HandEstimator, check_side
from handkb.estimate.hand import Hand
from handkb.estimate.placement import check_length
from handkb.hand.alignment import nearest_rotation
from handkb.hand.camera import CameraLike, as_camera
from handkb.hand.skeleton import Side
from handkb.imaging.photo import PhotoLike, read_photo
from handkb.imaging.video import Frame, read_video
from handkb.support.errors import InputError
from handkb.support.threads import one_blas_thread
from handkb.track import smoothing
from handkb.track.depth_bias import DepthBias
from handkb.track.following import SHAPE_FRAMES, Follower, Observation

LOOK_AHEAD = SHAPE_FRAMES + 5
"""Frames that are held back from a file. Later ones would change a frame by nothing that shows."""
MAX_FILLED_S = 1 / 3 + 1e-3
"""From the first frame without the hand to the next with it. Containers round their times."""
_Filtered = list[tuple[Observation, smoothing.State]]


class TrackedHand(NamedTuple):
    identity: int
    """From 1, in order of appearance. In a file one identity has one side. Live, a side in doubt can be corrected."""
    hand: Hand


class TrackedFrame(NamedTuple):
    number: int
    time_s: float
    hands: list[TrackedHand]


class _Frame(NamedTuple):
    number: int
    time_s: float
    estimates: dict[int, Estimate]


class Tracker:
    """Follows up to `max_hands` through one video. The other options are those of `HandEstimator.predict`.

    With `fill_gaps`, `run` interpolates a hand that is lost for up to a third of a second, and marks it as `filled`.
    """

    @renamed(most="max_hands")
    def __init__(
        self,
        estimator: HandEstimator | None = None,
        *,
        camera: CameraLike | None = None,
        hand_length_m: float | None = None,
        side: Side | None = None,
        max_hands: int = 2,
        smooth: bool = True,
        fill_gaps: bool = False,
    ) -> None:
        if max_hands < 1:
            raise InputError(f"max_hands must be at least 1, not {max_hands}")
        self._length_m, self._smooth, self._fill_gaps = check_length(hand_length_m), smooth, fill_gaps
        self._follower = Follower(estimator or HandEstimator(), as_camera(camera), check_side(side), max_hands)
        self._states: dict[tuple[int, Side], smoothing.State] = {}
        self._biases: dict[tuple[int, Side], DepthBias] = {}
        self._time_s = -math.inf

    @one_blas_thread()
    def update(self, image: PhotoLike, time_s: float) -> list[TrackedHand]:
        """The hands of the next frame, smoothed by the earlier frames alone."""
        return self._hands(self._smoothed(self._filter(self._observe(image, time_s), time_s)))

    def run(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """The hands of every frame. Later frames smooth them too, and correct their sides."""
        tracked = self._with_hindsight(self.observations(frames))
        for frame in _with_gaps_filled(tracked) if self._fill_gaps else tracked:
            yield TrackedFrame(frame.number, frame.time_s, self._hands(frame.estimates))

    @one_blas_thread()
    def _observe(self, image: PhotoLike, time_s: float) -> list[Observation]:
        if not self._time_s < time_s < math.inf:
            raise InputError(f"time_s must grow from frame to frame, but {time_s} follows {self._time_s}")
        self._time_s = time_s
        return self._follower.step(read_photo(image), time_s)

    def observations(self, frames: Iterable[Frame]) -> Iterator[tuple[float, list[Observation]]]:
        """Each frame's time and hands, not smoothed. A frame waits until its hands' sides can no longer change."""
        waiting: deque[tuple[float, list[Observation]]] = deque()
        for pixels, time_s in frames:
            waiting.append((time_s, self._observe(pixels, time_s)))
            while waiting and all(seen.track.evidence.settled for seen in waiting[0][1]):
                yield waiting.popleft()
        yield from waiting

    def _with_hindsight(self, frames: Iterable[tuple[float, list[Observation]]]) -> Iterator[_Frame]:
        held: list[tuple[int, float, _Filtered]] = []
        for number, (time_s, observations) in enumerate(frames):
            held.append((number, time_s, self._filter(observations, time_s)))
            if len(held) == 2 * LOOK_AHEAD:
                yield from self._release(held, LOOK_AHEAD)
                del held[:LOOK_AHEAD]
        yield from self._release(held, len(held))

    def _filter(self, observations: list[Observation], time_s: float) -> _Filtered:
        self._states = {n: state for n, state in self._states.items() if time_s - state.time_s <= smoothing.MAX_GAP_S}
        self._biases = {key: bias for key, bias in self._biases.items() if key in self._states}
        filtered = []
        for seen in sorted(observations, key=lambda seen: seen.track.identity):
            key, (_, estimate) = (seen.track.identity, seen.track.side), seen.tracked()
            if estimate.scale is None and estimate.T_camera_wrist[2, 3] > 0:  # Triangulated depths have no such bias.
                self._biases[key] = self._biases.get(key) or DepthBias(estimate, time_s)
                estimate = self._biases[key].removed(estimate, time_s)
            reading = smoothing.reading_of(estimate)
            self._states[key] = state = smoothing.advance(self._states.get(key), reading, time_s)
            filtered.append((seen, state))
        return filtered

    def _release(self, held: list[tuple[int, float, _Filtered]], count: int) -> Iterator[_Frame]:
        states: dict[int, list[smoothing.State]] = {}
        for *_, hands in held:
            for seen, state in hands:
                states.setdefault(seen.track.identity, []).append(state)
        smoothed = {identity: iter(smoothing.with_hindsight(rows)) for identity, rows in states.items()}
        for number, time_s, hands in held[:count]:
            yield _Frame(
                number, time_s, self._smoothed((seen, next(smoothed[seen.track.identity])) for seen, _ in hands)
            )

    def _smoothed(self, pairs: Iterable[tuple[Observation, smoothing.State]]) -> dict[int, Estimate]:
        estimates = {}
        for seen, state in pairs:
            (identity, estimate), (pose, rotation, knuckle_m) = seen.tracked(), smoothing.parameters(state)
            sized = replace(estimate, scale=seen.track.scale)
            estimates[identity] = sized.moved(pose, seen.track.shape, rotation, knuckle_m) if self._smooth else estimate
        return estimates

    def _hands(self, estimates: dict[int, Estimate]) -> list[TrackedHand]:
        return [TrackedHand(identity, estimates[identity].hand(self._length_m)) for identity in sorted(estimates)]


def track_video(path: str | Path, tracker: Tracker | None = None) -> Iterator[TrackedFrame]:
    return (tracker or Tracker()).run(read_video(path))


def _with_gaps_filled(frames: Iterable[_Frame]) -> Iterator[_Frame]:
    """The same frames, a third of a second later."""
    held: deque[_Frame] = deque()
    last: dict[int, _Frame] = {}
    for frame in frames:
        while held and frame.time_s - held[0].time_s > MAX_FILLED_S:
            yield held.popleft()
        last = {identity: seen for identity, seen in last.items() if seen.number + 1 >= (held or [frame])[0].number}
        for identity, estimate in frame.estimates.items():
            before, last[identity] = last.get(identity, frame), frame
            for gap in (gap for gap in held if gap.number > before.number):
                share = (gap.time_s - before.time_s) / (frame.time_s - before.time_s)
                gap.estimates[identity] = _between(before.estimates[identity], estimate, share)
        held.append(frame)
    yield from held


def _between(first: Estimate, second: Estimate, share: float) -> Estimate:
    """It has the error bars of the less sure of the two."""
    ends = ((*end.skeleton[:2], end.T_camera_wrist[:3, :3], end.knuckle_m) for end in (first, second))
    pose, shape, rotation, knuckle_m = (one + share * (other - one) for one, other in zip(*ends, strict=True))
    less_sure = max(first, second, key=lambda end: end.bars.whole.joint_mm.mean())
    between = less_sure.moved(pose, shape, nearest_rotation(rotation), knuckle_m)
    return replace(between, filled=True, verdict="uncertain", reason="it was not seen in this frame, and is filled in")
