"""Hands in video: `Tracker` for live frames, and `track_video` for a file, which it smooths in both directions."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handkb.estimate.estimator import HandEstimator, check_side
from handkb.estimate.finish import check_length, finish
from handkb.estimate.hand import Hand
from handkb.estimate.posterior import Posterior
from handkb.hand.camera import CameraLike, as_camera
from handkb.hand.skeleton import Side
from handkb.imaging.photo import PhotoLike, read_photo
from handkb.imaging.video import Frame, read_video
from handkb.support.errors import InputError
from handkb.support.threads import one_blas_thread
from handkb.track.clock import Clock
from handkb.track.following import SHAPE_FRAMES, Follower, Identity, Observation
from handkb.track.parameters import reading_of, with_values
from handkb.track.smoothing import MAX_GAP_S, WINDOW, Smoother

LOOK_AHEAD = max(2 * SHAPE_FRAMES, WINDOW)
"""Frames that are held back from a file, so that a hand that is seen in half of them has its final shape."""
MAX_FILLED_S = 1 / 3 + 1e-3
"""From the first frame without the hand to the next with it. Containers round their times."""


class TrackedHand(NamedTuple):
    """A hand of a video, with its identity. It unpacks as a pair."""

    identity: int
    """From 1, in order of appearance. In a file one identity has one side. Live, a side in doubt can be corrected."""
    hand: Hand
    """The hand in this frame."""


class TrackedFrame(NamedTuple):
    """The hands of one frame of a video."""

    number: int
    """The frame's number, from 0."""
    time_s: float
    """Its time."""
    hands: list[TrackedHand]
    """Its hands, in the order of their identities."""


class _Frame(NamedTuple):
    number: int
    time_s: float
    posteriors: dict[int, Posterior]


class _Pending(NamedTuple):
    track: Identity
    shown: Posterior
    values: np.ndarray | None
    """Its smoothed parameters. None if it is not smoothed."""

    def posterior(self) -> Posterior:
        track, shown, values = self
        return shown if values is None else with_values(shown, values, track.shape, track.scale)


class Tracker:
    """Follows hands through one video, gives each an identity, and smooths its motion.

    - A hand is read where it was in the frame before. The detector looks for another four times a second, and in every
      frame for half a second after one is lost.
    - A hand's side is weighed over its frames, and the hand is "uncertain" until that is sure.
    - A hand that leaps keeps its identity. One that leaves gets it back if a hand of that side appears within 30 s, so
      two people who take turns can share one.
    - A hand's shape is the mean of its first 25 readings. Live, it settles over those frames.
    - A Wiener filter smooths each angle, the turn and the place, over windows of 16 frames. It takes the noise from a
      window's quietest frequencies, so taps and tremor stay, and never takes over 15 % of an error bar for noise. A gap
      of over 0.4 s starts it afresh.
    - A frame keeps its own angles where smoothing would open a pinch, or push digits into each other. The error bars
      grow by the move that smoothing made.

    Args:
        estimator: By default, `HandEstimator()`.
        camera: As for `HandEstimator.predict`.
        hand_length_m: From the wrist to the tip of the straight middle finger.
        side: That of every hand.
        max_hands: How many hands are followed at once.
        smooth: Without it, each frame's hands are as it shows them.
        fill_gaps: `run` interpolates a hand that is lost for up to a third of a second, and marks it as `filled`.
        bgr: Arrays are in OpenCV's order.
        mirrored: The frames are mirror images, as for `HandEstimator.predict`.

    Examples:
        >>> from handkb import Tracker, read_video
        >>> tracker = Tracker(estimator)
        >>> pixels, time_s = next(read_video("clip.mp4"))
        >>> [(identity, hand.side) for identity, hand in tracker.update(pixels, time_s)]
        [(1, 'right')]
    """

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
        bgr: bool = False,
        mirrored: bool = False,
    ) -> None:
        if max_hands < 1:
            raise InputError(f"max_hands must be at least 1, not {max_hands}")
        self._length_m, self._smooth, self._fill_gaps = check_length(hand_length_m), smooth, fill_gaps
        self.bgr, self.camera, self._mirrored = bgr, as_camera(camera), mirrored
        self._calibration = (estimator := estimator or HandEstimator()).calibration
        self._follower = Follower(estimator, self.camera, check_side(side), max_hands)
        self._filters: dict[tuple[int, Side], tuple[float, Smoother]] = {}
        """For each hand, with the time at which it was last seen."""
        self._clock = Clock(check_unit=smooth)

    @one_blas_thread()
    def update(self, image: PhotoLike, time_s: float) -> list[TrackedHand]:
        """Track the next frame of a live video.

        Args:
            image: The frame, as an array or anything else that `predict` takes.
            time_s: Its time. With `smooth`, first frames that are each 4 or more apart are refused, as milliseconds. A
                time-lapse passes if it is live, or if its interval is whole seconds up to 15 or a multiple of 15.

        Returns:
            Its hands at once, smoothed by the earlier frames alone.
        """
        return self._hands(_posteriors(self._filter(self._observe(image, time_s), time_s, hindsight=False)))

    def run(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """Track a recording. Later frames smooth a hand too, and correct its side.

        Args:
            frames: Pairs of pixels and a time in seconds, as `read_video` yields them.

        Yields:
            The hands of every frame.
        """
        tracked = self._with_hindsight(self.observations(frames))
        for frame in _with_gaps_filled(tracked) if self._fill_gaps else tracked:
            yield TrackedFrame(frame.number, frame.time_s, self._hands(frame.posteriors))

    @one_blas_thread()
    def _observe(self, image: PhotoLike, time_s: float) -> list[Observation]:
        self._clock.advance(time_s)
        photo = read_photo(image, self.bgr)
        return self._follower.step(photo.flipped() if self._mirrored else photo, time_s)

    def observations(self, frames: Iterable[Frame]) -> Iterator[tuple[float, list[Observation]]]:
        """Each frame's time and hands, not smoothed. A frame waits until its hands' sides can no longer change."""
        waiting: deque[tuple[float, list[Observation]]] = deque()
        for pixels, time_s in frames:
            waiting.append((time_s, self._observe(pixels, time_s)))
            while waiting and all(seen.track.evidence.settled for seen in waiting[0][1]):
                yield waiting.popleft()
        yield from waiting

    def _with_hindsight(self, frames: Iterable[tuple[float, list[Observation]]]) -> Iterator[_Frame]:
        held: deque[tuple[int, float, list[_Pending]]] = deque()
        for number, (time_s, observations) in enumerate(frames):
            held.append((number, time_s, self._filter(observations, time_s, hindsight=True)))
            if len(held) > LOOK_AHEAD:
                number, time_s, hands = held.popleft()
                yield _Frame(number, time_s, _posteriors(hands))
        yield from (_Frame(number, time_s, _posteriors(hands)) for number, time_s, hands in held)

    def _filter(self, observations: list[Observation], time_s: float, hindsight: bool) -> list[_Pending]:
        if not self._smooth:
            return [_Pending(seen.track, seen.tracked()[1], None) for seen in observations]
        self._filters = {key: each for key, each in self._filters.items() if time_s - each[0] <= MAX_GAP_S}
        pending = []
        for seen in observations:
            key, (_, shown) = (seen.track.identity, seen.track.side), seen.tracked()
            _, smoother = self._filters.get(key) or (time_s, Smoother(hindsight))
            self._filters[key] = time_s, smoother
            pending.append(_Pending(seen.track, shown, smoother.add(reading_of(shown), time_s)))
        return pending

    def _hands(self, posteriors: dict[int, Posterior]) -> list[TrackedHand]:
        given = self._calibration, self._length_m, self._mirrored
        return [TrackedHand(n, finish(posteriors[n], *given)) for n in sorted(posteriors)]


def track_video(path: str | Path, tracker: Tracker | None = None) -> Iterator[TrackedFrame]:
    """Track the hands of a video file, smoothed by earlier and later frames.

    Args:
        path: The video.
        tracker: A new one, for its options. By default, `Tracker()`.

    Returns:
        An iterator over the frames, each with its hands.

    Examples:
        >>> from handkb import track_video
        >>> {hand.side for frame in track_video("clip.mp4") for identity, hand in frame.hands}
        {'right'}
    """
    if tracker and tracker.bgr:
        raise InputError(f"{path}: is read as RGB, so its tracker must not have bgr=True")
    return (tracker or Tracker()).run(read_video(path))


def _posteriors(hands: list[_Pending]) -> dict[int, Posterior]:
    return {hand.track.identity: hand.posterior() for hand in hands}


def _with_gaps_filled(frames: Iterable[_Frame]) -> Iterator[_Frame]:
    """The same frames, a third of a second later."""
    held: deque[_Frame] = deque()
    last: dict[int, _Frame] = {}
    for frame in frames:
        while held and frame.time_s - held[0].time_s > MAX_FILLED_S:
            yield held.popleft()
        last = {identity: seen for identity, seen in last.items() if seen.number + 1 >= (held or [frame])[0].number}
        for identity, posterior in frame.posteriors.items():
            before, last[identity] = last.get(identity, frame), frame
            for gap in (gap for gap in held if gap.number > before.number):
                share = (gap.time_s - before.time_s) / (frame.time_s - before.time_s)
                gap.posteriors[identity] = _between(before.posteriors[identity], posterior, share)
        held.append(frame)
    yield from held


def _between(first: Posterior, second: Posterior, share: float) -> Posterior:
    """Its error bars are those of the less sure of the two, grown by how far it is from that one."""
    ends = ((reading_of(end).values, end.skeleton.shape) for end in (first, second))
    values, shape = (one + share * (other - one) for one, other in zip(*ends, strict=True))
    less_sure = max(first, second, key=lambda end: end.covariance.trace())
    filled = replace(
        less_sure, filled=True, verdict="uncertain", reason="it was not seen in this frame, and is filled in"
    )
    return with_values(filled, values, shape, None)
