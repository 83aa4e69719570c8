"""The finger-tapping test: how fast, how wide and how evenly the thumb and the index finger tap."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.finish import TWO_SIDED
from handkb.estimate.hand import Interval
from handkb.measure.recording import Sample, runs
from handkb.measure.results import Mark, Result, around
from handkb.measure.timing import LENGTH_SIGMA, length_sigma

MIN_RATE, MIN_FRAMES_A_TAP = 15, 3
"""Frames a second, and frames a tap. With fewer, taps fall between the frames."""
SWING_SHARE, MIN_SWING_MM = 0.15, 6.0
"""The gap must close and open again by this share of the clip's whole swing, and by this much."""
FLICKER_S = 0.041
"""Taps are looked for in a median over this long to either side, so that one misread frame makes none."""
MIN_TAPS, MAX_LOST_S = 4, 0.15
"""Fewer taps give no rate or trend. A hand that is lost for longer may have tapped unseen."""
HESITATION, NEIGHBOURS = 1.5, 4
"""A tap hesitates if it takes this many times the median of so many taps on either side, and a frame more."""
MEASURES = {
    "taps": ("", 0),
    "rate": ("Hz", 2),
    "amplitude": ("mm", 0),
    "decrement": ("%", 0),
    "hesitations": ("", 0),
    "unevenness": ("%", 0),
}
"""Each with its unit and its decimals."""
_TOO_SMALL = (
    "the taps are smaller than the error of the gap, so some may be noise; "
    "if they were wide, film again with the other fingers spread"
)


class Tap(NamedTuple):
    time_s: float
    """The middle of the touch."""
    gap_mm: float
    amplitude_mm: float
    """From the widest opening since the tap before."""
    period_s: float
    """Since the tap before. NaN for the first, and for the first after the hand was lost."""


class Tapping(NamedTuple):
    results: list[Result]
    stretches: list[Float[np.ndarray, "frames 2"]]
    """Seconds and millimetres of the gap, for as long as it is seen."""
    taps: list[Tap]
    hesitant: list[Tap]
    trend_mm: tuple[float, float] | None
    """The amplitude's line, at the first tap and at the last."""


def measure_tapping(hand: str, samples: Sequence[Sample], sized: bool = False) -> Tapping:
    """Find the taps in one clip's samples, which should not be smoothed. `sized` is the `Recording`'s."""
    seen = np.reshape([(each.time_s, each.pinch_mm.value) for each in samples if each.pinch_mm], (-1, 2))
    stretches = np.split(seen, 1 + np.flatnonzero(np.diff(seen[:, 0]) > MAX_LOST_S)) if len(seen) else []
    swing_mm = max(SWING_SHARE * np.ptp(np.percentile(seen[:, 1], [5, 95])) if len(seen) else 0, MIN_SWING_MM)
    taps = [tap for stretch in stretches for tap in _taps(stretch[:, 0], stretch[:, 1], swing_mm)]
    timed = [tap for tap in taps if not math.isnan(tap.period_s)]
    steps_s = [b.time_s - a.time_s for run in runs(samples) for a, b in zip(run, run[1:], strict=False)]
    values, hesitant, trend_mm = {"taps": around(len(taps), 0)}, [], None
    note = f"not measurable: it needs {MIN_TAPS} taps in a row"
    if not taps and 2 * len(seen) <= len(samples):
        values, note = {}, "not measurable: the thumb or the index finger is covered, or out of the picture"
    if len(timed) >= MIN_TAPS - 1 and steps_s:
        periods_s, step_s = np.array([tap.period_s for tap in timed]), float(np.median(steps_s))
        if np.median(periods_s) < MIN_FRAMES_A_TAP * step_s:
            values, note = {}, f"not measurable: a tap takes under {MIN_FRAMES_A_TAP} frames; film at a higher rate"
        else:
            hesitant = [tap for n, tap in enumerate(timed) if _hesitates(periods_s, n, step_s)]
            amplitudes, trend_mm = _amplitudes(np.array([tap.amplitude_mm for tap in taps]), sized)
            values |= _rhythm(periods_s, step_s) | amplitudes | {"hesitations": around(len(hesitant), 0)}
    notes = {name: note for name in MEASURES if name not in values}
    if lost_s := sum(after[0, 0] - before[-1, 0] for before, after in zip(stretches, stretches[1:], strict=False)):
        lost = f"the fingers were not seen for {lost_s:.1f} s, so there may be more"
        notes = dict.fromkeys(("taps", "hesitations"), lost) | notes
    reaches_mm = [each.pinch_mm.high - each.pinch_mm.value for each in samples if each.pinch_mm]
    marks = Mark(0)
    if taps and np.median([tap.amplitude_mm for tap in taps]) < np.median(reaches_mm):
        marks, notes = Mark.DOUBTFUL, dict.fromkeys(values, _TOO_SMALL) | notes
    results = [
        Result(hand, "tapping", name, values.get(name), notes.get(name, ""), marks, unit=unit, decimals=decimals)
        for name, (unit, decimals) in MEASURES.items()
    ]
    return Tapping(results, stretches, taps, hesitant, trend_mm)


def _taps(times_s: np.ndarray, gaps_mm: np.ndarray, swing_mm: float) -> Iterator[Tap]:
    """A closing that the clip's end cuts off counts if it touches, or comes as near as the tap before it."""
    last: Tap | None = None
    arounds = list(map(slice, *np.searchsorted(times_s, [times_s - FLICKER_S, times_s + FLICKER_S])))
    for *ends, opened in _closings(np.array([np.median(gaps_mm[each]) for each in arounds]), swing_mm):
        widest = arounds[ends[0]].start + gaps_mm[arounds[ends[0]]].argmax()
        nearest = arounds[ends[1]].start + gaps_mm[arounds[ends[1]]].argmin()
        if opened == len(gaps_mm) and gaps_mm[nearest] > (last.gap_mm if last else 0) + MIN_SWING_MM:
            return
        amplitude_mm = gaps_mm[widest] - gaps_mm[nearest]
        # Each frame counts by how far it is within the lowest part of the swing, which times a tap between frames.
        weights = (gaps_mm[nearest] + min(amplitude_mm / 2, 3 * swing_mm) - gaps_mm[widest : opened + 1]).clip(0)
        time_s = float(np.average(times_s[widest : opened + 1], weights=weights))
        yield (last := Tap(time_s, gaps_mm[nearest], amplitude_mm, time_s - last.time_s if last else math.nan))


def _closings(gaps_mm: np.ndarray, swing_mm: float) -> Iterator[tuple[int, int, int]]:
    """Yields the frames of an opening's widest, of the nearest after it, and of having opened again by `swing_mm`."""
    widest, nearest = 0, None
    for n, gap_mm in enumerate(gaps_mm):
        if nearest is None:
            widest = n if gap_mm >= gaps_mm[widest] else widest
            nearest = n if gap_mm < gaps_mm[widest] - swing_mm else None
        elif gap_mm < gaps_mm[nearest]:
            nearest = n
        elif gap_mm > gaps_mm[nearest] + swing_mm:
            yield widest, nearest, n
            widest, nearest = n, None
    if nearest is not None:
        yield widest, nearest, len(gaps_mm)


def _hesitates(periods_s: np.ndarray, n: int, step_s: float) -> bool:
    usual_s = np.median(np.delete(periods_s, n)[max(n - NEIGHBOURS, 0) : n + NEIGHBOURS])
    return bool(periods_s[n] > max(HESITATION * usual_s, usual_s + step_s))


def _rhythm(periods_s: np.ndarray, step_s: float) -> dict[str, Interval]:
    """The intervals are those of a sample of taps, each timed to a third of a frame."""
    count, mean_s = len(periods_s), periods_s.mean()
    spread = periods_s.std(ddof=1) / mean_s
    sigma = math.hypot(spread / math.sqrt(count), step_s / 2 / periods_s.sum())
    uneven_sigma = math.hypot(spread / math.sqrt(2 * (count - 1)), step_s / 6 / mean_s)
    return {
        "rate": around(1 / mean_s, TWO_SIDED * sigma / mean_s, 0),
        "unevenness": around(100 * spread, 100 * TWO_SIDED * uneven_sigma, 0),
    }


def _amplitudes(amplitudes_mm: np.ndarray, sized: bool) -> tuple[dict[str, Interval], tuple[float, float]]:
    """The decrement is the share that a straight line through the amplitudes loses from the first tap to the last."""
    count, mean_mm = len(amplitudes_mm), amplitudes_mm.mean()
    (slope_mm, first_mm), covariance = np.polyfit(np.linspace(0, 1, count), amplitudes_mm, 1, cov=True)
    start_mm = max(first_mm, MIN_SWING_MM)
    slopes = np.array([-1, slope_mm / start_mm]) / start_mm
    sigma_mm = math.hypot(amplitudes_mm.std(ddof=1) / math.sqrt(count), length_sigma(sized) * mean_mm)
    sigma = math.hypot(math.sqrt(slopes @ covariance @ slopes), LENGTH_SIGMA)  # Wide and narrow gaps are misread apart.
    values = {
        "amplitude": around(mean_mm, TWO_SIDED * sigma_mm, 0),
        "decrement": around(-100 * slope_mm / start_mm, 100 * TWO_SIDED * sigma),
    }
    return values, (first_mm, first_mm + slope_mm)
