"""Left or right, over the frames of a video. A hand that enters fingers first shows its side only later."""

from dataclasses import dataclass

from handkb.hand.skeleton import Side
from handkb.inference.sighting import Sighting

CLEAR_ODDS = 2.0
"""Log odds of a side below this leave it in doubt."""
MEMORY = 0.85
"""The share of the running log odds that each frame keeps."""
SETTLING_ODDS, MAX_OPEN_FRAMES = 15.0, 150
"""A side is settled once the frames that show the wrist add up to these log odds, or after this many frames."""


@dataclass
class SideEvidence:
    side: Side = "right"
    settled: bool = False
    given: bool = False
    last: float = 0.0
    running: float = 0.0
    total: float = 0.0
    """Log odds of a right hand: of the last frame, of the last few, and of all that had the wrist in the picture."""
    frames: int = 0

    @classmethod
    def of(cls, known: Side | None) -> "SideEvidence":
        return cls() if known is None else cls(known, settled=True, given=True)

    def add(self, sighting: Sighting, shape: tuple[int, ...]) -> None:
        """One more frame, of this shape."""
        self.frames, self.last = self.frames + 1, sighting.right_odds
        self.running += max(1 - MEMORY, 1 / self.frames) * (self.last - self.running)
        if self.settled:
            return
        if ((sighting.keypoints_px[0] >= 0) & (sighting.keypoints_px[0] < shape[1::-1])).all():
            self.total += self.last
        self.side = "right" if self.total + self.running >= 0 else "left"
        self.settled = abs(self.total) >= SETTLING_ODDS or self.frames >= MAX_OPEN_FRAMES

    def doubts(self, side: Side) -> bool:
        """A settled side is in doubt if the last frames speak against it, and any other unless they speak for it."""
        last, running, total = (_towards(side) * odds for odds in (self.last, self.running, self.total))
        if self.settled:
            return not self.given and (running < 0 or last < -CLEAR_ODDS)
        return min(last, running, total) < CLEAR_ODDS

    def is_refuted(self) -> bool:
        """The last frames clearly show the other side than the settled one, so this is another hand."""
        return self.settled and not self.given and _towards(self.side) * self.running < -CLEAR_ODDS


def _towards(side: Side) -> int:
    return 1 if side == "right" else -1
