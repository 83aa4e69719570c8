"""Clips that several cameras filmed at once. Each is tracked alone; then they are synchronised, fused and smoothed."""

import heapq
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.posterior import KNUCKLE, Posterior, affine
from handkb.estimate.views import Fuser, RigError, view_names
from handkb.hand.camera import Camera, CameraLike
from handkb.hand.rig import MEAN_SHAPE
from handkb.hand.skeleton import bone_length_m
from handkb.imaging.video import Frame, read_video
from handkb.support.errors import InputError, naming
from handkb.support.threads import one_blas_thread
from handkb.track.following import SHAPE_FRAMES, Identity, Observation, SideEvidence
from handkb.track.offsets import MAX_OFFSET_S
from handkb.track.recorded import RecordedClip
from handkb.track.self_calibration import Setup, find_setup, seen_through
from handkb.track.tracker import Tracker

logger = logging.getLogger(__name__)
NOTED_S = 0.5
"""A clip that leaves more than this of the first one uncovered gets a message."""
TRIAL_FRAMES = 30
"""A given rig is refused once this many frames contradict it, if fewer have agreed with it."""


class ViewsTracker(Tracker):
    """Tracks hands through several clips of one take, and fuses them.

    `run(read_video(clips[0]))` yields frames as `track_video` does, with the first clip's times and camera frame.
    Every clip is read before the first result comes, and `update` is refused.

    Args:
        clips: Two or more video files.
        estimator: By default, `HandEstimator()`.
        cameras: One for each clip. Without them, the lenses are solved from the hand's motion.
        T_camera_world: As for `predict_views`. Without them, the poses are solved from the hand's motion.
        offsets_s: For each clip after the first, how much later it starts. Without them, the hand's motion tells.
        mirrored: The files are mirror images. The frames that `run` is given must be flipped back already.
        **options: Those of `Tracker`.
    """

    def __init__(
        self,
        clips: Sequence[str | Path],
        estimator: HandEstimator | None = None,
        *,
        cameras: Sequence[CameraLike] | None = None,
        T_camera_world: Sequence[ArrayLike] | None = None,
        offsets_s: Sequence[float] | None = None,
        mirrored: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(estimator := estimator or HandEstimator(), **options)
        self._clips, self._mirrored, any_unit = clips, mirrored, self._length_m is not None
        self._fuser = Fuser(view_names(clips), estimator.calibration, cameras, T_camera_world, any_unit)
        self._has_rig, self._offsets_s = T_camera_world is not None, _checked_offsets(offsets_s, len(clips))
        self._trackers = [Tracker(estimator, camera=camera, **options) for camera in self._fuser.cameras]
        self._recorded = [RecordedClip(estimator.rig) for _ in clips]
        self.setup: Setup | None = None
        """What `calibrate` found."""
        self._tracks: list[Identity] = []
        self._owners: dict[tuple[int, int], Identity] = {}
        """The fused hand to which each view's own identities last belonged."""
        self._readings: Counter[Identity] = Counter()
        self._identities, self._agreed = count(1), 0
        self._contradictions: list[RigError] = []

    def update(self, image: Any, time_s: float) -> Any:
        raise InputError("several views are tracked from their files; use run")

    def calibrate(self, frames: Iterable[Frame] | None = None, advance: Callable[[int], None] | None = None) -> Setup:
        """Read the clips, and return their offsets and cameras. `run` does so itself, and neither reads them twice.

        Args:
            frames: Those of the first clip, if they are not to be read from its file.
            advance: Called with 1 for each of its frames.

        Returns:
            The clips' offsets, the cameras if they were solved, and notes on what could not be told.
        """
        if self.setup is None:
            self._read(read_video(self._clips[0], self._mirrored) if frames is None else frames, advance)
            names = self._fuser.names
            with one_blas_thread():
                self.setup = find_setup(self._recorded, names, self._offsets_s, self._length_m, self._has_rig)
            if rig := self.setup.rig:
                self._fuser = Fuser(names, self._calibration, rig.cameras, rig.T_camera_world, any_unit=True)
                self._fuser.scales.append(self._own_scale(MEAN_SHAPE))
            for note in (*self.setup.notes, *self._gaps(self.setup)):
                logger.warning(note)
        return self.setup

    def observations(self, frames: Iterable[Frame]) -> Iterator[tuple[float, list[Observation]]]:
        setup, first = self.calibrate(frames), self._recorded[0]
        others = zip(self._recorded[1:], setup.offsets_s[1:], strict=True)
        streams = [clip.hands_at(np.subtract(first.times_s, offset_s)) for clip, offset_s in others]
        camera = setup.rig.cameras[0] if setup.rig else first.camera
        for (time_s, own), *rest in zip(first.moments(), *streams, strict=True):
            views = [own, *rest]
            if setup.rig:
                lenses = zip(views, setup.rig.cameras, strict=True)
                views = [{n: seen_through(hand, lens) for n, hand in hands.items()} for hands, lens in lenses]
            camera = next((hand.camera for hand in views[0].values()), camera)
            assert camera
            yield time_s, self._fused(views, camera, setup)
        if len(self._contradictions) > self._agreed:
            raise self._contradictions[0]

    def _read(self, first: Iterable[Frame], advance: Callable[[int], None] | None) -> None:
        """The clips side by side, and none for longer than it can overlap the first."""
        clips = [first, *(read_video(clip, self._mirrored) for clip in self._clips[1:])]
        starts_s, slack_s = ([0, *self._offsets_s], NOTED_S) if self._offsets_s else ([0] * len(clips), MAX_OFFSET_S)

        def read(number: int) -> Iterator[tuple[float, int]]:
            with naming(self._fuser.names[number]):
                for time_s in self._recorded[number].record(self._trackers[number], clips[number]):
                    yield time_s + starts_s[number], number

        for time_s, number in heapq.merge(*map(read, range(len(clips)))):
            if not number and advance:
                advance(1)
            if time_s > max(self._recorded[0].times_s[-1:], default=0) + slack_s:  # Its next frame is read already.
                break

    def _gaps(self, setup: Setup) -> Iterator[str]:
        end_s, alone = max(self._recorded[0].times_s, default=0), "the other views go on alone"
        for name, clip, offset_s in list(zip(self._fuser.names, self._recorded, setup.offsets_s, strict=True))[1:]:
            if offset_s > NOTED_S:
                yield f"{name} starts at {offset_s:.1f} of {end_s:.1f} s; until then {alone}"
            if (last_s := clip.times_s[-1] + offset_s) < end_s - NOTED_S:
                yield f"{name} ends at {last_s:.1f} of {end_s:.1f} s; from there {alone}"

    @one_blas_thread()
    def _fused(self, views: list[dict[int, Posterior]], camera: Camera, setup: Setup) -> list[Observation]:
        identities = {id(hand): identity for hands in views for identity, hand in hands.items()}
        groups = self._fuser.match([list(hands.values()) for hands in views])
        try:
            self._fuser.check_rig(groups)
            posteriors = self._fuser.fuse(groups, camera)
            self._agreed += any(len(group) > 1 for group in groups)
        except RigError as error:
            self._contradictions += [error][: self._has_rig * (TRIAL_FRAMES - len(self._contradictions))]
            if self._agreed < len(self._contradictions) == TRIAL_FRAMES:
                raise
            groups = [{0: hand} for hand in views[0].values()]
            posteriors = self._fuser.fuse(groups, camera)
        observations: list[Observation] = []
        for group, posterior in sorted(zip(groups, posteriors, strict=True), key=lambda pair: -len(pair[0])):
            keys = [(number, identities[id(hand)]) for number, hand in group.items()]
            if posterior and (track := self._track(keys, posterior, [seen.track for seen in observations])):
                if setup.doubt and posterior.verdict == "reliable":
                    posterior = replace(posterior, verdict="uncertain", reason=setup.doubt)
                observations.append(Observation(track, {track.side: self._steady(track, posterior, setup)}))
        return observations

    def _track(self, keys: list[tuple[int, int]], hand: Posterior, taken: list[Identity]) -> Identity | None:
        """None for one view's stray reading of a hand that other views have already given."""
        owners = [self._owners[key] for key in keys if key in self._owners and self._owners[key].side == hand.side]
        if len(keys) == 1 and owners and owners[0] in taken:
            return None
        same_side = [track for track in self._tracks if track.side == hand.side]
        if (track := next((each for each in owners + same_side if each not in taken), None)) is None:
            self._tracks.append(track := Identity(SideEvidence.of(hand.side)))
            track.identity = next(self._identities)
        self._owners |= dict.fromkeys(keys, track)
        return track

    def _steady(self, track: Identity, posterior: Posterior, setup: Setup) -> Posterior:
        """With its track's shape and size, which are the means of its first fused readings. One view's stand in until
        there is one. A solved rig was sized by the hand, so that keeps the length that was given, or the model's."""
        shapes, (pose, shape, *_) = track.shapes[track.side], posterior.skeleton
        if sum(map(bool, posterior.views)) > 1 and (number := self._readings[track]) < SHAPE_FRAMES:
            shapes[number:], self._readings[track] = [shape], number + 1
            track.scales.append(posterior.scale if posterior.sized else None)
        shapes[:] = shapes or [shape]
        if setup.rig:
            track.scales[:] = [self._length_m and self._own_scale(track.shape)]
        scale = track.scale or (1.0 if setup.rig else posterior.scale)
        sized = bool(track.scale) or (posterior.sized and not setup.rig)
        steady = replace(posterior.resized(scale), views=posterior.views, sized=sized)
        steady = steady.moved(pose, track.shape, posterior.rotation, posterior.joints_m[KNUCKLE])
        # The rays fix the middle of the hand best, so that is what stays in place.
        shift = affine(np.eye(3), posterior.joints_m.mean(0) - steady.joints_m.mean(0))
        return replace(steady, placement=shift @ steady.placement)

    def _own_scale(self, shape: np.ndarray) -> float:
        """Over the hand model of this shape."""
        rig = self._recorded[0].rig
        return (
            self._length_m / bone_length_m(rig.skeleton(np.zeros((15, 3)), shape).joints_m) if self._length_m else 1.0
        )


def _checked_offsets(offsets_s: Sequence[float] | None, clips: int) -> list[float] | None:
    if offsets_s is not None and (np.shape(offsets_s) != (clips - 1,) or not np.isfinite(offsets_s).all()):
        raise InputError(
            f"{clips} clips need {clips - 1} offset(s) in seconds, one for each after the first, not {offsets_s}"
        )
    return None if offsets_s is None else list(map(float, offsets_s))
