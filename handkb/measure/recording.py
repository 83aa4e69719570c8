"""What a range of motion is measured from: each hand's flexions, frame by frame or photo by photo."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from handkb.estimate.finish import HIDDEN, SIDE_IN_DOUBT
from handkb.estimate.hand import Hand
from handkb.hand.skeleton import BENDING_JOINTS, JOINT_KEYPOINTS
from handkb.track.tracker import TrackedFrame

_ENDS = np.array(JOINT_KEYPOINTS[1:]) + 1


class Sample(NamedTuple):
    source: Path
    frame: int | None
    """None for a photo."""
    time_s: float
    flexions_deg: Float[np.ndarray, "15 3"]
    """Each joint's value, and the ends of its interval."""
    usable: Bool[np.ndarray, "15"]
    """The hand is no guess, and nothing covers the bone beyond the joint."""
    keypoints_px: Float[np.ndarray, "21 2"]

    @property
    def label(self) -> str:
        return self.source.name if self.frame is None else f"{self.source.name}, {self.time_s:.2f} s"


@dataclass
class Recording:
    """All inputs are taken to show one person. A second hand of one side in the same picture is kept apart."""

    hands: dict[str, list[Sample]] = field(default_factory=dict)
    """By a name such as "right hand"."""
    mirrored: bool = False
    """The hands are those of the pictures flipped back."""
    calibrated: bool = True
    """Every hand's intervals were calibrated, and so hold 90 %."""
    found: dict[Path, bool] = field(default_factory=dict)
    """Whether each input showed a hand."""
    _names: dict[tuple[Path, int], str] = field(default_factory=dict)

    def add_photo(self, source: Path, hands: Iterable[Hand]) -> None:
        self._add(source, None, 0.0, dict(enumerate(hands, 1)))

    def add_frame(self, source: Path, frame: TrackedFrame) -> None:
        self._add(source, frame.number, frame.time_s, dict(frame.hands))

    def _add(self, source: Path, frame: int | None, time_s: float, hands: dict[int, Hand]) -> None:
        self.found[source] = self.found.get(source) or bool(hands)
        for identity, hand in hands.items():
            self.calibrated &= hand.calibrated
            if (source, identity) not in self._names:
                taken = {self._names.get((source, other)) for other in hands}
                names = (f"{hand.side} hand{f' {n}' if n > 1 else ''}" for n in range(1, len(hands) + 1))
                self._names[source, identity] = next(name for name in names if name not in taken)
            guessed = hand.filled or hand.verdict == "unlike the training data" or SIDE_IN_DOUBT in hand.reason
            flexions_deg = np.array([hand.angles_deg[f"{joint}_flexion"] for joint in BENDING_JOINTS], np.float32)
            usable = (hand.hidden[_ENDS] < HIDDEN) & (not guessed)
            sample = Sample(source, frame, time_s, flexions_deg, usable, hand.keypoints_px.astype(np.float32))
            self.hands.setdefault(self._names[source, identity], []).append(sample)
