"""The files of one video's result. They are written as it is read, so memory does not grow with its length."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handkb.export.exports import Exports
from handkb.export.overlay import overlay
from handkb.export.results import COLUMNS, beside, csv_rows, csv_text, json_line
from handkb.hand.skeleton import Side
from handkb.imaging.video import Frame, read_video, video_writer
from handkb.support.files import atomic
from handkb.track.tracker import TrackedFrame, Tracker

VIDEO_SUFFIXES = ("jsonl", "csv", "overlay.mp4")


class VideoResult(NamedTuple):
    frames: int
    sides: dict[int, Side]
    """By identity."""
    files: list[Path]
    """The overlay comes first, if there is one."""
    seen: Mapping[int, int]
    """By identity, the frames that show it."""
    used: Mapping[int, int]
    """Of several clips: by each one's number from 1, the frames in which it was fused with another."""

    def __str__(self) -> str:
        parts = {n: f"{count} of " * (count < self.frames) for n, count in self.seen.items()}
        hands = [f"{side} hand in {parts[n]}{self.frames} frames" for n, side in self.sides.items()]
        found = ", ".join(hands) or f"no hand found in {self.frames} frames"
        if self.used and not any(self.used.values()):
            return f"nothing was fused, since the views agree in no frame; from single views: {found}"
        return "; ".join([found, *(f"view {n} was fused in {count}" for n, count in self.used.items())])


def write_video_results(
    stem: Path,
    video: Path,
    tracker: Tracker,
    exports: Exports,
    advance: Callable[[int], None] = lambda frames: None,
    flip: bool = False,
    also: Callable[[TrackedFrame], None] = lambda frame: None,
    suffixes: Collection[str] = VIDEO_SUFFIXES,
    **about: Any,
) -> VideoResult:
    """Write the exports, `<stem>.overlay.mp4`, `<stem>.csv`, and last `<stem>.jsonl`, whose first line has `about`."""
    paths = {suffix: beside(stem, suffix) for suffix in VIDEO_SUFFIXES if suffix in suffixes}
    frames = 0
    sides: dict[int, Side] = {}
    seen: Counter[int] = Counter()
    used: Counter[int] = Counter()
    with ExitStack() as stack:
        lines, table = (
            stack.enter_context(stack.enter_context(atomic(path)).open("w", encoding="utf-8")) if path else None
            for path in map(paths.get, ("jsonl", "csv"))
        )
        write = stack.enter_context(video_writer(paths["overlay.mp4"])) if "overlay.mp4" in paths else None
        if table:
            table.write(csv_text([COLUMNS]))
        pictures = read_video(video, flip)  # The tracker reads ahead. Decoding twice costs less than holding frames.
        for frame in tracker.run(read_video(video, flip)):
            hands = dict(frame.hands)
            if write:
                pixels, time_s = next(pictures)
                write(Frame(np.asarray(overlay(pixels, list(hands.values()), list(hands))), time_s))
            if table:
                table.write(csv_text(csv_rows(frame)))
            if lines:
                lines.write(json_line(frame, {} if frames else about))
            exports.add(frame)
            also(frame)
            seen.update(hands.keys())
            fused = [
                hand.views if sum(map(bool, hand.views)) > 1 else [None] * len(hand.views) for hand in hands.values()
            ]
            used.update({n: int(any(views)) for n, views in enumerate(zip(*fused, strict=True), 1)})
            frames += 1
            sides |= {identity: hand.side for identity, hand in hands.items()}
            advance(1)
        exported = exports.write(stem)
    return VideoResult(frames, sides, [*reversed(paths.values()), *exported], seen, used)
