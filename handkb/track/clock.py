"""The check that frames' times grow, and are in seconds."""

import math
import time
from itertools import pairwise

from handkb.support.errors import InputError

SLOW_S = 4.0
"""In milliseconds, the frames of a camera that takes up to 240 a second are at least this far apart."""
TIMER_SLACK_S = 0.15


class Clock:
    """Takes each frame's time. With `check_unit`, the first four must look like seconds. Later ones may pause."""

    def __init__(self, check_unit: bool) -> None:
        self._check_unit, self._time_s = check_unit, -math.inf
        self._first: list[tuple[float, float]] = []
        """The first frames' times, each with the moment at which it came."""

    def advance(self, time_s: float) -> None:
        if not self._time_s < time_s < math.inf:
            raise InputError(f"time_s must grow from frame to frame, but {time_s} follows {self._time_s}")
        if self._check_unit and len(self._first) < 4:
            _check_seconds(first := [*self._first, (float(time_s), time.monotonic())])
            self._first = first
        self._time_s = time_s


def _check_seconds(frames: list[tuple[float, float]]) -> None:
    """Long steps are believed if they really took that long, or are what a time-lapse's timer is set to."""
    steps_s = [later - earlier for (earlier, _), (later, _) in pairwise(frames)]
    if len(steps_s) < 2 or min(steps_s) < SLOW_S or frames[-1][1] - frames[0][1] > sum(steps_s) / 2:
        return
    timer_s = round(steps_s[0]) if steps_s[0] < 15 else 15 * round(steps_s[0] / 15)
    if any(abs(step_s - timer_s) > TIMER_SLACK_S for step_s in steps_s):
        unit, count = (("milli", 1e3), ("micro", 1e6), ("nano", 1e9))[min(int(math.log(min(steps_s) / 2, 1000)), 2)]
        raise InputError(
            f"time_s is in seconds, but grows by {steps_s[-1]:g} a frame, as {unit}seconds would: divide it by "
            f"{count:,.0f}. If the frames really are that far apart, turn smoothing off (smooth=False, --no-smooth)"
        )
