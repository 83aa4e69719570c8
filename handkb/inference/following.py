"""Who is who in a video. Each hand is read where it last was, and the detector runs only now and then."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from handkb.hand.camera import Camera
from handkb.hand.skeleton import Side
from handkb.imaging.photo import Photo
from handkb.inference.estimator import HandEstimator
from handkb.inference.finder import MIN_PRESENCE
from handkb.inference.result import Hand
from handkb.inference.sighting import Sighting, log_odds
from handkb.network.runtime import Answer

DETECT_EVERY_S, SEARCH_EVERY_S = 0.25, 1.0
"""Between looks for one more hand, and between thorough searches while there is none."""
BRIEF_S, REMEMBERED_S = 0.5, 30.0
"""After a brief loss, a hand in the same place is the same hand. After a longer one, a hand of the same side is."""
SHAPE_FRAMES = 25
"""A track's shape is the mean of its first readings, and then stays."""
SIDE_MEMORY, WRONG_SIDE = 0.9, -2.0
"""A track whose running log odds of its own side fall this low ends, and its hand is found anew."""


class TrackedHand(NamedTuple):
    identity: int
    """From 1, in order of appearance. One identity has one side."""
    hand: Hand


@dataclass(eq=False)
class _Track:
    identity: int
    side: Side
    sighting: Sighting
    seen_s: float
    side_odds: float = 2.0
    shapes: list[np.ndarray] = field(default_factory=list)


class Follower:
    """Its hands are not smoothed."""

    def __init__(self, estimator: HandEstimator, camera: Camera | None, side: Side | None, most: int) -> None:
        self._estimator, self._camera, self._side, self._most = estimator, camera, side, most
        self._live: list[_Track] = []
        self._lost: list[_Track] = []
        self._identities, self._detected_s, self._searched_s = count(1), -np.inf, -np.inf

    def step(self, photo: Photo, time_s: float) -> list[TrackedHand]:
        before, self._live = self._live, []
        for track in before:
            (self._live if self._follow(track, photo, time_s) else self._lost).append(track)
        self._lost = [track for track in self._lost if time_s - track.seen_s <= REMEMBERED_S]
        due = not self._live or len(self._live) < len(before) or time_s - self._detected_s >= DETECT_EVERY_S
        if due and len(self._live) < self._most:
            for sighting in self._detect(photo, time_s)[: self._most - len(self._live)]:
                self._live.append(self._adopt(photo, sighting, time_s))
        if not self._live:
            return []
        self._live.sort(key=lambda track: track.identity)
        estimator = self._estimator
        targets = [estimator.frame(track.sighting, track.side) for track in self._live]
        answers = list(map(self._reshaped, self._live, estimator.runtime.answer(estimator.encode(photo, targets))))
        hands = estimator.assemble(photo, targets, answers, self._camera)
        self._camera = hands[0].camera  # A guessed lens must not change from frame to frame.
        return [TrackedHand(track.identity, hand) for track, hand in zip(self._live, hands, strict=True)]

    def shape_of(self, identity: int) -> np.ndarray | None:
        shapes = (np.mean(track.shapes, 0) for track in self._live + self._lost if track.identity == identity)
        return next(shapes, None)

    def _follow(self, track: _Track, photo: Photo, time_s: float) -> bool:
        sighting = self._estimator.finder.follow(photo.pixels, track.sighting, track.side)
        if sighting.presence < MIN_PRESENCE or any(sighting.is_same_hand(other.sighting) for other in self._live):
            return False
        odds = log_odds(sighting.right) * (1 if track.side == "right" else -1)
        track.side_odds = SIDE_MEMORY * track.side_odds + (1 - SIDE_MEMORY) * odds
        if self._side is None and track.side_odds < WRONG_SIDE:
            return False
        track.sighting, track.seen_s = sighting, time_s
        return True

    def _detect(self, photo: Photo, time_s: float) -> list[Sighting]:
        self._detected_s, finder = time_s, self._estimator.finder
        if not self._live and time_s - self._searched_s >= SEARCH_EVERY_S:
            self._searched_s = time_s
            return finder.find_all(photo.pixels, self._side)
        return finder.find_more(photo.pixels, [track.sighting for track in self._live], self._side)

    def _adopt(self, photo: Photo, sighting: Sighting, time_s: float) -> _Track:
        recent = (t for t in self._lost if time_s - t.seen_s <= BRIEF_S and t.side_odds >= WRONG_SIDE)
        same = [track for track in recent if track.sighting.covers(sighting.crop().centre_px)]
        side = same[0].side if same else self._estimator.target(photo, sighting, self._side).side
        look = sighting.read_as(side) or self._estimator.finder.follow(photo.pixels, sighting, side)
        if not (known := same[:1] or [track for track in self._lost if track.side == side]):
            return _Track(next(self._identities), side, look, time_s)
        track = min(known, key=lambda track: np.linalg.norm(track.sighting.keypoints_px - sighting.keypoints_px))
        self._lost.remove(track)
        return _Track(track.identity, side, look, time_s, shapes=track.shapes)

    def _reshaped(self, track: _Track, answer: Answer) -> Answer:
        if len(track.shapes) < SHAPE_FRAMES:
            track.shapes.append(answer.shape)
        shape = np.mean(track.shapes, 0)
        posture = self._estimator.runtime.posture(answer.pose, shape)
        return answer._replace(
            **posture._asdict(),
            shape=shape,
            member_poses=answer.member_poses + (posture.pose - answer.pose),
            member_joints_m=answer.member_joints_m + (posture.joints_m - answer.joints_m),
        )
