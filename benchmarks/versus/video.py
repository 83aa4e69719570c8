"""Tracking beside MediaPipe's tracking mode: identities, jitter, lag and time, frame by frame in turn."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from measures.motion import median_jitter

from handkb.estimate.estimator import HandEstimator
from handkb.hand.skeleton import Side, bone_length_m
from handkb.imaging.crop import Image
from handkb.imaging.video import read_video
from handkb.track.tracker import TrackedHand, Tracker, track_video
from versus.peer import PeerHand
from versus.rows import Row

Series = Float[np.ndarray, "frames 21 3"]
"""A video's first hand, from its wrist; NaN where there is none."""
LAGS = np.linspace(-3, 3, 121)
HAND_M = 0.18


def video_rows(
    path: Path, estimator: HandEstimator, peer: Callable[[Image], tuple[list[PeerHand], float]] | None
) -> Iterator[Row]:
    """Without a `peer`, its column and the times are left out."""
    tracker, live, theirs, seconds = Tracker(estimator), [], [], []
    for pixels, time_s in read_video(path):
        hands, their_seconds = peer(pixels) if peer else ([], 0.0)
        started = time.perf_counter()
        live.append(_light(tracker.update(pixels, time_s)))
        seconds.append((time.perf_counter() - started, their_seconds))
        theirs.append([(0, hand.side, hand.joints_m) for hand in hands])
    raw, filed = ([_light(f.hands) for f in track_video(path, Tracker(estimator, smooth=on))] for on in (False, True))
    yield Row(
        f"Frames with a hand, of {len(live)}", sum(map(bool, live)), sum(map(bool, theirs)) if peer else None, ".0f"
    )
    yield Row("Identities", len({identity for hands in live for identity, *_ in hands}), style=".0f")
    yield Row("Changes of side", _changes(live), _changes(theirs) if peer else None, ".0f")
    for name, frames in (("not smoothed", raw), ("live", live), ("from a file", filed)):
        jitters = jitters_mm([_series(each) for each in ([frames, theirs] if peer else [frames])])
        yield Row(f"Jitter {name}, mm a frame²", jitters[0], jitters[1] if peer else None, ".2f", True)
        if frames is not raw:
            share = median_jitter(_series(frames)) / median_jitter(_series(raw))
            yield Row(f"Median jitter {name}, over not smoothed", share, style=".2f")
            yield Row(f"Lag {name}, frames", lag_frames(_series(frames), _series(raw)), style=".2f")
    for name, frames in (("not smoothed", raw), ("from a file", filed)):
        depths_m = [hands[0][2][0, 2] for hands in frames if hands]
        yield Row(f"Range of the wrist's depth {name}, %", 100 * np.ptp(depths_m) / np.median(depths_m))
    if peer:
        ours_ms, theirs_ms = 1000 * np.mean(seconds[1:] or seconds, 0)
        yield Row("Mean time a frame, ms", ours_ms, theirs_ms, compared=True)


def jitters_mm(series: Sequence[Series]) -> list[float]:
    """Mean accelerations, where all have a hand. All are scaled to one median length, lest a small one gain."""
    accelerations = []
    for joints_m in series:
        lengths_m = bone_length_m(joints_m)
        accelerations.append(np.linalg.norm(np.diff(joints_m, 2, axis=0), axis=-1).mean(1) / np.nanmedian(lengths_m))
    common = np.isfinite(accelerations).all(0)
    return [1000 * HAND_M * float(values[common].mean()) for values in accelerations]


def lag_frames(smoothed: Series, raw: Series) -> float:
    """The delay of the raw series that brings it nearest to the smoothed one."""
    frames = np.arange(4, len(raw) - 4)

    def distance(lag: float) -> float:
        before, share = divmod(frames - lag, 1)
        delayed = raw[before.astype(int)] * (1 - share[0]) + raw[before.astype(int) + 1] * share[0]
        return float(np.nanmean(np.square(delayed - smoothed[frames])))

    return float(min(LAGS, key=distance))


_Light = list[tuple[int, Side, np.ndarray]]


def _light(hands: Sequence[TrackedHand]) -> _Light:
    return [(identity, hand.side, hand.joints_m) for identity, hand in hands]


def _series(frames: Sequence[_Light]) -> Series:
    return np.stack([hands[0][2] - hands[0][2][0] if hands else np.full((21, 3), np.nan) for hands in frames])


def _changes(frames: Sequence[_Light]) -> int:
    sides = [hands[0][1] for hands in frames if hands]
    return sum(a != b for a, b in zip(sides, sides[1:], strict=False))
