"""Who is who in a video, and of which side. A hand is read where it last was; the detector runs now and then."""

import math
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from handkb.detect.detection import CLEAR_ODDS, Detection, choose_side
from handkb.detect.detector import MIN_PRESENCE, with_overlaps
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.posterior import Posterior
from handkb.hand.camera import Camera
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.photo import Photo

MEMORY = 0.85
"""The share of the running log odds that each frame keeps."""
SETTLING_ODDS, MAX_OPEN_FRAMES = 15.0, 150
"""A side is settled once the frames that show the wrist add up to these log odds, or after this many frames."""


@dataclass
class SideEvidence:
    """Left or right, over many frames. A hand that enters fingers first shows its side only later."""

    side: Side = "right"
    settled: bool = False
    given: bool = False
    last: float = 0.0
    running: float = 0.0
    total: float = 0.0
    """Log odds of a right hand: of the last frame, of the last few, and of all that had the wrist in the picture."""
    frames: int = 0

    @classmethod
    def of(cls, known: Side | None) -> "SideEvidence":
        return cls() if known is None else cls(known, settled=True, given=True)

    def add(self, detection: Detection, shape: tuple[int, ...]) -> None:
        """One more frame, of this shape."""
        self.frames, self.last = self.frames + 1, detection.right_odds
        self.running += max(1 - MEMORY, 1 / self.frames) * (self.last - self.running)
        if self.settled:
            return
        if detection.shows_wrist(shape):
            self.total += self.last
        self.side, _ = choose_side(self.total + self.running)
        self.settled = abs(self.total) >= SETTLING_ODDS or self.frames >= MAX_OPEN_FRAMES

    def doubts(self, side: Side) -> bool:
        """A settled side is in doubt if the last frames speak against it, and any other unless they speak for it."""
        last, running, total = (_towards(side) * odds for odds in (self.last, self.running, self.total))
        if self.settled:
            return not self.given and (running < 0 or last < -CLEAR_ODDS)
        return min(last, running, total) < CLEAR_ODDS

    def is_refuted(self) -> bool:
        """The last frames clearly show the other side than the settled one, so this is another hand."""
        return self.settled and not self.given and _towards(self.side) * self.running < -CLEAR_ODDS


def _towards(side: Side) -> int:
    return 1 if side == "right" else -1


DETECT_EVERY_S, SEARCH_EVERY_S = 0.25, 1.0
"""Between looks for one more hand, and between thorough searches while there is none."""
BRIEF_S, REMEMBERED_S = 0.5, 30.0
"""During a brief loss the detector looks in every frame, and a hand nearby is the same hand. After a longer one, a hand
of the same side is."""
MAX_LEAP = 3.0
"""In widths of the hand's crop: about an arm's length."""
SHAPE_FRAMES = 25
"""A track's shape is the mean of its first readings, and then stays."""


@dataclass(eq=False)
class Identity:
    """What stays the same of a hand from frame to frame."""

    evidence: SideEvidence
    identity: int = 0
    shapes: dict[Side, list[np.ndarray]] = field(default_factory=lambda: {side: [] for side in SIDES})
    scales: list[float | None] = field(default_factory=list)
    """The `Posterior.scale` of its first readings from several views."""

    @property
    def scale(self) -> float | None:
        return float(np.median(known)) if (known := [scale for scale in self.scales if scale]) else None

    @property
    def side(self) -> Side:
        return self.evidence.side

    @property
    def shape(self) -> np.ndarray:
        return np.asarray(np.mean(self.shapes[self.side], 0))


@dataclass(eq=False, kw_only=True)
class Track(Identity):
    """One hand in one video, from where it appears until it is lost for more than a moment."""

    detection: Detection
    seen_s: float
    earlier: "Track | None" = None
    """The lost track whose identity it has taken."""

    def distance(self, detection: Detection) -> float:
        """From where it was last seen, in widths of the larger of their crops."""
        last, new = self.detection.upright(), detection.upright()
        return math.dist(last.centre_px, new.centre_px) / max(last.size_px, new.size_px)

    def may_be(self, detection: Detection) -> bool:
        """Whether it can be this hand, a moment after it was lost.

        Once its side is settled, that finds it again anywhere. Until then it may have leapt, unless the sides conflict.
        """
        odds, total = detection.right_odds, self.evidence.total
        if self.evidence.settled or (odds * total < 0 and min(abs(odds), abs(total)) > CLEAR_ODDS):
            return self.detection.covers(detection.upright().centre_px)
        return self.distance(detection) <= MAX_LEAP


class Observation(NamedTuple):
    track: Identity
    posteriors: dict[Side, Posterior]
    """Until the track's side is settled, it is read as both."""

    def tracked(self) -> tuple[int, Posterior]:
        """By what is known of the track now, which may be later than this frame."""
        return self.track.identity, self.posteriors[self.track.side]


class Follower:
    """Its hands are not smoothed."""

    def __init__(self, estimator: HandEstimator, camera: Camera | None, side: Side | None, max_hands: int) -> None:
        self._estimator, self._camera, self._side, self._max_hands = estimator, camera, side, max_hands
        self._live: list[Track] = []
        self._lost: list[Track] = []
        self._identities, self._detected_s, self._searched_s = count(1), -np.inf, -np.inf

    def step(self, photo: Photo, time_s: float) -> list[Observation]:
        before, self._live = self._live, []
        if self._camera and self._camera.source != "given" and not self._camera.suits(photo.pixels.shape[1::-1]):
            self._camera = None
        for track in before:
            (self._live if self._follow(track, photo, time_s) else self._lost).append(track)
        self._lost = [track for track in self._lost if time_s - track.seen_s <= REMEMBERED_S]
        for track in self._lost:
            track.evidence.settled |= time_s - track.seen_s > BRIEF_S
        missed = [track for track in self._lost if track in before or time_s - track.seen_s <= BRIEF_S]
        due = not self._live or missed or time_s - self._detected_s >= DETECT_EVERY_S
        if due and len(self._live) < self._max_hands:
            for detection in self._detect(photo, time_s, missed)[: self._max_hands - len(self._live)]:
                self._live.append(self._adopt(photo, detection, time_s))
        self._live.sort(key=lambda track: track.identity)
        return self._observe(photo) if self._live else []

    def _follow(self, track: Track, photo: Photo, time_s: float) -> bool:
        detection = self._estimator.detector.follow(photo.brightened, track.detection, track.side)
        if detection.presence < MIN_PRESENCE or any(detection.is_same_hand(other.detection) for other in self._live):
            return False
        self._see(track, photo, detection, time_s)
        return not track.evidence.is_refuted()

    def _see(self, track: Track, photo: Photo, detection: Detection, time_s: float) -> None:
        """Weigh the side once more. If it changes, the track may turn out to be another hand than it seemed."""
        if detection.mirror is None and not (track.evidence.settled and detection.read_as(track.side)):
            detection = replace(
                detection, mirror=self._estimator.detector.look(photo.brightened, detection.crop.flipped())
            )
        before, track.detection, track.seen_s = track.side, detection, time_s
        track.evidence.add(detection, photo.pixels.shape)
        if track.side != before or not track.identity:
            self._identify(track)

    def _detect(self, photo: Photo, time_s: float, missed: list[Track]) -> list[Detection]:
        """New hands. The quick look avoids followed ones, so a hand `missed` behind one gets a photo's search."""
        self._detected_s, detector = time_s, self._estimator.detector
        if not self._live and time_s - self._searched_s >= SEARCH_EVERY_S:
            self._searched_s = time_s
            return detector.find_all(photo.brightened, self._side, self._estimator.thorough)
        known = [track.detection for track in self._live]
        found = detector.find_more(photo.brightened, known, self._side)
        if found or not any(track.distance(other) < 0.5 for track in missed for other in known):
            return found
        return [new for new in detector.find_all(photo.brightened, self._side) if not any(map(new.is_same_hand, known))]

    def _adopt(self, photo: Photo, detection: Detection, time_s: float) -> Track:
        recent = (t for t in self._lost if time_s - t.seen_s <= BRIEF_S and not t.evidence.is_refuted())
        if near := [t for t in recent if t.may_be(detection)]:
            track = min(near, key=lambda t: t.distance(detection))
            self._lost.remove(track)
        else:
            track = Track(SideEvidence.of(self._side), detection=detection, seen_s=time_s)
        self._see(track, photo, detection, time_s)
        return track

    def _identify(self, track: Track) -> None:
        """The identity of the nearest lost hand of its side, or else one of its own."""
        if track.earlier is not None:
            self._lost.append(track.earlier)
            track.identity, track.earlier = 0, None
        if known := [lost for lost in self._lost if lost.side == track.side and lost.evidence.settled]:
            track.earlier = min(known, key=lambda lost: lost.distance(track.detection))
            self._lost.remove(track.earlier)
            track.identity, track.shapes[track.side] = track.earlier.identity, track.earlier.shapes[track.side]
            track.earlier.earlier = None  # Or every track that there ever was would be kept.
        track.identity = track.identity or next(self._identities)

    def _observe(self, photo: Photo) -> list[Observation]:
        pairs: list[tuple[Track, Detection]] = []
        for track, seen in zip(self._live, with_overlaps([track.detection for track in self._live]), strict=True):
            for side in [track.side] if track.evidence.settled else SIDES:
                pairs.append(
                    (
                        track,
                        replace(self._estimator.framed(photo, seen, side), side_in_doubt=track.evidence.doubts(side)),
                    )
                )

        def shape_of(found: Detection, shape: np.ndarray) -> np.ndarray:
            """The track's mean shape, to which this one is added while it is still settling."""
            shapes = next(track for track, each in pairs if each is found).shapes[found.side]
            shapes += [shape] * (len(shapes) < SHAPE_FRAMES)
            return np.asarray(np.mean(shapes, 0))

        (hands,) = self._estimator.posteriors([(photo, [found for _, found in pairs], self._camera)], shape_of)
        # A guessed lens must not change from frame to frame. With a size, it follows a video whose own size changes.
        self._camera = replace(hands[0].camera, size_px=photo.pixels.shape[1::-1])
        owned = list(zip(pairs, hands, strict=True))
        return [Observation(t, {hand.side: hand for (track, _), hand in owned if track is t}) for t in self._live]
