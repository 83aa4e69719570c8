"""Each joint's least and greatest flexion, and each digit's total active motion, from the frames that show them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from handkb.estimate.hand import Angle
from handkb.hand.skeleton import BENDING_JOINTS, FINGERS
from handkb.measure.recording import Sample

MAX_WIDTH_DEG = 44.0
"""An angle is well seen where its 90 % interval is no wider than this."""
HELD_S, MIN_FRAMES = 0.2, 3
"""In a clip, an extreme is a median over this long, so that no stray frame makes it."""
MISSED_DEG = 10.0
"""An extreme is not measurable if the joint seems to go this much further where it is not well seen."""
NOT_MEASURABLE = "not measurable from this view"
LEAST, GREATEST, TOTAL = "least flexion", "greatest flexion", "total active motion"
FINGER_ADVICE = "film from the {} side of the hand, so that the finger is in profile, or add a second view"
THUMB_ADVICE = "film square to the plane in which the thumb bends, with nothing before it, or add a second view"


class Result(NamedTuple):
    hand: str
    joint: str
    """A clinical name, such as "Index PIP"; for a total, the digit's."""
    measure: str
    angle_deg: Angle | None
    """Flexion is positive, 0 is straight, and hyperextension is negative. None if it could not be measured."""
    note: str = ""
    sample: Sample | None = None


def clinical_name(joint: str) -> str:
    digit, _, part = joint.partition("_")
    return f"{digit.capitalize()} {part.upper()}".strip()


def well_seen(flexions_deg: Float[np.ndarray, "*n 3"], usable: Bool[np.ndarray, "*n"]) -> Bool[np.ndarray, "*n"]:
    return usable & (flexions_deg[..., 2] - flexions_deg[..., 1] <= MAX_WIDTH_DEG)


def measure_hand(name: str, samples: Sequence[Sample]) -> list[Result]:
    """For each digit: the least and the greatest flexion of each joint, and then its total."""
    centres, held_deg, seen = _held(samples)
    results = []
    for number, digit in enumerate(FINGERS):
        advice = FINGER_ADVICE.format("thumb's" if number < 3 else "little finger's") if number else THUMB_ADVICE
        extremes = []
        for joint in range(3 * number, 3 * number + 3):
            for measure, sign in ((LEAST, -1), (GREATEST, 1)):
                result = Result(
                    name, clinical_name(BENDING_JOINTS[joint]), measure, None, f"{NOT_MEASURABLE}: {advice}"
                )
                if not centres:
                    result = result._replace(note=f"not measurable: the hand must be in view for {HELD_S:g} s")
                elif (at := _extreme(sign, held_deg[:, joint], seen[:, joint])) is not None:
                    result = result._replace(
                        angle_deg=Angle(*held_deg[at, joint].tolist()), note="", sample=centres[at]
                    )
                extremes.append(result)
        # The thumb's total is of its MCP and IP, as the American Society for Surgery of the Hand counts it.
        total = Result(name, clinical_name(digit), TOTAL, None, "one pose shows no motion")
        results += [*extremes, total if len(samples) == 1 else _total(total, extremes[0 if number else 2 :])]
    return results


def _held(samples: Sequence[Sample]) -> tuple[list[Sample], Float[np.ndarray, "n 15 3"], Bool[np.ndarray, "n 15"]]:
    """Each window's middle sample, its median flexions, and whether most of it shows each joint well."""
    centres, medians, seen = [], [], []
    for window in _windows(samples):
        centres.append(window[len(window) // 2])
        medians.append(np.median([sample.flexions_deg for sample in window], 0))
        seen.append(well_seen(medians[-1], np.mean([sample.usable for sample in window], 0) > 0.5))
    return centres, np.array(medians), np.array(seen)


def _windows(samples: Sequence[Sample]) -> Iterator[Sequence[Sample]]:
    """Runs of consecutive frames, `HELD_S` long. A photo is a window of its own."""
    for _, pairs in groupby(enumerate(samples), lambda pair: (pair[1].source, (pair[1].frame or 0) - pair[0])):
        run = [sample for _, sample in pairs]
        if run[0].frame is None:
            yield run
        elif len(run) >= MIN_FRAMES:
            step_s = float(np.median(np.diff([sample.time_s for sample in run])))
            size = max(round(HELD_S / step_s) | 1, MIN_FRAMES)
            yield from (run[start : start + size] for start in range(len(run) - size + 1))


def _extreme(sign: int, angles_deg: Float[np.ndarray, "n 3"], seen: Bool[np.ndarray, " n"]) -> int | None:
    """Of the well-seen windows, the one whose interval's inner end reaches furthest: wide ones win no ties."""
    values, inner = sign * angles_deg[:, 0], sign * angles_deg[:, 1 if sign > 0 else 2]
    at = int(np.where(seen, values + inner, -np.inf).argmax())
    return at if seen.any() and values.max() <= values[seen].max() + MISSED_DEG else None


def _total(total: Result, extremes: Sequence[Result]) -> Result:
    """The greatest flexions, less any lack of extension. Hyperextension adds nothing. Errors add in quadrature."""
    if missing := next((result for result in extremes if result.angle_deg is None), None):
        return total._replace(note=missing.note)
    least, greatest = (np.array([result.angle_deg for result in extremes[n::2]]).clip(0) for n in (0, 1))
    value, low, high = np.vstack([greatest, -least[:, [0, 2, 1]]]).T
    sum_deg, below, above = value.sum(), np.linalg.norm(value - low), np.linalg.norm(high - value)
    return total._replace(angle_deg=Angle(max(sum_deg, 0), max(sum_deg - below, 0), sum_deg + above), note="")


def exceeds_error(before: Angle, after: Angle) -> bool:
    """Whether the change is greater than both intervals' reaches towards each other, added in quadrature."""
    lower, upper = sorted([before, after])
    return bool(upper.value - lower.value > np.hypot(lower.high - lower.value, upper.value - upper.low))
