"""One word on whether to trust a hand, and the reason.

"Reliable" is a promise: at most `PROMISED_RISK` of such hands have a mean aligned joint error over `PROMISED_MM`.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.detect.detection import CROWDED
from handkb.estimate.hand import Verdict
from handkb.hand.skeleton import FINGERS
from handkb.runtime.manifest import Calibration

PROMISED_MM, PROMISED_RISK = 12.0, 0.04
MIN_SCORE, HIDDEN = 0.5, 0.5
SIDE_IN_DOUBT = "it may be the other side's hand"
DIGITS = [name if name == "thumb" else f"{name} finger" for name in FINGERS]
_PALM = [0, 1, 5, 9, 13, 17]


class Doubts(NamedTuple):
    """What speaks against a hand, beside its radii."""

    score: float
    epistemic_mm: float
    hidden: Float[np.ndarray, "21"]
    occlusion: float
    side_in_doubt: bool
    crowded: float
    """The probability that another hand overlaps it."""


def judge(joint_radius_mm: Float[np.ndarray, "21"], doubts: Doubts, calibration: Calibration) -> tuple[Verdict, str]:
    """Only a calibration that kept the promise, and so has a `reliable_mm`, can call a hand "reliable"."""
    if doubts.score < MIN_SCORE:
        return "unlike the training data", "this does not look like a hand"
    if calibration.usual_mm is not None and doubts.epistemic_mm > calibration.usual_mm:
        apart, usual = f"{doubts.epistemic_mm:.1f} mm", f"{calibration.usual_mm:.1f} mm"
        return "unlike the training data", f"the ensemble disagrees by {apart}, where at most {usual} is usual"
    reasons = [SIDE_IN_DOUBT] if doubts.side_in_doubt else []
    if doubts.crowded > CROWDED:
        reasons.append("another hand overlaps it")
    covered = [digit for digit, share in zip(DIGITS, doubts.hidden[4::4], strict=True) if share > HIDDEN]
    if covered := covered + ["palm"] * bool(doubts.hidden[_PALM].mean() > HIDDEN):
        names = f"{', '.join(covered[:-1])} and {covered[-1]} are" if covered[1:] else f"{covered[0]} is"
        reasons.append(f"the {names} hidden")
    mean = f"its joints are within {joint_radius_mm.mean():.0f} mm on average"
    if not calibration.fitted_on:
        reasons.append("the checkpoint has not been calibrated")
    elif calibration.reliable_mm is None:
        reasons.append(f"{mean}, but the checkpoint's calibration could promise no hand to be reliable")
    elif joint_radius_mm.mean() > calibration.reliable_mm:
        reasons.append(f"{mean}, and the {DIGITS[joint_radius_mm[4::4].argmax()]} is the least sure")
    return ("uncertain", "; ".join(reasons)) if reasons else ("reliable", mean)
