"""Filling the frames of a video in which a hand was lost for a moment."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from handkb.hand.alignment import nearest_rotation
from handkb.inference.assembly import reposed
from handkb.inference.following import TrackedHand
from handkb.inference.result import Hand
from handkb.network.runtime import Runtime

MAX_GAP_S = 1 / 3 + 1e-3
"""From the first frame without the hand to the next with it. Containers round their times."""


class TrackedFrame(NamedTuple):
    number: int
    time_s: float
    hands: list[TrackedHand]


def with_gaps_filled(frames: Iterable[TrackedFrame], runtime: Runtime) -> Iterator[TrackedFrame]:
    """The same frames, a third of a second later."""
    held: deque[TrackedFrame] = deque()
    last: dict[int, tuple[TrackedFrame, Hand]] = {}
    for frame in frames:
        while held and frame.time_s - held[0].time_s > MAX_GAP_S:
            yield held.popleft()
        first = held[0].number if held else frame.number
        last = {identity: seen for identity, seen in last.items() if seen[0].number + 1 >= first}
        for identity, hand in frame.hands:
            before, earlier = last.get(identity, (frame, hand))
            for gap in (gap for gap in held if gap.number > before.number):
                share = (gap.time_s - before.time_s) / (frame.time_s - before.time_s)
                gap.hands.append(TrackedHand(identity, _between(earlier, hand, share, runtime)))
                gap.hands.sort(key=lambda tracked: tracked.identity)
            last[identity] = frame, hand
        held.append(frame)
    yield from held


def _between(first: Hand, second: Hand, share: float, runtime: Runtime) -> Hand:
    """It has the error bars of the less sure of the two."""
    ends = ((hand.pose, hand.shape, hand.T_camera_wrist[:3, :3], hand.joints_m[9]) for hand in (first, second))
    pose, shape, rotation, knuckle_m = (one + share * (other - one) for one, other in zip(*ends, strict=True))
    less_sure = max(first, second, key=lambda hand: hand.joint_radius_mm.mean())
    hand = reposed(less_sure, runtime, pose, shape, nearest_rotation(rotation), knuckle_m)
    return replace(hand, filled=True, verdict="uncertain", reason="it was not seen in this frame, and is filled in")
