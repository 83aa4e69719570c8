"""A Wiener filter on a sliding window, which takes out jitter and leaves taps and tremor.

Each parameter's last `WINDOW` readings are split into vibrations, from slow to fast. Noise spreads evenly over them
and motion does not, so the quietest tell the noise's power N. A vibration of power P keeps the share 1 - N / P.
A frame is smoothed by the one window that ends with it, or, with hindsight, by all the windows that hold it.
"""

from collections import deque
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

WINDOW, MIN_WINDOW = 16, 4
"""In frames, at any frame rate."""
MAX_GAP_S = 0.4
"""Frames that are further apart say nothing of each other."""
MARGIN = 12.0
"""Chance makes some vibrations of pure noise this much stronger than the quietest band."""
MAX_NOISE = 0.15
"""As a share of a reading's 90 % bound. Most of an error stays from frame to frame, so whatever is larger is motion,
however fast. This keeps the taps of a slow camera."""


class Reading(NamedTuple):
    """One frame's parameters, with their 90 % bounds."""

    values: Float[np.ndarray, " parameters"]
    bounds: Float[np.ndarray, " parameters"]


class Smoother:
    """Smooths one hand, from its first frame to the next gap of more than `MAX_GAP_S`."""

    def __init__(self, hindsight: bool) -> None:
        self._hindsight, self._weights = hindsight, np.empty(0)
        self._frames: deque[tuple[float, Reading, np.ndarray]] = deque(maxlen=WINDOW)

    def add(self, reading: Reading, time_s: float) -> Float[np.ndarray, " parameters"]:
        """Returns the next frame's smoothed values. With hindsight, later calls go on improving that array."""
        self._frames.append((time_s, reading, newest := reading.values.copy()))
        if len(self._frames) < MIN_WINDOW:
            return newest
        times_s, readings, results = zip(*self._frames, strict=True)
        values, noise = _filtered(np.array(times_s), *np.array(readings).swapaxes(0, 1))
        if not self._hindsight:
            return np.asarray(values[-1])
        # A window counts most at its middle, and little if it holds a jump, which would ripple into its other frames.
        weights = np.hanning(len(values) + 2)[1:-1, None] / (noise + 1e-12)
        totals = weights.copy()
        if len(self._weights) == WINDOW:  # Until then, the longest window alone counts.
            totals[:-1] += self._weights[1:]
        self._weights, before = totals, np.array(results)
        for result, mean in zip(results, before + weights / totals * (values - before), strict=True):
            result[:] = mean
        return newest


def _filtered(
    times_s: Float[np.ndarray, " frames"],
    values: Float[np.ndarray, "frames parameters"],
    bounds: Float[np.ndarray, "frames parameters"],
) -> tuple[Float[np.ndarray, "frames parameters"], Float[np.ndarray, " parameters"]]:
    """Returns the window without its noise, and the power of its quietest band."""
    steps_s = np.diff(times_s)
    basis = _basis(tuple((steps_s / steps_s.max()).round(2).clip(0.01).tolist()))
    floor = (basis.bands @ (basis.tapered @ values) ** 2).min(0)
    noise = np.minimum(MARGIN * floor, (MAX_NOISE * bounds.mean(0)) ** 2)
    amplitudes = basis.vibrations @ values
    # At the window's ends a fast motion is made of slower vibrations too, so none counts as weaker than a faster one.
    powers = np.maximum.accumulate(basis.neighbours @ amplitudes**2)
    return values - basis.vibrations.T @ (amplitudes * np.minimum(noise / (powers + 1e-18), 1)), floor


class _Basis(NamedTuple):
    vibrations: Float[np.ndarray, "vibrations frames"]
    """The fastest first, and without the constant one."""
    tapered: Float[np.ndarray, "vibrations frames"]
    """The same, faded towards the ends, so that a strong motion does not leak into the quiet bands."""
    neighbours: Float[np.ndarray, "vibrations vibrations"]
    bands: Float[np.ndarray, "bands vibrations"]
    """Both are averages: around each vibration, and over each of their three fastest quarters."""


@lru_cache(maxsize=2 * WINDOW)
def _basis(steps: tuple[float, ...]) -> _Basis:
    """The vibrations are those of a chain whose links are weaker for longer steps: cosines, if the steps are even."""
    count, order = len(steps) + 1, np.arange(len(steps))
    links, taper = np.diff(np.eye(count), axis=0), np.sin(np.pi * (np.arange(count) + 0.5) / count)
    vibrations = np.linalg.eigh(links.T / steps @ links)[1].T[:0:-1]
    tapered = np.sqrt(2) * vibrations * taper @ (np.eye(count) - taper / taper.sum())
    neighbours, bands = np.exp(-0.5 * (order[:, None] - order) ** 2), order // (count // 4) == np.c_[:3]
    return _Basis(vibrations, tapered, *(rows / rows.sum(1, keepdims=True) for rows in (neighbours, bands)))
