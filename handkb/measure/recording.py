"""What a report is measured from: each hand's angles and places, frame by frame or photo by photo."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from handkb.estimate.hand import Hand, Interval
from handkb.hand.skeleton import TIP_KEYPOINTS, reflection
from handkb.measure.angles import read_angles
from handkb.measure.results import Mark, Moment
from handkb.track.tracker import TrackedFrame

STRAY_S = 0.5
_PINCHING = [2, 5]
"""The last joints of the thumb and the index finger."""


class Sample(NamedTuple):
    source: Path
    frame: int | None
    """None for a photo."""
    time_s: float
    angles_deg: Float[np.ndarray, "movements 3"]
    marks: UInt8[np.ndarray, " movements"]
    """Both as `read_angles` returns them."""
    keypoints_px: Float[np.ndarray, "21 2"]
    axes: Float[np.ndarray, "3 3"] = np.eye(3)
    """From the right hand's wrist frame into the camera's."""
    pinch_mm: Interval | None = None
    """The gap between thumb and index finger. None if either is covered, or the hand is a guess."""
    mm_per_px: float = 1.0
    """At the fingertips' distance."""

    @property
    def moment(self) -> Moment:
        return Moment(self.source.name, self.frame, self.time_s)


@dataclass
class Recording:
    """All inputs are taken to show one person. A second hand of one side in the same picture is kept apart."""

    hands: dict[str, list[Sample]] = field(default_factory=dict)
    """By a name such as "right hand"."""
    mirrored: bool = False
    """The hands are those of the pictures flipped back."""
    calibrated: bool = True
    """Every hand's intervals were calibrated, and so hold 90 %."""
    sized: bool = False
    """The hand's size was measured or triangulated. Otherwise it is an average adult's."""
    level_forearm: Collection[Path] = ()
    """The inputs that were filmed to show the forearm's rotation."""
    found: dict[Path, list[bool]] = field(default_factory=dict)
    """Whether each frame of each input showed a hand."""
    doubts: dict[Path, str] = field(default_factory=dict)
    """Why all that an input shows is doubtful, such as that its views do not fit together. Set it before adding."""
    times_s: list[float] = field(default_factory=list)
    """Of every frame, with a hand or without."""
    _names: dict[tuple[Path, int], str] = field(default_factory=dict)

    @property
    def named_hands(self) -> list[tuple[str, list[Sample]]]:
        """Without a hand that only flickers up in a few frames beside a real one."""
        hands = sorted(self.hands.items())
        return [(name, own) for name, own in hands if not _is_stray(own, max(map(len, self.hands.values())))]

    def add_photo(self, source: Path, hands: Iterable[Hand]) -> None:
        self._add(source, None, 0.0, dict(enumerate(hands, 1)))

    def add_frame(self, source: Path, frame: TrackedFrame) -> None:
        self.times_s.append(frame.time_s)
        self._add(source, frame.number, frame.time_s, dict(frame.hands))

    def _add(self, source: Path, frame: int | None, time_s: float, hands: dict[int, Hand]) -> None:
        self.found.setdefault(source, []).append(bool(hands))
        for identity, hand in hands.items():
            self.calibrated &= hand.calibrated
            self.sized |= hand.scale != 1
            if (source, identity) not in self._names:
                taken = {self._names.get((source, other)) for other in hands}
                names = (f"{hand.side} hand{f' {n}' if n > 1 else ''}" for n in range(1, len(hands) + 1))
                self._names[source, identity] = next(name for name in names if name not in taken)
            angles_deg, marks = read_angles(hand, source in self.level_forearm)
            marks |= np.uint8(Mark.DOUBTFUL * (source in self.doubts))
            pinch_mm = hand.pinch_mm["index"] if np.isfinite(angles_deg[_PINCHING]).all() else None
            axes = hand.T_camera_wrist[:3, :3] @ reflection(hand.side)
            mm_per_px = 1000 * float(hand.joints_m[TIP_KEYPOINTS, 2].mean()) / hand.camera.fx
            self.hands.setdefault(self._names[source, identity], []).append(
                Sample(source, frame, time_s, angles_deg, marks, hand.keypoints_px, axes, pinch_mm, mm_per_px)
            )


def _is_stray(samples: Sequence[Sample], most: int) -> bool:
    """`most` is the number of samples of the hand that is seen longest."""
    longest_s = max(run[-1].time_s - run[0].time_s for run in runs(samples))
    return all(each.frame is not None for each in samples) and longest_s < STRAY_S and len(samples) < most / 2


def runs(samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    """Yields the stretches of consecutive frames of one clip. A photo is one of its own."""
    for _, pairs in groupby(enumerate(samples), lambda pair: (pair[1].source, (pair[1].frame or 0) - pair[0])):
        yield [sample for _, sample in pairs]
