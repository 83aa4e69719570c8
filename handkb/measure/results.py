"""What any report consists of: values with their intervals and marks, and when two of them differ."""

import math
from enum import IntFlag, auto
from typing import NamedTuple

from handkb.estimate.hand import Interval


class Mark(IntFlag):
    """Why a value deserves less trust. A report gives the names in lower case."""

    WIDE = auto()
    HIDDEN = auto()
    LIMIT = auto()
    DOUBTFUL = auto()
    STILL = auto()

    @property
    def words(self) -> list[str]:
        return [str(mark.name).lower() for mark in self]


class Moment(NamedTuple):
    """Where a value was seen."""

    source: str
    """The file's name."""
    frame: int | None
    """None for a photo."""
    time_s: float

    def __str__(self) -> str:
        return self.source if self.frame is None else f"{self.source}, {self.time_s:.2f} s"


class Result(NamedTuple):
    hand: str
    part: str
    """A joint's clinical name, such as "Index PIP"; a digit's, for its total; or a timed test's."""
    measure: str
    value: Interval | None
    """None if it could not be measured, and then the note says why."""
    note: str = ""
    marks: Mark = Mark(0)
    moment: Moment | None = None
    usual: int | None = None
    unit: str = "°"
    decimals: int = 0

    @property
    def rounded(self) -> Interval | None:
        """The value as a report gives it."""
        return self.value and Interval(*(round(float(end), self.decimals or None) + 0 for end in self.value))


def around(value: float, reach: float, least: float = -math.inf) -> Interval:
    return Interval(float(value), float(max(value - reach, least)), float(value + reach))


def exceeds_error(before: Interval, after: Interval) -> bool:
    """Whether the change is greater than both intervals' reaches towards each other, added in quadrature."""
    lower, upper = sorted([before, after])
    return upper.value - lower.value > math.hypot(lower.high - lower.value, upper.value - upper.low)
