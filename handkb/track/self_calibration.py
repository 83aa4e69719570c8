"""From clips of one moving hand to when each began and where its camera stood; or to the reason why that is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from handkb.estimate.hand import View
from handkb.estimate.posterior import Posterior, affine
from handkb.hand.camera import Camera
from handkb.hand.camera_rig import CameraRig
from handkb.support.errors import InputError
from handkb.track.bundle import Bundle, adjust
from handkb.track.offsets import MAX_OFFSET_S, Comparison, Match
from handkb.track.recorded import RecordedClip

MATCHING, MATCHING_IF_SLIGHT = 0.6, 0.9
"""Two motions are one if they correlate this well. A slight one must do better, since readings drift about as much."""
STILL_M, SLIGHT_M, PLAIN_M = 0.002, 0.015, 0.025
"""Sizes of `Match.motion_m`. A plain motion that matches at no offset is another motion."""
TOGETHER_S = 0.05
"""Clips this near in time were started together."""
MAX_MISS_M, MISSED_SHARE = 0.007, 0.2
"""The cameras' poses do not hold if a view's rays miss this share of the hands by more."""
MIN_PARALLAX_DEG = 8.0
"""Rays that meet at a smaller angle tell a hand's distance no better than its size does."""
VAGUE_FOCAL = 0.2
"""A focal length that is less sure than this share is mostly the assumed one."""


@dataclass
class Setup:
    """How several clips were filmed."""

    offsets_s: list[float]
    """How long after the first clip each one starts. Its own is 0."""
    rig: CameraRig | None = None
    """The cameras that were solved from the hand, in the first one's frame. None if they were given, or are unknown."""
    notes: list[str] = field(default_factory=list)
    """What could not be told, and why."""
    doubt: str = ""
    """The first of the notes that keep every fused hand from being "reliable"."""

    def __str__(self) -> str:
        offsets = ", ".join(f"{round(offset_s, 3) + 0:+.3f}" for offset_s in self.offsets_s[1:])
        return f"offset {offsets} s" + "; the cameras were solved from the hand" * bool(self.rig)

    def distrust(self, note: str) -> None:
        self.notes.append(note)
        self.doubt = self.doubt or note


def find_setup(
    clips: Sequence[RecordedClip],
    names: Sequence[str],
    offsets_s: Sequence[float] | None = None,
    length_m: float | None = None,
    has_rig: bool = False,
) -> Setup:
    """Synchronise the clips and calibrate their cameras. It is an `InputError` if they show different motions.

    Args:
        clips: What each view showed.
        names: What messages call them.
        offsets_s: Those of the clips after the first, if they are known.
        length_m: The hand's. Without it, the rig has the size at which the hand is as long as the hand model.
        has_rig: The cameras are known, so only the offsets are wanted.
    """
    setup, matched = Setup([0.0]), []
    for name, clip, given_s in zip_longest(names[1:], clips[1:], offsets_s or ()):
        matched.append(_add_offset(setup, Comparison(clips[0], clip), f"{names[0]} and {name}", given_s, has_rig))
    steady = True
    for name, clip in zip(names, clips, strict=True):
        if len(seen_s := clip.hand_times_s) and (at_s := clip.background.moved_at_s(*seen_s[[0, -1]])) is not None:
            setup.distrust(f"the camera of {name} moved at about {at_s:.0f} s, so no one pose holds for it")
            steady = False
    if not (steady and all(matched)) or (has_rig and offsets_s):
        return setup
    bundle = adjust(clips, setup.offsets_s, held_offsets=bool(offsets_s))
    shares = [np.mean(misses_m > MAX_MISS_M) for misses_m in bundle.misses_m]
    if max(shares) > MISSED_SHARE:
        worst = f"{names[0]} and {names[1]}" if len(names) == 2 else f"{names[int(np.argmax(shares))]} and the others"
        setup.distrust(
            f"the rays of {worst} do not meet in {max(shares):.0%} of the frames: a camera moved or zoomed, or the "
            "clips are not of one take"
        )
        return setup
    setup.offsets_s = bundle.offsets_s
    if not has_rig:
        _add_rig(setup, bundle, length_m)
    return setup


def _add_offset(setup: Setup, comparison: Comparison, pair: str, given_s: float | None, has_rig: bool) -> bool:
    """Returns whether the two clips' motions match at that offset."""
    if given_s is not None and _matches(given := comparison.at(given_s)):
        setup.offsets_s.append(given.offset_s)
        return True
    best, *rivals = comparison.best() or [Match(0.0, 0.0, 0.0, 0.0)]
    if given_s is None and _matches(best):
        setup.offsets_s.append(best.offset_s)
        if rivals and abs(best.offset_s) > TOGETHER_S:
            others = ", ".join(f"{match.offset_s:.2f}" for match in rivals[:3])
            setup.distrust(
                f"the motion repeats, so {pair} may be {best.offset_s:.2f} or {others} s apart; give --offset"
            )
        return True
    setup.offsets_s.append(given_s or 0.0)
    if best.motion_m < PLAIN_M:
        cause = "the hand moves too little" if best.overlap_s else "no hand of one side is seen long enough"
        unknown = ["their offset, which is taken as 0"] * (given_s is None) + ["the cameras' poses"] * (not has_rig)
        setup.notes += [f"in {pair} {cause} to tell {', or '.join(unknown)}"] if unknown else []
    elif given_s is None:
        raise InputError(
            f"{pair} show different things: the hand moves alike at no offset up to {MAX_OFFSET_S:g} s; if they are "
            "of one take, give --offset"
        )
    else:
        found = f", but do at {best.offset_s:.2f} s" if _matches(best) else ""
        setup.distrust(f"{pair} do not show one motion at the offset of {given_s:g} s{found}")
    return False


def _matches(match: Match) -> bool:
    needed = MATCHING if match.motion_m >= SLIGHT_M else MATCHING_IF_SLIGHT
    return match.motion_m >= STILL_M and match.correlation >= needed


def _add_rig(setup: Setup, bundle: Bundle, length_m: float | None) -> None:
    if bundle.parallax_deg < MIN_PARALLAX_DEG:
        setup.notes.append(f"the cameras are only {bundle.parallax_deg:.0f}° apart, which is too little to triangulate")
        return
    if bundle.focal_sigmas.max() > VAGUE_FOCAL:
        setup.notes.append("the hand moves too little to tell the focal lengths; move it towards each camera and back")
    factor = (length_m or bundle.own_length_m) / bundle.length_m
    views = [view.scaled(factor) for view in map(View, bundle.cameras, bundle.T_view_camera)]
    setup.rig = CameraRig(bundle.cameras, [view.T_view_camera for view in views], [""] * len(views))


def seen_through(posterior: Posterior, camera: Camera) -> Posterior:
    """A hand that was read with a guessed lens, as this one would have given it. It keeps its place in the picture."""
    if camera.source == "given":
        return posterior
    camera = camera.for_picture(posterior.camera.picture_px)
    points_px = posterior.camera.project(posterior.joints_m)
    turn = camera.facing(centre_px := points_px.mean(0)) @ posterior.camera.facing(centre_px).T
    shift_m = camera.locate(posterior.joints_m @ turn.T, points_px)
    return replace(posterior.transformed(affine(turn, shift_m)), camera=camera)
