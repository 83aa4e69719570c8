"""The tremor test: the frequency at which the fingertips shake across the picture, and how far."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from handkb.estimate.finish import TWO_SIDED
from handkb.estimate.hand import Interval
from handkb.hand.skeleton import FINGERS, TIP_KEYPOINTS
from handkb.measure.recording import Sample
from handkb.measure.results import Result, around
from handkb.measure.timing import LENGTH_SIGMA, length_sigma

MIN_RATE = 25
"""Frames a second: just over twice the fastest tremor that is looked for."""
HERTZ = np.arange(150, 1221, 2) / 100
BAND_HZ = (2.5, 12.0)
WINDOW_S, SEEN_SHARE = 1.9, 0.85
"""The spectrum is a mean over windows of this length, in each of which the hand is seen in this share of the frames."""
DRIFT_HZ = 0.7
"""A window's own peak may lie this far from the whole clip's."""
NEAR_HZ, FAR_HZ, PROMINENCE = 1.0, 3.0, 8.0
"""A peak is a tremor if it has this many times the median power that lies between these distances from it."""
READING_MM = 1.0
"""Assumed: the error of any swing. A tip's misreading changes with the picture, and so in step with the tremor."""
MEASURES = {"frequency": ("Hz", 2), "amplitude": ("mm", 1), "greatest amplitude": ("mm", 1), "turn": ("°", 1)}
"""Each with its unit and its decimals."""


class Tremor(NamedTuple):
    results: list[Result]
    digit: str = ""
    """The one whose tip shakes most. The rest is of that tip, and is empty if the hand was not seen for long enough."""
    trace: Float[np.ndarray, "frames 2"] = np.empty((0, 2))
    """Seconds, and millimetres along the line on which it shakes, without slow motion."""
    spectrum_mm: Float[np.ndarray, " hertz"] = np.empty(0)
    """From peak to peak, at each of `HERTZ`."""


def measure_tremor(hand: str, samples: Sequence[Sample], sized: bool = False) -> Tremor:
    """Measure one clip's samples, which should not be smoothed. `sized` is the `Recording`'s."""
    samples = [each for each in samples if np.isfinite(each.keypoints_px).all() and np.isfinite(each.angles_deg).any()]
    times_s = np.array([each.time_s for each in samples])
    if not (windows := list(_windows(times_s))):
        return Tremor(_results(hand, {}, f"not measurable: keep the hand in view for {math.ceil(WINDOW_S)} s or more"))
    # One scale for the clip: each frame's own distance is noisy, and would shake the hand.
    points_mm = np.array([each.keypoints_px for each in samples]) * np.median([each.mm_per_px for each in samples])
    x, y = (points_mm[:, 9] + points_mm[:, 12] - 2 * points_mm[:, 0]).T
    signals = np.column_stack([points_mm[:, TIP_KEYPOINTS].reshape(-1, 10), np.degrees(np.unwrap(np.arctan2(y, x)))])
    waves = np.array([_waves(times_s[window], signals[window]) for window in windows])
    tips = waves[..., :10].reshape(len(windows), len(HERTZ), 5, 2)
    peak, found = _peak(np.square(np.abs(tips)).sum((0, 2, 3)))
    swings_mm = np.sqrt(2 * (np.square(np.abs(tips)).sum(-1) + np.abs(np.square(tips).sum(-1))))  # The long axes.
    digit = int(np.square(swings_mm[:, peak]).sum(0).argmax())
    swings_mm, near = swings_mm[..., digit], np.flatnonzero(np.abs(HERTZ - HERTZ[peak]) <= DRIFT_HZ)
    peaks, rows = near[swings_mm[:, near].argmax(1)], np.arange(len(windows))
    spectrum_mm, own_mm = np.sqrt(np.square(swings_mm).mean(0)), swings_mm[rows, peaks]
    noise_mm, turns_deg = np.median(spectrum_mm[_beside(peak)]), 2 * np.abs(waves[rows, peaks, -1])
    count = max(np.ptp(times_s) / WINDOW_S, 1)  # Of independent windows.
    floor_mm = math.hypot(noise_mm, READING_MM)
    values = {
        "amplitude": _swing(own_mm, floor_mm, length_sigma(sized), count, found),
        "greatest amplitude": _swing(own_mm.max(keepdims=True), floor_mm, length_sigma(sized), 1, found),
        "turn": _swing(turns_deg, 2 * np.median(np.abs(waves[:, _beside(peak), -1])), LENGTH_SIGMA, count, found),
    }
    if found:
        hertz = np.average(HERTZ[peaks], weights=own_mm**2)
        drift_hz = math.sqrt(np.average(np.square(HERTZ[peaks] - hertz), weights=own_mm**2))
        sigma_hz = math.hypot(drift_hz, noise_mm / spectrum_mm[peak] / WINDOW_S) / math.sqrt(count)
        values["frequency"] = around(hertz, TWO_SIDED * math.hypot(sigma_hz, HERTZ[1] - HERTZ[0]))
    band = f"from {BAND_HZ[0]:g} to {BAND_HZ[1]:g} Hz"
    note = f"no tremor: nothing {band} stands out, so the amplitudes are those of noise or of other movement"
    trace_mm = _along(times_s, points_mm[:, TIP_KEYPOINTS[digit]], HERTZ[peak])
    return Tremor(_results(hand, values, note), FINGERS[digit], np.column_stack([times_s, trace_mm]), spectrum_mm)


def _results(hand: str, values: dict[str, Interval], note: str) -> list[Result]:
    return [
        Result(hand, "tremor", name, values.get(name), "" if name in values else note, unit=unit, decimals=decimals)
        for name, (unit, decimals) in MEASURES.items()
    ]


def _windows(times_s: np.ndarray) -> Iterator[slice]:
    """They overlap by three quarters."""
    if len(times_s) < 2 or np.ptp(times_s) < WINDOW_S:
        return
    needed = SEEN_SHARE * WINDOW_S / np.median(np.diff(times_s))
    for start_s in np.linspace(times_s[0], times_s[-1] - WINDOW_S, round(4 * np.ptp(times_s) / WINDOW_S) - 3):
        first, end = np.searchsorted(times_s, [start_s, start_s + WINDOW_S])
        if end - first >= max(needed, SEEN_SHARE * WINDOW_S * MIN_RATE):
            yield slice(first, end)


def _waves(times_s: np.ndarray, signals: Float[np.ndarray, "frames n"]) -> Complex[np.ndarray, "hertz n"]:
    """Each signal's amplitude and phase at every frequency, from the frames' own times, without its slow motion."""
    shares = (times_s - times_s[0]) / WINDOW_S
    taper = np.sin(np.pi * shares)
    slow = np.vander(shares, 4) @ np.polyfit(shares, signals, 3, w=taper)
    return np.asarray(
        np.exp(-2j * np.pi * np.outer(HERTZ, times_s)) * (2 * taper**2 / (taper @ taper)) @ (signals - slow)
    )


def _beside(peak: int) -> np.ndarray:
    return np.flatnonzero((np.abs(HERTZ - HERTZ[peak]) >= NEAR_HZ) & (np.abs(HERTZ - HERTZ[peak]) <= FAR_HZ))


def _peak(powers: Float[np.ndarray, " hertz"]) -> tuple[int, bool]:
    """The strongest peak that stands out from both its sides, and True; or else the band's strongest frequency.

    Both sides count, since slow voluntary motion has a spectrum that only falls.
    """
    band = np.flatnonzero((BAND_HZ[0] <= HERTZ) & (BAND_HZ[1] >= HERTZ))
    band = band[np.argsort(-powers[band])]
    for peak in (n for n in band.tolist() if powers[n] >= powers[np.abs(HERTZ - HERTZ[n]) < NEAR_HZ].max()):
        beside = _beside(peak)
        sides = [np.median(powers[side]) for side in (beside[beside < peak], beside[beside > peak]) if len(side)]
        if powers[peak] > PROMINENCE * np.median(powers[beside]) and powers[peak] > PROMINENCE / 2 * max(sides):
            return peak, True
    return int(band[0]), False


def _swing(swings: np.ndarray, noise: float, sigma: float, count: float, found: bool) -> Interval:
    """The windows' root mean square. Without a tremor, its interval reaches down to nothing."""
    value = math.sqrt(np.square(swings).mean())
    reach = TWO_SIDED * math.hypot(sigma * value, swings.std() / math.sqrt(count), noise)
    return around(value, reach, 0) if found else Interval(value, 0.0, value + reach)


def _along(times_s: np.ndarray, points_mm: Float[np.ndarray, "frames 2"], hertz: float) -> np.ndarray:
    """The points less their mean over two periods around each, along the axis on which that is widest."""
    sums = np.vstack([[0, 0], points_mm.cumsum(0)])
    first, end = np.searchsorted(times_s, [times_s - 1 / hertz, times_s + 1 / hertz])
    fast_mm = points_mm - (sums[end] - sums[first]) / (end - first)[:, None]
    return np.asarray(fast_mm @ np.linalg.eigh(fast_mm.T @ fast_mm)[1][:, -1])
