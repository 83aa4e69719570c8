"""Each joint's least and greatest flexion, and each digit's total active motion, from the frames that show them."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from handkb.estimate.hand import Interval
from handkb.hand.skeleton import BENDING_JOINTS, FINGERS
from handkb.measure.recording import Sample

MAX_WIDTH_DEG = 44.0
"""An angle is well seen where its interval is no wider than this."""
HELD_S, MIN_FRAMES = 0.2, 3
"""In a clip, an extreme is a median over this long, so that no stray frame makes it."""
MISSED_DEG = 10.0
"""An extreme is not measurable if the joint seems to go this much further where it is not well seen.

For a sum of joints, it adds in quadrature.
"""
NOT_MEASURABLE = "not measurable from this view"
LEAST, GREATEST, TOTAL = "least flexion", "greatest flexion", "total active motion"
FINGER_ADVICE = "film from the {} side of the hand, so that the finger is in profile, or add a second view"
THUMB_ADVICE = "film square to the plane in which the thumb bends, with nothing before it, or add a second view"


class Result(NamedTuple):
    hand: str
    joint: str
    """A clinical name, such as "Index PIP"; for a total, the digit's."""
    measure: str
    angle_deg: Interval | None
    """Flexion is positive, 0 is straight, and hyperextension is negative. None if it could not be measured."""
    note: str = ""
    sample: Sample | None = None
    """Where it was seen; for a total, the fist."""
    opening: Sample | None = None
    """For a total, where the digit was straightest."""

    @property
    def digit(self) -> str:
        return self.joint.split()[0].lower()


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
        note = (
            f"{NOT_MEASURABLE}: {advice}" if centres else f"not measurable: the hand must be in view for {HELD_S:g} s"
        )
        joints = range(3 * number, 3 * number + 3)
        for joint, (measure, sign) in product(joints, ((LEAST, -1), (GREATEST, 1))):
            result = Result(name, clinical_name(BENDING_JOINTS[joint]), measure, None, note)
            if (at := _extreme(sign, held_deg[:, joint], seen[:, joint])) is not None:
                result = result._replace(angle_deg=Interval(*held_deg[at, joint].tolist()), note="", sample=centres[at])
            results.append(result)
        total = Result(
            name, clinical_name(digit), TOTAL, None, "one pose shows no motion" if len(centres) == 1 else note
        )
        # The thumb's total is of its MCP and IP, as the American Society for Surgery of the Hand counts it.
        counted = joints if number else joints[1:]
        results.append(_total(total, centres, held_deg[:, counted], seen[:, counted]))
    return results


def _held(samples: Sequence[Sample]) -> tuple[list[Sample], Float[np.ndarray, "n 15 3"], Bool[np.ndarray, "n 15"]]:
    """Each window's middle sample, its median flexions, and whether most of it shows each joint well."""
    centres, medians, seen = [], [], []
    for window in _windows(samples):
        centres.append(window[len(window) // 2])
        medians.append(np.median([sample.flexions_deg for sample in window], 0))
        seen.append(well_seen(medians[-1], np.mean([sample.usable for sample in window], 0) > 0.5))
    return centres, np.reshape(medians, (-1, 15, 3)), np.array(seen, bool).reshape(-1, 15)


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


def _extreme(
    sign: int, angles_deg: Float[np.ndarray, "n 3"], seen: Bool[np.ndarray, " n"], joints: int = 1
) -> int | None:
    """Of the well-seen windows, the one whose interval's inner end reaches furthest: wide ones win no ties."""
    if not seen.any():
        return None
    values, inner = sign * angles_deg[:, 0], sign * angles_deg[:, 1 if sign > 0 else 2]
    at = int(np.where(seen, values + inner, -np.inf).argmax())
    return at if values.max() <= values[seen].max() + MISSED_DEG * joints**0.5 else None


def _total(
    total: Result,
    centres: Sequence[Sample],
    flexions_deg: Float[np.ndarray, "n joints 3"],
    seen: Bool[np.ndarray, "n joints"],
) -> Result:
    """The summed flexions of the digit's tightest moment, less those of its straightest. Hyperextension counts as 0."""
    sums_deg = _sum(flexions_deg.clip(0))
    opening, fist = (_extreme(sign, sums_deg, np.asarray(seen.all(1)), flexions_deg.shape[1]) for sign in (-1, 1))
    if opening is None or fist is None or len(centres) == 1:
        return total
    angle_deg = Interval(*_sum(np.array([sums_deg[fist], -sums_deg[opening, [0, 2, 1]]])).clip(0).tolist())
    return total._replace(angle_deg=angle_deg, note="", sample=centres[fist], opening=centres[opening])


def _sum(angles_deg: Float[np.ndarray, "*n terms 3"]) -> Float[np.ndarray, "*n 3"]:
    """Values add, and their distances to the ends of their intervals add in quadrature."""
    values = angles_deg[..., :1]
    return np.asarray(values.sum(-2) + np.linalg.norm(angles_deg - values, axis=-2) * [0, -1, 1])


def exceeds_error(before: Interval, after: Interval) -> bool:
    """Whether the change is greater than both intervals' reaches towards each other, added in quadrature."""
    lower, upper = sorted([before, after])
    return bool(upper.value - lower.value > np.hypot(lower.high - lower.value, upper.value - upper.low))
