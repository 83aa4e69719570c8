"""The video table's rows on motion: what is kept of tremor and taps, and whether fast hands are followed."""

from collections.abc import Iterator
from pathlib import Path

from measures.motion import REACH_OPTIONS, first_hands, reach_held, shaken, taps, tracked, tremor_kept

from handkb import HandEstimator
from handkb.imaging.video import Frame, read_video
from versus.rows import Row

SMOOTHED = ("from a file", "live")
WAYS = ("not smoothed", *SMOOTHED)


def tremor_rows(video: Path, estimator: HandEstimator) -> Iterator[Row]:
    """The video's first frame with a hand turns about its wrist."""
    pixels, hand = next((pixels, hand) for pixels, _ in read_video(video) for hand in estimator.predict(pixels))
    for hertz in range(1, 9):
        frames = shaken(pixels, hand.keypoints_px[0], hertz)
        for way in SMOOTHED:
            kept = tremor_kept(first_hands(frames, estimator, way), frames, hertz)
            yield Row(f"Swing kept at {hertz} Hz {way}", kept, style=".2f")


def case_rows(folder: Path, estimator: HandEstimator) -> dict[str, list[Row]]:
    """By clip."""
    measures = {
        **dict.fromkeys(("tapping_30fps.mp4", "tapping_15fps.mp4"), _tapping),
        "tremor_5hz.mp4": _tremor,
        "reach_closing.mp4": _reach,
        **dict.fromkeys(("fast_raise_1.mp4", "fast_raise_2.mp4", "arms_cross.mp4"), _following),
    }
    return {name: list(rows(list(read_video(folder / name)), estimator)) for name, rows in measures.items()}


def _tapping(frames: list[Frame], estimator: HandEstimator) -> Iterator[Row]:
    found = {way: taps(first_hands(frames, estimator, way)) for way in WAYS}
    yield from (Row(f"Touches {way}", found[way][0], style=".0f") for way in WAYS)
    for way in SMOOTHED:
        yield Row(f"Swing {way}, over not smoothed", found[way][1] / found["not smoothed"][1], style=".2f")


def _tremor(frames: list[Frame], estimator: HandEstimator) -> Iterator[Row]:
    for way in WAYS:
        yield Row(f"Swing kept {way}", tremor_kept(first_hands(frames, estimator, way), frames, 5), style=".2f")


def _reach(frames: list[Frame], estimator: HandEstimator) -> Iterator[Row]:
    for way in WAYS:
        held = reach_held(first_hands(frames, estimator, way, **REACH_OPTIONS))
        yield Row(f"Intervals that hold the wrist's depth {way}, of {len(frames)}", held, style=".0f")


def _following(frames: list[Frame], estimator: HandEstimator) -> Iterator[Row]:
    identities = [identity for hands in tracked(frames, estimator, "live") for identity, _ in hands]
    yield Row("Identities", len(set(identities)), style=".0f")
    yield Row(f"Hands in {len(frames)} frames", len(identities), style=".0f")
