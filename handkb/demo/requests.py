"""What a tab asks for, and what the server remembers of a visitor, so that work which is no longer wanted stops."""

from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from handkb.demo.live import LiveView
from handkb.hand.camera_rig import Unit


class Request(msgspec.Struct):
    """All that a tab's answer depends on. The page holds it, so no tab can fall back on another photo."""

    ticket: int
    """A tab numbers its requests as they are made, before any upload starts. Only the last one's answer is shown."""
    checkpoint: str = ""
    files: list[str] = []
    """Paths of uploads, or names of examples."""
    cropped: bool = False
    hand: Annotated[int, msgspec.Meta(ge=0)] = 0
    strokes: list[list[tuple[float, float]]] = []
    rig: str | None = None
    unit: Unit | None = None
    length_mm: float | None = None
    frame: bytes = b""
    """Of the webcam, as JPEG."""


class Replaced(Exception):
    """The visitor has made a later request on the same tab."""


@dataclass
class Visit:
    """One visitor's state on one tab."""

    ticket: int = 0
    share: float = 0
    """Of that ticket's work, how much is done."""
    live: LiveView = field(default_factory=LiveView)

    def hear(self, ticket: int) -> None:
        if ticket > self.ticket:
            self.ticket, self.share = ticket, 0

    def advance(self, ticket: int, share: float) -> None:
        self.hear(ticket)
        if ticket < self.ticket:
            raise Replaced
        self.share = share
