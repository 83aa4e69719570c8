"""Hands in video: `Tracker` for live frames, and `track_video` for a file, which it smooths in both directions."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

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
from handkb.inference.following import SHAPE_FRAMES, Follower, Observation, TrackedHand
from handkb.inference.gaps import TrackedFrame, with_gaps_filled
from handkb.inference.placement import check_length, with_length

LOOK_AHEAD = SHAPE_FRAMES + 5
"""Frames that are held back from a file. Later ones would change a frame by nothing that shows."""
_Filtered = list[tuple[Observation, smoothing.State]]


class Tracker:
    """Follows at most `most` hands through one video. The other options are those of `HandEstimator.predict`.

    With `fill_gaps`, `run` interpolates a hand that is lost for up to a third of a second, and marks it as `filled`.
    """

    def __init__(
        self,
        estimator: HandEstimator | None = None,
        *,
        camera: Camera | None = None,
        hand_length_m: float | None = None,
        side: Side | None = None,
        most: int = 2,
        smooth: bool = True,
        fill_gaps: bool = False,
    ) -> None:
        if most < 1:
            raise InputError(f"most must be at least 1, not {most}")
        self._length_m, self._smooth, self._fill_gaps = check_length(hand_length_m), smooth, fill_gaps
        self._estimator = estimator or HandEstimator()
        self._follower = Follower(self._estimator, camera, check_side(side), most)
        self._states: dict[tuple[int, Side], smoothing.State] = {}
        self._time_s = -math.inf

    @one_blas_thread()
    def update(self, image: PhotoLike, time_s: float) -> list[TrackedHand]:
        """The hands of the next frame, smoothed by the earlier frames alone."""
        return self._sized([self._smoothed(*pair) for pair in self._filter(self._observe(image, time_s), time_s)])

    def run(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """The hands of every frame. Later frames smooth them too, and correct their sides."""
        tracked = self._with_hindsight(self._with_settled_sides(frames))
        for frame in with_gaps_filled(tracked, self._estimator.runtime) if self._fill_gaps else tracked:
            yield frame._replace(hands=self._sized(frame.hands))

    @one_blas_thread()
    def _observe(self, image: PhotoLike, time_s: float) -> list[Observation]:
        if not self._time_s < time_s < math.inf:
            raise InputError(f"time_s must grow from frame to frame, but {time_s} follows {self._time_s}")
        self._time_s = time_s
        return self._follower.step(brightened(read_photo(image)), time_s)

    def _with_settled_sides(self, frames: Iterable[Frame]) -> Iterator[tuple[float, list[Observation]]]:
        """A frame waits until the side of each of its hands can no longer change."""
        waiting: deque[tuple[float, list[Observation]]] = deque()
        for pixels, time_s in frames:
            waiting.append((time_s, self._observe(pixels, time_s)))
            while waiting and all(seen.track.evidence.settled for seen in waiting[0][1]):
                yield waiting.popleft()
        yield from waiting

    def _with_hindsight(self, frames: Iterable[tuple[float, list[Observation]]]) -> Iterator[TrackedFrame]:
        held: list[tuple[int, float, _Filtered]] = []
        for number, (time_s, observations) in enumerate(frames):
            held.append((number, time_s, self._filter(observations, time_s)))
            if len(held) == 2 * LOOK_AHEAD:
                yield from self._release(held, LOOK_AHEAD)
                del held[:LOOK_AHEAD]
        yield from self._release(held, len(held))

    def _filter(self, observations: list[Observation], time_s: float) -> _Filtered:
        self._states = {n: state for n, state in self._states.items() if time_s - state.time_s <= smoothing.MAX_GAP_S}
        filtered = []
        for seen in sorted(observations, key=lambda seen: seen.track.identity):
            identity, hand = seen.tracked()
            state = smoothing.advance(self._states.get((identity, hand.side)), smoothing.reading_of(hand), time_s)
            self._states[identity, hand.side] = state
            filtered.append((seen, state))
        return filtered

    def _release(self, held: list[tuple[int, float, _Filtered]], count: int) -> Iterator[TrackedFrame]:
        states: dict[int, list[smoothing.State]] = {}
        for *_, hands in held:
            for seen, state in hands:
                states.setdefault(seen.track.identity, []).append(state)
        smoothed = {identity: iter(smoothing.with_hindsight(rows)) for identity, rows in states.items()}
        for number, time_s, hands in held[:count]:
            yield TrackedFrame(number, time_s, [self._smoothed(s, next(smoothed[s.track.identity])) for s, _ in hands])

    def _smoothed(self, seen: Observation, state: smoothing.State) -> TrackedHand:
        identity, hand = seen.tracked()
        if self._smooth:
            pose, rotation, knuckle_m = smoothing.parameters(state)
            hand = reposed(hand, self._estimator.runtime, pose, seen.track.shape, rotation, knuckle_m)
        return TrackedHand(identity, hand)

    def _sized(self, hands: list[TrackedHand]) -> list[TrackedHand]:
        return [TrackedHand(identity, with_length(hand, self._length_m)) for identity, hand in hands]


def track_video(path: str | Path, tracker: Tracker | None = None) -> Iterator[TrackedFrame]:
    return (tracker or Tracker()).run(read_video(path))
