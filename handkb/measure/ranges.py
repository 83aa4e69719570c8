"""The least and the greatest angle of each movement, and each digit's total active motion."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from handkb.estimate.hand import Interval
from handkb.hand.skeleton import FINGERS
from handkb.measure.angles import FOREARM, MOVEMENTS, WRIST, Movement
from handkb.measure.recording import Sample, runs
from handkb.measure.results import Mark, Result
from handkb.measure.wrist import with_resting_forearm

WIDE_DEG = 44.0
"""An interval that is wider than this is marked."""
HELD_S, MIN_FRAMES = 0.2, 3
"""In a clip, an extreme is a median over this long, so that no stray frame makes it."""
HIDDEN_DEG = 5.0
"""A hidden angle must go this much further than one that is in sight, to count as the extreme."""
STILL_SHARE = 1 / 3
"""A joint is still if its extremes lie nearer to each other than this share of their intervals' width."""
TOTAL = "total active motion"
MEASURES = {(each.joint, f"{end} {each.motion}") for each in MOVEMENTS for end in ("least", "greatest")}
MEASURES |= {(digit.capitalize(), TOTAL) for digit in FINGERS}
"""The `part` and `measure` of every result."""


class Range(NamedTuple):
    """One movement's extremes, each with the sample that shows it."""

    movement: Movement
    results: list[Result]
    samples: list[Sample | None]


class Ranges(NamedTuple):
    movements: list[Range]
    totals: list[Result]
    samples: list[Sample]
    """Those that were measured, with the wrist's final angles."""

    @property
    def results(self) -> list[Result]:
        """Each digit's flexions and then its total; and after those, the other movements."""
        results = [result for each in self.movements for result in each.results]
        digits = [result for n, total in enumerate(self.totals) for result in (*results[6 * n : 6 * n + 6], total)]
        return digits + results[6 * len(self.totals) :]


class _Held(NamedTuple):
    """Every window of `HELD_S`: its middle sample, its median angles, and the marks that most of its frames have."""

    centres: list[Sample]
    angles_deg: Float[np.ndarray, "windows movements 3"]
    marks: UInt8[np.ndarray, "windows movements"]


def measure_hand(name: str, samples: Sequence[Sample]) -> Ranges:
    """A value is missing only if no input shows its joint. So a further input never takes one away."""
    held = _held(samples := with_resting_forearm(samples))
    ranges = [_range(name, number, held) for number in range(len(MOVEMENTS))]
    return Ranges(ranges, [_total(name, digit, held) for digit in range(len(FINGERS))], samples)


def _held(samples: Sequence[Sample]) -> _Held:
    windows, shape = list(_windows(samples)), (-1, len(MOVEMENTS))
    angles_deg = np.reshape([np.median([each.angles_deg for each in window], 0) for window in windows], (*shape, 3))
    bits = (np.unpackbits(np.array([each.marks for each in window])[..., None], -1) for window in windows)
    marks = np.array([np.packbits(each.mean(0) > 0.5, -1) for each in bits], np.uint8).reshape(shape)
    marks[angles_deg[..., 2] - angles_deg[..., 1] > WIDE_DEG] |= np.uint8(Mark.WIDE)
    return _Held([window[len(window) // 2] for window in windows], angles_deg, marks)


def _windows(samples: Sequence[Sample]) -> Iterator[Sequence[Sample]]:
    for run in runs(samples):
        if run[0].frame is None:
            yield run
        elif len(run) >= MIN_FRAMES:
            step_s = float(np.median(np.diff([sample.time_s for sample in run])))
            size = max(round(HELD_S / step_s) | 1, MIN_FRAMES)
            yield from (run[start : start + size] for start in range(len(run) - size + 1))


def _range(hand: str, number: int, held: _Held) -> Range:
    movement, angles_deg, marks = MOVEMENTS[number], held.angles_deg[:, number], held.marks[:, number]
    results = [
        Result(hand, movement.joint, f"{end} {movement.motion}", None, _why_not(number, held), usual=usual)
        for end, usual in zip(("least", "greatest"), movement.usual_deg, strict=True)
    ]
    if np.isnan(angles_deg).all():
        return Range(movement, results, [None, None])
    ends = sorted((_extreme(sign, angles_deg, marks) for sign in (-1, 1)), key=lambda at: angles_deg[at, 0])
    values, lows, highs = angles_deg[ends].T
    still = Mark.STILL * bool(np.ptp(values) < STILL_SHARE * (highs - lows).mean())
    for n, at in enumerate(ends):
        value, own = Interval(*angles_deg[at].tolist()), Mark(int(marks[at]) | still)
        results[n] = results[n]._replace(value=value, note="", marks=own, moment=held.centres[at].moment)
    return Range(movement, results, [held.centres[at] for at in ends])


def _why_not(number: int, held: _Held) -> str:
    if not held.centres:
        return f"not measurable: keep the hand in view for {HELD_S:g} s or more"
    if number == FOREARM:
        return f"not filmed: {MOVEMENTS[number].pose}"
    cause = "it is covered, missing or out of the picture"
    if number >= WRIST.start:
        cause = "the forearm is not seen"
    elif MOVEMENTS[number].motion in ("abduction", "radial abduction"):
        cause = "it is never seen in the palm's plane"
    return f"not measurable: {cause}; {MOVEMENTS[number].pose}"


def _extreme(sign: int, angles_deg: Float[np.ndarray, "n 3"], marks: UInt8[np.ndarray, " n"]) -> int:
    """The window that goes furthest, less a half of its reach back. A doubtful one loses all that reach once more."""
    values, inner = sign * angles_deg[:, 0], sign * angles_deg[:, 1 if sign > 0 else 2]
    hidden, doubtful = (marks & int(mark) > 0 for mark in (Mark.HIDDEN, Mark.DOUBTFUL))
    return int(np.nanargmax(values - (0.5 + doubtful) * (values - inner) - HIDDEN_DEG * hidden))


def _total(hand: str, digit: int, held: _Held) -> Result:
    """The summed flexions of the digit's tightest moment, less those of its straightest. Hyperextension counts as 0.

    The thumb's total is of its MCP and IP.
    """
    joints = range(3 * digit + (digit == 0), 3 * digit + 3)
    sums_deg, marks = _sum(held.angles_deg[:, joints].clip(0)), np.bitwise_or.reduce(held.marks[:, joints], 1)
    usual = sum(MOVEMENTS[joint].usual_deg[1] or 0 for joint in joints)
    total = Result(hand, FINGERS[digit].capitalize(), TOTAL, None, _why_not(joints[-1], held), usual=usual)
    if (seen := np.isfinite(sums_deg[:, 0]).sum()) < 2:
        return total._replace(note="one pose shows no motion") if seen else total
    opening, fist = (_extreme(sign, sums_deg, marks) for sign in (-1, 1))
    value = Interval(*_sum(np.array([sums_deg[fist], -sums_deg[opening, [0, 2, 1]]])).clip(0).tolist())
    return total._replace(
        value=value,
        note=f"straightest in {held.centres[opening].moment}",
        marks=Mark(int(marks[fist]) | int(marks[opening]) & ~Mark.LIMIT),
        moment=held.centres[fist].moment,
    )


def _sum(angles_deg: Float[np.ndarray, "*n terms 3"]) -> Float[np.ndarray, "*n 3"]:
    """Values add, and their distances to the ends of their intervals add in quadrature."""
    values = angles_deg[..., :1]
    return np.asarray(values.sum(-2) + np.linalg.norm(angles_deg - values, axis=-2) * [0, -1, 1])
