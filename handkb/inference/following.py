"""Who is who in a video. Each hand is read where it last was, and the detector runs only now and then."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from handkb.hand.camera import Camera
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.photo import Photo
from handkb.inference.assembly import Target
from handkb.inference.estimator import HandEstimator
from handkb.inference.finder import MIN_PRESENCE, with_overlaps
from handkb.inference.result import Hand
from handkb.inference.sides import SideEvidence
from handkb.inference.sighting import Sighting
from handkb.network.runtime import Answer

DETECT_EVERY_S, SEARCH_EVERY_S = 0.25, 1.0
"""Between looks for one more hand, and between thorough searches while there is none."""
BRIEF_S, REMEMBERED_S = 0.5, 30.0
"""After a brief loss, a hand in the same place is the same hand. After a longer one, a hand of the same side is."""
SHAPE_FRAMES = 25
"""A track's shape is the mean of its first readings, and then stays."""


class TrackedHand(NamedTuple):
    identity: int
    """From 1, in order of appearance. In a file one identity has one side. Live, a side in doubt can be corrected."""
    hand: Hand


@dataclass(eq=False)
class Track:
    """One hand, from where it appears until it is lost for more than a moment."""

    sighting: Sighting
    seen_s: float
    evidence: SideEvidence
    identity: int = 0
    shapes: dict[Side, list[np.ndarray]] = field(default_factory=lambda: {side: [] for side in SIDES})
    earlier: "Track | None" = None
    """The lost track whose identity it has taken."""

    @property
    def side(self) -> Side:
        return self.evidence.side

    @property
    def shape(self) -> np.ndarray:
        return np.asarray(np.mean(self.shapes[self.side], 0))


class Observation(NamedTuple):
    track: Track
    hands: dict[Side, Hand]
    """Until the track's side is settled, it is read as both."""

    def tracked(self) -> TrackedHand:
        """By what is known of the track now, which may be later than this frame."""
        return TrackedHand(self.track.identity, self.hands[self.track.side])


class Follower:
    """Its hands are not smoothed."""

    def __init__(self, estimator: HandEstimator, camera: Camera | None, side: Side | None, most: int) -> None:
        self._estimator, self._camera, self._side, self._most = estimator, camera, side, most
        self._live: list[Track] = []
        self._lost: list[Track] = []
        self._identities, self._detected_s, self._searched_s = count(1), -np.inf, -np.inf

    def step(self, photo: Photo, time_s: float) -> list[Observation]:
        before, self._live = self._live, []
        for track in before:
            (self._live if self._follow(track, photo, time_s) else self._lost).append(track)
        self._lost = [track for track in self._lost if time_s - track.seen_s <= REMEMBERED_S]
        for track in self._lost:
            track.evidence.settled |= time_s - track.seen_s > BRIEF_S
        due = not self._live or len(self._live) < len(before) or time_s - self._detected_s >= DETECT_EVERY_S
        if due and len(self._live) < self._most:
            for sighting in self._detect(photo, time_s)[: self._most - len(self._live)]:
                self._live.append(self._adopt(photo, sighting, time_s))
        self._live.sort(key=lambda track: track.identity)
        return self._observe(photo) if self._live else []

    def _follow(self, track: Track, photo: Photo, time_s: float) -> bool:
        sighting = self._estimator.finder.follow(photo.pixels, track.sighting, track.side)
        if sighting.presence < MIN_PRESENCE or any(sighting.is_same_hand(other.sighting) for other in self._live):
            return False
        self._see(track, photo, sighting, time_s)
        return not track.evidence.is_refuted()

    def _see(self, track: Track, photo: Photo, sighting: Sighting, time_s: float) -> None:
        """Weigh the side once more. If it changes, the track may turn out to be another hand than it seemed."""
        if sighting.rival is None and not (track.evidence.settled and sighting.read_as(track.side)):
            sighting = replace(sighting, rival=self._estimator.finder.look(photo.pixels, sighting.view.flipped()))
        before, track.sighting, track.seen_s = track.side, sighting, time_s
        track.evidence.add(sighting, photo.pixels.shape)
        if track.side != before or not track.identity:
            self._identify(track)

    def _detect(self, photo: Photo, time_s: float) -> list[Sighting]:
        self._detected_s, finder = time_s, self._estimator.finder
        if not self._live and time_s - self._searched_s >= SEARCH_EVERY_S:
            self._searched_s = time_s
            return finder.find_all(photo.pixels, self._side)
        return finder.find_more(photo.pixels, [track.sighting for track in self._live], self._side)

    def _adopt(self, photo: Photo, sighting: Sighting, time_s: float) -> Track:
        recent = (t for t in self._lost if time_s - t.seen_s <= BRIEF_S and not t.evidence.is_refuted())
        if track := next((t for t in recent if t.sighting.covers(sighting.crop().centre_px)), None):
            self._lost.remove(track)
        track = track or Track(sighting, time_s, SideEvidence.of(self._side))
        self._see(track, photo, sighting, time_s)
        return track

    def _identify(self, track: Track) -> None:
        """The identity of the nearest lost hand of its side, or else one of its own."""
        if track.earlier is not None:
            self._lost.append(track.earlier)
            track.identity, track.earlier = 0, None
        if known := [lost for lost in self._lost if lost.side == track.side and lost.evidence.settled]:
            track.earlier = min(
                known, key=lambda t: np.linalg.norm(t.sighting.keypoints_px - track.sighting.keypoints_px)
            )
            self._lost.remove(track.earlier)
            track.identity, track.shapes[track.side] = track.earlier.identity, track.earlier.shapes[track.side]
            track.earlier.earlier = None  # Or every track that there ever was would be kept.
        track.identity = track.identity or next(self._identities)

    def _observe(self, photo: Photo) -> list[Observation]:
        estimator = self._estimator
        pairs: list[tuple[Track, Target]] = []
        for track, seen in zip(self._live, with_overlaps([track.sighting for track in self._live]), strict=True):
            for side in [track.side] if track.evidence.settled else SIDES:
                target = estimator.frame(seen.read_as(side) or seen, side)
                pairs.append((track, target._replace(score=seen.presence, side_in_doubt=track.evidence.doubts(side))))
        targets = [target for _, target in pairs]
        answers = estimator.runtime.answer(estimator.encode(photo, targets))
        answers = [self._reshaped(track.shapes[t.side], a) for (track, t), a in zip(pairs, answers, strict=True)]
        hands = estimator.assemble(photo, targets, answers, self._camera)
        self._camera = hands[0].camera  # A guessed lens must not change from frame to frame.
        owned = list(zip(pairs, hands, strict=True))
        return [Observation(t, {hand.side: hand for (track, _), hand in owned if track is t}) for t in self._live]

    def _reshaped(self, shapes: list[np.ndarray], answer: Answer) -> Answer:
        if len(shapes) < SHAPE_FRAMES:
            shapes.append(answer.shape)
        shape = np.mean(shapes, 0)
        posture = self._estimator.runtime.posture(answer.pose, shape)
        return answer._replace(
            **posture._asdict(),
            shape=shape,
            member_poses=answer.member_poses + (posture.pose - answer.pose),
            member_joints_m=answer.member_joints_m + (posture.joints_m - answer.joints_m),
        )
