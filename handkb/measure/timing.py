"""What the timed tests share: the frame rate that each needs, and the error of a length."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from handkb.estimate.finish import LENGTH_SIGMAS
from handkb.support.errors import InputError

RATE_SLACK = 0.98
"""Cameras that say 30 frames a second often give 29.97."""
LENGTH_SIGMA = 0.07
"""Assumed: the relative error of a distance on a hand of known size."""


def check_rate(path: Path, times_s: Sequence[float], test: str, needed: float) -> None:
    """Raises an InputError unless frames at these times come at the `needed` rate, in the median."""
    if len(times_s) < 2:
        raise InputError(f"{path}: the {test} test needs a clip, and this is one picture")
    if (rate := 1 / np.median(np.diff(times_s))) < RATE_SLACK * needed:
        raise InputError(
            f"{path}: has {rate:.3g} frames a second, and the {test} test needs {needed:g}; "
            "film at 30 or more, in good light, since a phone slows down in the dark"
        )


def length_sigma(sized: bool) -> float:
    """The relative deviation of a length in millimetres, for a hand whose size is known or only assumed."""
    return float(np.hypot(LENGTH_SIGMA, LENGTH_SIGMAS[sized]))
