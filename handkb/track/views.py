"""Clips that several cameras filmed at once: each is tracked alone, and their hands are fused and then smoothed."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.posterior import KNUCKLE, Posterior, photo_camera
from handkb.estimate.views import Fuser, RigError, view_names
from handkb.hand.camera import Camera, CameraLike
from handkb.imaging.photo import read_photo
from handkb.imaging.video import Frame, read_video
from handkb.support.errors import InputError
from handkb.support.threads import one_blas_thread
from handkb.track.following import SHAPE_FRAMES, Observation, SideEvidence, Track
from handkb.track.tracker import Tracker

logger = logging.getLogger(__name__)
MAX_SKEW_S = 0.051
"""A frame stands for a moment of the first clip if it is this near in time. At 10 frames a second one always is."""
NOTED_S = 0.5
"""Clips whose lengths differ by more than this get a message."""
TRIAL_FRAMES = 30
"""The rig is refused once this many frames contradict it, if fewer have agreed with it."""
AROUND, MAX_DISAGREEING = 60, 0.2
"""A view that disagrees in more than this share of so many frames before and after does not show the same motion."""
_Moment = tuple[float, list[Observation]]


class ViewsTracker(Tracker):
    """Its `run` takes the frames of `clips[0]`, whose times and camera frame the results have.

    The clips must start at one moment. `cameras` and `T_camera_world` are those of `predict_views`, and the other
    options those of `Tracker`.
    """

    def __init__(
        self,
        clips: Sequence[str | Path],
        estimator: HandEstimator | None = None,
        *,
        cameras: Sequence[CameraLike] | None = None,
        T_camera_world: Sequence[ArrayLike] | None = None,
        mirrored: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(estimator := estimator or HandEstimator(), **options)
        self._clips, self._mirrored, any_unit = clips, mirrored, self._length_m is not None
        self._fuser = Fuser(view_names(clips), estimator.calibration, cameras, T_camera_world, any_unit)
        self._trackers = [Tracker(estimator, camera=camera, **options) for camera in self._fuser.cameras]
        self._tracks: list[Track] = []
        self._owners: dict[tuple[int, int], Track] = {}
        """The fused hand to which each view's own identities last belonged."""
        self._identities, self._agreed = count(1), 0
        self._contradictions: list[RigError] = []

    def update(self, image: Any, time_s: float) -> Any:
        raise InputError("several views are tracked from their files; use run")

    def observations(self, frames: Iterable[Frame]) -> Iterator[_Moment]:
        if (first := next(frames := iter(frames), None)) is None:
            return
        camera = photo_camera(read_photo(first.pixels), self._fuser.cameras[0])
        clips = [chain([first], frames), *(read_video(clip, self._mirrored) for clip in self._clips[1:])]
        streams = list(map(_named, self._fuser.names, map(Tracker.observations, self._trackers, clips)))
        held: deque[_Moment] = deque()
        recent: deque[dict[int, bool]] = deque(maxlen=2 * AROUND)
        for time_s, views in _by_time(streams, self._fuser.names):
            camera = views[0][0].tracked()[1].camera if views[0] else camera
            held.append((time_s, fused := self._fused(views, camera, time_s)))
            recent.append(_agreements(views, fused))
            if len(held) > AROUND:
                yield self._judged(held.popleft(), recent)
        yield from (self._judged(moment, recent) for moment in held)
        if len(self._contradictions) > self._agreed:
            raise self._contradictions[0]

    def _judged(self, moment: _Moment, recent: Sequence[dict[int, bool]]) -> _Moment:
        """Clips that are out of step still agree wherever the hand rests, so each frame answers for those around it."""
        for n, name in enumerate(self._fuser.names):
            agreed = [frame[n] for frame in recent if n in frame]
            if n and agreed.count(False) > MAX_DISAGREEING * max(len(agreed), TRIAL_FRAMES):
                how = f"{agreed.count(False)} of the {len(agreed)} frames around"
                reason = f"{name} disagrees in {how}; the clips must start together"
                for _, by_side in moment[1]:
                    doubted = (
                        (side, each) for side, each in by_side.items() if each.views[n] and each.verdict == "reliable"
                    )
                    by_side |= {side: replace(each, verdict="uncertain", reason=reason) for side, each in doubted}
        return moment

    @one_blas_thread()
    def _fused(self, views: list[list[Observation]], camera: Camera, time_s: float) -> list[Observation]:
        owners = {id(seen.tracked()[1]): seen.track for view in views for seen in view}
        groups = self._fuser.match([[seen.tracked()[1] for seen in view] for view in views])
        try:
            self._fuser.check_rig(groups)
            posteriors = self._fuser.fuse(groups, camera)
            self._agreed += any(len(group) > 1 for group in groups)
        except RigError as error:
            self._contradictions += [error][: TRIAL_FRAMES - len(self._contradictions)]
            if self._agreed < len(self._contradictions) == TRIAL_FRAMES:
                raise
            groups = [{0: seen.tracked()[1]} for seen in views[0]]
            posteriors = self._fuser.fuse(groups, camera)
        observations: list[Observation] = []
        for group, posterior in sorted(zip(groups, posteriors, strict=True), key=lambda pair: -len(pair[0])):
            own = {number: owners[id(each)] for number, each in group.items()}
            if posterior and (track := self._track(own, [seen.track for seen in observations], time_s)):
                observations.append(Observation(track, {track.side: _settled(track, posterior)}))
        return observations

    def _track(self, own: dict[int, Track], taken: list[Track], time_s: float) -> Track | None:
        """None for one view's stray reading of a hand that other views have already given."""
        source, keys = next(iter(own.values())), [(number, track.identity) for number, track in own.items()]
        owners = [self._owners[key] for key in keys if key in self._owners and self._owners[key].side == source.side]
        if len(keys) == 1 and owners and owners[0] in taken:
            return None
        same_side = [track for track in self._tracks if track.side == source.side]
        if (track := next((each for each in owners + same_side if each not in taken), None)) is None:
            self._tracks.append(track := Track(source.detection, time_s, SideEvidence.of(source.side)))
            track.identity = next(self._identities)
        self._owners |= dict.fromkeys(keys, track)
        return track


def _agreements(views: list[list[Observation]], fused: list[Observation]) -> dict[int, bool]:
    """For each view that shows a hand of a side that another one shows too, whether it was fused."""
    sides = [{seen.track.side for seen in view} for view in views]
    used = [each for each in (seen.tracked()[1].views for seen in fused) if sum(map(bool, each)) > 1]
    return {
        n: any(each[n] for each in used)
        for n, own in enumerate(sides)
        if any(own & x for x in sides[:n] + sides[n + 1 :])
    }


def _settled(track: Track, posterior: Posterior) -> Posterior:
    """A hand's shape and size are the means of its first fused readings. One view's stand in until there is one."""
    shapes, (pose, shape, *_) = track.shapes[track.side], posterior.skeleton
    if sum(map(bool, posterior.views)) > 1 and len(track.scales) < SHAPE_FRAMES:
        shapes[len(track.scales) :] = [shape]
        track.scales.append(posterior.scale if posterior.sized else None)
    shapes[:] = shapes or [shape]
    sized = replace(posterior.resized(track.scale), views=posterior.views) if track.scale else posterior
    return sized.moved(pose, track.shape, posterior.rotation, posterior.joints_m[KNUCKLE])


def _named(name: str, stream: Iterator[_Moment]) -> Iterator[_Moment]:
    try:
        yield from stream
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _by_time(streams: list[Iterator[_Moment]], names: Sequence[str]) -> Iterator[tuple[float, list[list[Observation]]]]:
    """For each frame of the first stream, the nearest of each other one; or no hands, if none is near."""
    ended: _Moment = (np.inf, [])
    now, upcoming, time_s = [(-np.inf, ended[1])] * len(streams[1:]), [next(s, ended) for s in streams[1:]], 0.0
    for time_s, first in streams[0]:
        for n, stream in enumerate(streams[1:]):
            while abs(upcoming[n][0] - time_s) <= abs(now[n][0] - time_s):
                now[n], upcoming[n] = upcoming[n], next(stream, ended)
        yield time_s, [first, *(hands if abs(at_s - time_s) <= MAX_SKEW_S else [] for at_s, hands in now)]
    for name, stream, (last_s, _), after in zip(names[1:], streams[1:], now, upcoming, strict=True):
        if last_s < time_s - NOTED_S:
            logger.warning("%s ends at %.1f of %.1f s; from there the other views go on alone", name, last_s, time_s)
        elif any(time_s + NOTED_S < at_s < np.inf for at_s, _ in chain([after], stream)):
            logger.warning("%s goes on after %s ends at %.1f s; the rest is not read", name, names[0], time_s)
